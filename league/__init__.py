"""Matches, ratings and puzzles that compare agents, and the league that picks a run's opponents and champion."""
