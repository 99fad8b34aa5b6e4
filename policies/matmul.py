"""The precision of the policies' matrix products, and faster products for a CPU in float32.

On a GPU a policy's body computes in bfloat16, and its heads in float32. A caller's `torch.autocast("cpu")` makes a CPU
take the same path, so that it can be tested without a GPU.

On x86, PyTorch multiplies with MKL, which is slow with few rows and leaves AMD's AVX-512 unused. oneDNN does neither,
but it takes a millisecond to plan each new shape. It loses with AVX2 alone, and with narrow matrices on Intel's CPUs.
"""

import torch
from torch import Tensor
from torch.nn import functional

HAS_ONE_DNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
PREFERS_ONE_DNN = HAS_ONE_DNN and torch.backends.cpu.get_cpu_capability() == "AVX512"
_AVOIDS_MKL = PREFERS_ONE_DNN and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")


def mixed_precision(device: torch.device, enabled: bool) -> torch.autocast:
    """Autocast to bfloat16, if it is `enabled` or the caller has turned it on.

    Casts are not cached: inside a caller's autocast they would outlive the optimiser's next step.
    """
    enabled = enabled or torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def full_precision(tensor: Tensor) -> torch.autocast:
    """Turn autocast off on the tensor's device. In bfloat16 a logit near 8 would be rounded by up to 0.03."""
    return torch.autocast(tensor.device.type, enabled=False)


def takes_cpu_path(tensor: Tensor) -> bool:
    """Whether to use the code that is fastest on a CPU, whose in-place products autocast would not cast."""
    return tensor.is_cpu and not torch.is_autocast_enabled("cpu")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, without a gradient."""
    if weight.is_mkldnn or _AVOIDS_MKL:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


def add_product(total: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """`total += rows @ weight.T`, without a gradient."""
    return total.add_(product(rows, weight)) if _AVOIDS_MKL else total.addmm_(rows, weight.T)
