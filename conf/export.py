"""Settings of the copies that a run makes of its metrics for other tools."""

from .base import Section


class ExportConfig(Section):
    wandb_project: str | None = None
    """Also log the metrics, the report and its replays to this Weights & Biases project."""
    wandb_group: str | None = None
    """The run's group there. Default: in a sweep, the sweep's name and the setting, so that its seeds are averaged."""
