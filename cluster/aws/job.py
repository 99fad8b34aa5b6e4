"""A submitted run. Its overrides travel in a file, since a command would pass through four shells on its way."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from ...conf.load import config_files, load_config
from ...envs.errors import InputError
from ..sweeps.planning import MULTIRUN, split

OVERRIDES = "overrides.json"
_ROOT = Path(__file__).parents[2]


def stage(folder: Path, bucket: str, overrides: Sequence[str]) -> str:
    """Copy the checkout, with its uncommitted changes, and the overrides. Returns the run's address."""
    run = f"s3://{bucket}/runs/{datetime.now():%Y%m%d-%H%M%S}"
    ours = {"cluster": "aws", "monitor.port": "9464", "monitor.print_log": "true", "run.dir": run}
    theirs = {override.lstrip("+").partition("=")[0] for override in overrides}
    complete = [*(f"{key}={value}" for key, value in ours.items() if key not in theirs), *overrides]
    axes, shared = split([one for one in complete if one != MULTIRUN], config_files(), multirun=MULTIRUN in complete)
    run = load_config([*shared, *(f"{key}={values[0]}" for key, values in axes.items())]).run.dir or ""
    if not run.startswith("s3://"):
        raise InputError(f"run.dir={run} would be lost with the head node. Use s3://{bucket}/runs/NAME.")
    listing = subprocess.run(
        ["git", "ls-files", "-coz", "--exclude-standard"], cwd=_ROOT, capture_output=True, text=True
    )
    if listing.returncode:
        raise InputError(f"{_ROOT} is not a git checkout, so there is no telling which files to send.")
    for name in listing.stdout.split("\0"):
        if (_ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(_ROOT / name, folder / name)
    (folder / OVERRIDES).write_text(json.dumps(complete))
    return run
