"""A run's folder on S3, which can neither rename, append nor lock."""
