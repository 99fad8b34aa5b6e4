"""One-turn search: regret matching, or piKL, over turns that a board net draws."""
