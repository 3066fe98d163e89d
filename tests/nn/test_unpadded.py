import pytest
import torch

from seqlab.nn.unpadded import LONG_TEXT, within_texts


@pytest.mark.parametrize("grad", [True, False])  # without, long texts take another kernel
@pytest.mark.parametrize("causal", [True, False])
def test_each_text_follows_the_formula_whatever_its_length(monkeypatch, grad, causal):
    monkeypatch.setattr("seqlab.nn.unpadded.HAS_AVX512", True)
    torch.manual_seed(0)
    lengths = [LONG_TEXT + 5, 1, LONG_TEXT - 1, LONG_TEXT]
    qkv, bias = torch.randn(sum(lengths), 3, 2, 8), torch.randn(2, max(lengths), max(lengths))
    if causal:
        bias += torch.full_like(bias, -torch.inf).triu(1)

    with torch.set_grad_enabled(grad):
        found = within_texts(qkv, lengths, bias, dropout=0.0)

    for text, output in zip(qkv.split(lengths), found.split(lengths), strict=True):
        (q, k, v), n = text.unbind(1), len(text)
        weights = (torch.einsum("qad,kad->aqk", q, k) + bias[:, :n, :n]).softmax(dim=-1)
        torch.testing.assert_close(output, torch.einsum("aqk,kad->qad", weights, v))
