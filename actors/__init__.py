"""Thin Ray shells."""
