"""What language models read and write, whether they run here or behind an API."""
