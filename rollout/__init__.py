"""Playing batches of games, forking them, and buffering their samples."""
