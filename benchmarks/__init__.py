"""Speed beside peers, and the long checks."""
