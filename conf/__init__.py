"""Hydra groups and presets, validated by Pydantic models."""
