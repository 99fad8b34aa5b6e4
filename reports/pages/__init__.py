"""What the replay, the report and the play page share: the map, a phase as data, and the look."""
