"""Settings of the copies that a run makes of its metrics for other tools."""

from .base import Section


class ExportConfig(Section):
    wandb_project: str | None = None
    """Also log the metrics, the report and its replays to this Weights & Biases project."""
