"""Ray Serve apps."""
