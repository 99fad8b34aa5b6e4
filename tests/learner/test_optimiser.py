import pytest
import torch
from torch import nn

from detente.conf.schema import PpoConfig
from detente.learner.optimiser import make_optimiser


def test_muon_steps_as_pytorchs_does_and_leaves_the_rest_to_adam():
    torch.manual_seed(0)
    shapes = {"wide": (6, 10), "tall": (10, 6), "bias": (6,), "order_head.weight": (4, 6)}
    ours = {name: nn.Parameter(torch.zeros(shape)) for name, shape in shapes.items()}
    theirs = [nn.Parameter(torch.zeros(shape)) for shape in shapes.values()]
    optimisers = [
        make_optimiser("muon", ours),
        torch.optim.Muon(theirs[:2], weight_decay=0.02, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(theirs[2:], eps=1e-6),
    ]
    for _ in range(4):
        for one, other in zip(ours.values(), theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = 0.1
            optimiser.step()
    for one, other in zip(ours.values(), theirs, strict=True):
        assert (one - other).norm() < 0.05 * other.norm()  # PyTorch's rounds to bfloat16


def test_the_step_size_and_the_entropy_bonus_fall_linearly():
    algo = PpoConfig(learning_rate=0.01, final_learning_rate=0.2, entropy=0.04, final_entropy=0.5).at(0.75)
    assert (algo.learning_rate, algo.entropy) == pytest.approx((0.004, 0.025))
