import pytest
import torch
from torch.nn import functional as F

from seqlab.nn.cross_entropy import losses_and_guesses


@pytest.mark.parametrize("scale", [1, 300])  # at 300, most probabilities round to zero
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_the_cross_entropy_and_its_gradient_are_pytorchs(scale, dtype):
    logits = (scale * torch.randn(9, 30)).to(dtype).requires_grad_()
    gold, outer = torch.randint(30, (9,)), torch.rand(9)
    losses, guesses = losses_and_guesses(logits, gold)
    expected = F.cross_entropy(logits.to(losses.dtype), gold, reduction="none")

    torch.testing.assert_close(losses, expected)
    assert torch.equal(guesses, logits.argmax(dim=1))
    found, wanted = (torch.autograd.grad((x * outer).sum(), logits) for x in (losses, expected))
    torch.testing.assert_close(found, wanted)
