"""Settings of a run's folder, seed, budgets and checkpoints, and of the copies of its metrics for other tools."""

from typing import Literal

from pydantic import Field

from .api import AgentName
from .base import Section


class RunConfig(Section):
    dir: str | None = None
    """Where the run is kept. Starting again with the same folder resumes. Default: a new folder under `runs/`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the first weights, the games and the batches."""
    max_updates: int | None = Field(None, ge=1)
    """Stop at this update."""
    max_minutes: float | None = Field(None, gt=0, le=1e12)
    """Stop after this much training, counted across resumes. A run with no budget gets five minutes."""
    max_dollars: float | None = Field(None, gt=0)
    """Stop with a checkpoint when the estimate from `cluster.prices` reaches this, counted across resumes."""
    max_staleness: int = Field(1, ge=0, le=16)
    """How many updates old a sample may be. 0 makes the loop synchronous and reproducible."""
    checkpoint_every: int = Field(100, ge=1)
    """Updates between checkpoints."""
    checkpoint_minutes: float | None = Field(10, gt=0)
    """Also checkpoint when the last one is this old."""
    keep_checkpoints: int = Field(3, ge=1)
    """The newest checkpoints to keep, beside the champion's."""
    threads: int | None = Field(None, ge=1, le=4096)
    """PyTorch threads of the learner and of each replica. Default: a share of the node's cores."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the learner's forward passes. `auto` is bfloat16 on a GPU and float32 on a CPU, where `bfloat16` rehearses the
    GPU's path. A language model's `policy.dtype` comes first, unless that is `auto`."""
    init_from: AgentName | None = None
    """An agent whose weights every member starts from."""
    probe_turns: int = Field(16, ge=1)
    """Turns of each member's batch on which `ratio_error` and the population's entropy are measured."""
    save_games: float = Field(0.002, ge=0, le=1)
    """The share of training games that are kept in `games/`."""
    final_games: int = Field(140, ge=0, le=1_000_000)
    """Games against each of `league.anchors` when the run ends. With the default anchors, `dumbbot` is played too."""
    notes: str = ""
    """Free text for the manifest."""

    @property
    def minutes(self) -> float | None:
        return self.max_minutes or (None if self.max_updates or self.max_dollars else 5)


class ExportConfig(Section):
    wandb_project: str | None = None
    """Also log the metrics, the report and its replays to this Weights & Biases project."""
    wandb_group: str | None = None
    """The run's group there. Default: in a sweep, the sweep's name and the setting, so that its seeds are averaged."""
