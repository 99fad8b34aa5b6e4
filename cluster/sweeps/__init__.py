"""Sweeps: a run for each combination of some settings, on one cluster and in one folder."""
