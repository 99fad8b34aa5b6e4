"""`python scripts/ship_pretrained.py RUN "COMMAND" [NAME]` makes a run's agent one that the package ships."""

import shutil
import sys

from detente.policies.agents import MEMBERS, PRETRAINED
from detente.store.checkpoint import Checkpoint, checkpoint_files
from detente.store.run import RunFolder


def ship(run: RunFolder, command: str, agent: str = "pretrained") -> None:
    champion, manifest = run.champion(), run.manifest()
    checkpoint = Checkpoint(run.checkpoint_path(champion["update"])) if champion else run.latest_checkpoint()
    if not checkpoint or not manifest:
        sys.exit(f"{run.path} has no checkpoint.")
    member, target = champion["member"] if champion else checkpoint.state["lead"], PRETRAINED.with_name(agent)
    config = manifest["config"]
    config["run"]["dir"], config["run"]["init_from"], config["warm_start"]["games"] = None, None, []  # local paths
    state = {
        "policy": checkpoint.state["policy"],
        "lead": member,
        "command": command,
        "seed": manifest["seed"],
        "seconds": checkpoint.state["seconds"],
        "config": config,
    }
    folder = f"{MEMBERS}/{member}/"
    weights = {folder + name: data for name, data in checkpoint.files(folder).items()}
    shutil.rmtree(target, ignore_errors=True)
    for name, data in checkpoint_files(checkpoint.update, state, weights).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(data)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    ship(RunFolder(sys.argv[1]), *sys.argv[2:])
