"""A checkpoint of a language model with random weights, and a way to run the commands that export it."""

from typer.testing import CliRunner

from detente.cli.main import app
from detente.policies.lm.files import to_files
from detente.policies.lm.policy import LmPolicy
from detente.store.checkpoint import checkpoint_files
from tests.tiny_model import random_weights


def detente(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def saved_member(folder, config):
    """Writes a checkpoint, and returns the folder of its one member."""
    (member := folder / "members" / "member-0").mkdir(parents=True)
    own = to_files(config, random_weights(LmPolicy(config), 1))
    files = {f"members/member-0/{name}": content for name, content in own.items()}
    for name, content in checkpoint_files(1, {"policy": config.model_dump(), "lead": "member-0"}, files).items():
        (folder / name).write_bytes(content)
    return member
