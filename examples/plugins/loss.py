"""A loss of your own: detente train algo.loss=py:examples.plugins.loss:kl_penalty"""

from torch import Tensor

from detente.learner.losses import Choices


def kl_penalty(choices: Choices) -> tuple[Tensor, dict[str, Tensor]]:
    """PPO with a KL penalty in place of clipping. The loss and each metric have one element for each choice."""
    log_ratio = choices.log_prob - choices.sampler_log_prob
    approx_kl = log_ratio.exp() - 1 - log_ratio
    loss = -log_ratio.exp() * choices.advantage + 3 * approx_kl - 0.01 * choices.entropy
    return loss, {"approx_kl": approx_kl}
