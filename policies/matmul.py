"""Matrix products on a CPU in float32.

On x86, PyTorch multiplies with MKL, which is slow on AMD's processors and with few rows. oneDNN is not, but it takes
a millisecond to plan each new shape, and longer than Intel's processors need for narrow matrices.
"""

import torch
from torch import Tensor
from torch.nn import functional

PREFERS_ONE_DNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
_AVOIDS_MKL = PREFERS_ONE_DNN and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, without a gradient."""
    if weight.is_mkldnn or _AVOIDS_MKL:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


def add_product(total: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """`total += rows @ weight.T`, without a gradient."""
    return total.add_(product(rows, weight)) if _AVOIDS_MKL else total.addmm_(rows, weight.T)
