import pytest
import torch

from seqlab.nn.dropout import Dropout


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.1, 0.5, 0.9, 1.0])
def test_each_column_drops_at_the_rate_and_the_mean_is_kept(rate):
    x = torch.ones(100_001, 4, requires_grad=True)  # a column for each quarter of a random word
    y = Dropout(rate)(x)
    assert (y == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.006)
    assert y.mean().item() == pytest.approx(float(rate < 1), abs=0.02)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_dropout_follows_the_seed_and_keeps_shape_and_type():
    def draw(seed):
        torch.manual_seed(seed)
        return Dropout(0.5)(torch.ones(7, 9, dtype=torch.bfloat16).T)

    assert (draw(0).shape, draw(0).dtype) == ((9, 7), torch.bfloat16)
    assert torch.equal(draw(0), draw(0)) and not torch.equal(draw(0), draw(1))
