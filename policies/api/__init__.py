"""Models behind an API, through the official OpenAI and Anthropic clients."""
