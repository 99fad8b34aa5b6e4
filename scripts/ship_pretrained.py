"""`python scripts/ship_pretrained.py RUN "COMMAND"` makes a run's champion the package's `pretrained` agent."""

import shutil
import sys

from detente.policies.agents import MEMBERS, PRETRAINED
from detente.store.checkpoint import Checkpoint, checkpoint_files
from detente.store.run import RunFolder


def ship(run: RunFolder, command: str) -> None:
    champion, manifest = run.champion(), run.manifest()
    if not champion or not manifest:
        sys.exit(f"{run.path} has no champion.")
    checkpoint, member = Checkpoint(run.checkpoint_path(champion["update"])), champion["member"]
    state = {
        "policy": checkpoint.state["policy"],
        "lead": member,
        "command": command,
        "seed": manifest["seed"],
        "seconds": checkpoint.state["seconds"],
        "config": manifest["config"] | {"run": manifest["config"]["run"] | {"dir": None}},
    }
    folder = f"{MEMBERS}/{member}/"
    weights = {folder + name: data for name, data in checkpoint.files(folder).items()}
    shutil.rmtree(PRETRAINED, ignore_errors=True)
    for name, data in checkpoint_files(checkpoint.update, state, weights).items():
        (PRETRAINED / name).parent.mkdir(parents=True, exist_ok=True)
        (PRETRAINED / name).write_bytes(data)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ship(RunFolder(sys.argv[1]), sys.argv[2])
