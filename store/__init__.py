"""The folders of runs and sweeps, with their checkpoints, metrics and settings, on a disk or on S3."""
