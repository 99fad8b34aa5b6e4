"""What people read: replays, run reports, exports and the analysis of press."""
