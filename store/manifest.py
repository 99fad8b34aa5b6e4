"""What a run records when it starts, and which of its settings a resume may change."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

from ..conf.plugins import source_hashes
from ..conf.schema import Config
from ..conf.trees import flatten
from .documents import Document

PACKAGES = ("detente", "diplomacy", "numba", "numpy", "peft", "ray", "torch", "transformers", "vllm")
# The saved weights, optimiser, games in progress or ratings would not fit a change in these.
FIXED = (
    "policy.*",
    "algo.name",
    "algo.group_size",
    "population.size",
    "population.response_after",
    "population.held_out",
    "league.exploiters",
    "run.seed",
    "run.init_from",
    "env.*",
    "reward.*",
    "rollout.games",
    "rollout.years",
    "league.anchors",
    "warm_start.*",
)
FREE = ("policy.pack_tokens", "policy.gradient_checkpointing")  # so that a run that ran out of memory can go on


def new_manifest(config: Config) -> Document:
    return {
        "created": now(),
        "seed": config.run.seed,
        "notes": config.run.notes,
        **code_in_use(config),
        "config": config.model_dump(mode="json"),
        "resumes": [],
    }


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def code_in_use(config: Config) -> Document:
    """The commit, the libraries' versions, and a hash of each plug-in's source."""
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {"commit": _commit(), "versions": versions, "plugins": source_hashes(config)}


def forbidden_changes(recorded: Document, config: Config) -> list[str]:
    """List the fixed settings that differ. A key that one side lacks, such as another algorithm's, is skipped."""
    before, after = dict(flatten(recorded)), dict(flatten(config.model_dump(mode="json")))
    return [
        f"{key} was {json.dumps(value, ensure_ascii=False)} and is now {json.dumps(after[key], ensure_ascii=False)}"
        for key, value in before.items()
        if key in after and _differs(value, after[key]) and _is_fixed(key)
    ]


def _is_fixed(key: str) -> bool:
    return key not in FREE and any(fnmatchcase(key, pattern) for pattern in FIXED)


def _differs(before: object, after: object) -> bool:
    if isinstance(before, dict) and isinstance(after, dict):
        return any(_differs(before[key], after[key]) for key in before.keys() & after.keys())
    if isinstance(before, list) and isinstance(after, list):
        return len(before) != len(after) or any(map(_differs, before, after))
    return before != after


def _commit() -> str | None:
    """The checkout's commit, or the one that pip installed from. None for a wheel or a submitted job's copy."""
    root = Path(__file__).resolve().parents[1]
    if (root / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("detente").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None
