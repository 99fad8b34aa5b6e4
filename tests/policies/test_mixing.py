import pytest
import torch

from detente.envs.maps import load_map
from detente.policies import matmul
from detente.policies.net.model import GraphLayer, adjacency_of


@pytest.mark.parametrize("map_name", ["standard", "pure", "modern"])
@pytest.mark.parametrize("boards", [1, 16 * torch.get_num_threads() + 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # only the first takes the sparse path
@pytest.mark.parametrize("one_dnn", sorted({False, matmul.HAS_ONE_DNN}))
def test_a_graph_layer_and_its_gradients_follow_the_formula(map_name, boards, dtype, one_dnn, monkeypatch):
    monkeypatch.setattr(matmul, "_AVOIDS_MKL", one_dnn)
    torch.manual_seed(boards)
    layer, adjacency = GraphLayer(8).to(dtype), adjacency_of(load_map(map_name), torch.device("cpu")).to(dtype)
    torch.nn.init.normal_(layer.bias)
    x, upstream = torch.randn(2, adjacency.shape[1], boards, 8, dtype=dtype)
    inputs = x.requires_grad_(), layer.mix, layer.bias
    borders = torch.cat([torch.eye(len(x), dtype=dtype)[None], adjacency])
    expected = x + layer.bias + torch.einsum("kpq,qbi,kio->pbo", borders, x.relu(), layer.mix)
    found = layer(x, adjacency)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    gradients = (torch.autograd.grad(one, inputs, upstream) for one in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)
