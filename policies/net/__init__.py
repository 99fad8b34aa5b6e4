"""The board net."""
