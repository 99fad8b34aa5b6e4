"""How a run is watched: Prometheus metrics, health checks and JSON logs, with dashboards and alert rules."""
