"""Settings for a process that runs PyTorch on a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_process(threads: int) -> None:
    torch.set_num_threads(threads)
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and faulting its pages in takes longer than filling them.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2000 << 20)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Tune the process for a block, and then give the caller's program its thread count back."""
    before = torch.get_num_threads()
    tune_process(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
