"""A board net's trunk of your own: detente train policy.encoder=py:examples.plugins.encoder:Attention"""

from torch import Tensor, nn


class Attention(nn.Module):
    """Every province attends to every other. It is made from `policy.width`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # No dropout, because the sampler and the learner must give the same probabilities.
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True, norm_first=True)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """`x` and the result are [boards, provinces, width]. `adjacency` is [2, provinces, provinces]: land and sea."""
        out: Tensor = self.layer(x + adjacency.sum(dim=0) @ x)
        return out
