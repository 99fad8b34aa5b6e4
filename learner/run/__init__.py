"""What every run does around its updates, with or without Ray: the league, budgets, checkpoints and the log."""
