"""A member's optimiser: Adam, or Muon (Jordan et al., 2024) for the hidden matrices and Adam for the rest."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

# Adam trains these matrices, which are embeddings and output layers.
_NOT_HIDDEN = ("order_rows", "order_types", "order_head", "mark_head", "value_head.2", "press.", "ally.")
_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.02
_ADAMS_STEP = 0.2  # the root mean square of a usual step of Adam's, at a step size of 1
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def make_optimiser(name: str, parameters: Mapping[str, nn.Parameter]) -> torch.optim.Optimizer:
    return Muon(parameters) if name == "muon" else torch.optim.Adam(parameters.values(), eps=1e-6, fused=True)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """PyTorch's own Muon works in bfloat16, which took a third of a run's time on a CPU without that type."""

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        hidden = {key: one for key, one in parameters.items() if one.ndim == 2 and not key.startswith(_NOT_HIDDEN)}
        self._adam = make_optimiser("adam", {key: one for key, one in parameters.items() if key not in hidden})
        super().__init__([{"params": list(hidden.values())}], {"lr": 0.0})
        self.param_groups += self._adam.param_groups
        self.state = self._adam.state

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        self._adam.step()
        size = self.param_groups[0]["lr"]
        for weight in (one for one in self.param_groups[0]["params"] if one.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            direction = orthogonalised(weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM))
            weight.mul_(1 - size * _WEIGHT_DECAY).sub_(direction, alpha=size * _ADAMS_STEP * max(weight.shape) ** 0.5)
