"""`python -m experiments.people ARCHIVE FOLDER` divides the Droidippy archive into three folders of games.

Every third game goes to `stranger`, for a net that is only ever an opponent or an ally. Of the rest, every twentieth
goes to `test`, and the others to `train`.
"""

import sys
import tarfile
from pathlib import Path

if __name__ == "__main__":
    with tarfile.open(sys.argv[1]) as archive:
        for number, member in enumerate(one for one in archive if one.name.endswith(".txt")):
            folder = Path(sys.argv[2]) / ("stranger" if number % 3 == 0 else "test" if number % 30 == 1 else "train")
            folder.mkdir(parents=True, exist_ok=True)
            if file := archive.extractfile(member):
                (folder / f"{number:04d}.txt").write_bytes(file.read())
