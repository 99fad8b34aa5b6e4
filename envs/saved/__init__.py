"""Saved games in the JSON format of the `diplomacy` package: reading, checking and writing them."""
