"""`diplomat:AGENT`: a board net that negotiates by search."""
