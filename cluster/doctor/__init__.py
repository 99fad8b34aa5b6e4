"""Checks of a machine or a cluster against a run's settings. Each says what it found, or raises with the remedy."""
