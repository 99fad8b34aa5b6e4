"""The game API and the page that plays on it."""
