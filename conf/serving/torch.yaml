# Pick it on a CPU: PyTorch samples from the language model.
name: torch
