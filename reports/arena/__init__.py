"""An arena's page and its CSV tables."""
