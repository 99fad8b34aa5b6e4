"""Matrix products on a CPU in float32.

On x86, PyTorch multiplies with MKL, which is slow on AMD's processors and with few rows. oneDNN is not, but it takes
a millisecond to plan each new shape.
"""

import torch
from torch import Tensor
from torch.nn import functional

PREFERS_ONE_DNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, without a gradient."""
    if PREFERS_ONE_DNN:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)
