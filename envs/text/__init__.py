"""What language models read and write, whether they run here, behind an API or in another trainer."""
