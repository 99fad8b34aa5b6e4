"""The commands. Each imports Numba, PyTorch and Ray only when it runs, so that help and errors come quickly."""
