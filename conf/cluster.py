"""Settings of where a run's actors live, and of how it is watched."""

from collections.abc import Mapping

from pydantic import Field

from .base import Section

GROUPS = {role: f"detente_{role}" for role in ("head", "rollout", "replica", "learner")}  # and their custom resources


def group_of(resources: Mapping[str, float]) -> str:
    """Of a node."""
    return next((group for group, resource in GROUPS.items() if resource in resources), "head")


class Prices(Section):
    head: float = Field(0, ge=0)
    """Dollars per hour of a node in this group, or of any node outside the groups."""
    rollout: float = Field(0, ge=0)
    """Dollars per hour of a node in this group."""
    replica: float = Field(0, ge=0)
    """Dollars per hour of a node in this group."""
    learner: float = Field(0, ge=0)
    """Dollars per hour of a node in this group."""


class ClusterConfig(Section):
    ray: bool = True
    """Without Ray, one process plays and learns in turn, as with `run.max_staleness=0`. `cluster=none` sets this."""
    groups: bool = False
    """Place each actor by a custom resource: `detente_` and then `head`, `rollout`, `replica` or `learner`."""
    gpus: bool = False
    """Whether the run needs a GPU, and so refuses to train on a CPU. With groups, each replica and each learner then
    asks for a whole GPU. Without groups, they always share those that are there."""
    learners: int = Field(1, ge=1, le=64)
    """Learner workers that train data-parallel."""
    spot_notice_url: str | None = Field(None, pattern=r"^http://")
    """The instance metadata service, which each node then polls for its interruption notice. Only for EC2."""
    max_faults: int = Field(3, ge=0)
    """The run ends when the same actor is lost more often than this with no new update in between."""
    stall_seconds: float = Field(90, ge=10, le=1e9)
    """An actor, a replica or a submitted job's driver is replaced when it makes no progress for this long."""
    max_driver_restarts: int = Field(3, ge=0)
    """Under `ray job submit`, how often a driver that is killed or frozen starts again and resumes."""
    prices: Prices = Prices()
    """For the run's estimate of its cost."""


class MonitorConfig(Section):
    port: int = Field(0, ge=0, le=65535)
    """Of the driver's `/metrics`, `/targets` and `/health/...`. With 0, any free one."""
    host: str = Field("127.0.0.1", min_length=1)
    """The interface for them. They ask for no token."""
    print_log: bool = False
    """Also print the JSON log, less its games, to standard error, where a log collector finds it."""
    traces_url: str | None = Field(None, pattern=r"^https?://")
    """Send OpenTelemetry traces to this OTLP/HTTP collector, such as `http://127.0.0.1:4318`."""
