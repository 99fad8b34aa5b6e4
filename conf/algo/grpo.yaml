# Pick it for a language model: it trains no critic.
name: grpo
