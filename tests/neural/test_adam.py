import copy

import pytest
import torch

from statblitz._torch.adam import Adam


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("peer", "decay"), [(torch.optim.Adam, 0), (torch.optim.AdamW, 0.1)])
def test_steps_equal_those_of_the_optimizer_also_when_a_layer_rests(dtype, peer, decay):
    torch.manual_seed(0)
    ours = torch.nn.ModuleList(torch.nn.Linear(3, 3, dtype=dtype) for _ in range(2))
    ours[0].bias.requires_grad_(False)
    ours[1].weight.data = ours[1].weight.data.T
    theirs, rows = copy.deepcopy(ours), torch.randn(8, 3, dtype=dtype)
    adam = Adam(ours.parameters(), 1.0, (0.5, 0.9), decay)
    reference = peer(theirs.parameters(), betas=(0.5, 0.9), weight_decay=decay, fused=True)
    for step, layer in enumerate([0, 0, 1, 0, 1, 1], 1):
        adam.rate = reference.param_groups[0]["lr"] = 0.1 / step
        for layers, optimizer in [(ours, adam), (theirs, reference)]:
            optimizer.zero_grad()
            layers[layer](rows).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_lazy_layers_may_get_their_shape_late_or_never():
    late, never = torch.nn.LazyLinear(1), torch.nn.LazyLinear(1)
    adam = Adam([*late.parameters(), *never.parameters()], 0.1)
    late(torch.ones(1, 2)).sum().backward()
    before = late.weight.detach().clone()
    adam.step()
    torch.testing.assert_close(late.weight, before - 0.1)  # Adam's first step is the rate times the sign


def test_sparse_gradients_are_refused():
    table = torch.nn.Embedding(3, 2, sparse=True)
    table(torch.tensor([0])).sum().backward()
    with pytest.raises(RuntimeError, match="sparse=False"):
        Adam(table.parameters(), 0.1).step()
