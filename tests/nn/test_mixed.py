import pytest
import torch
from torch.nn import functional as F

from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.nn.mixed import casting_weights_once, fused_attention, recurrent
from tests.helpers import random_texts
from tests.operators import counting


def as_lightning_casts(enabled=True):
    return torch.autocast("cpu", torch.bfloat16, enabled, cache_enabled=False)


def test_a_stepwise_lstm_keeps_less_for_backward_in_bf16_than_in_float32():
    model, inputs = LSTMSeq2Seq(20, 1, width=64), (*random_texts([4], 20), *random_texts([30], 20))

    def saved_bytes(mixed):
        saved = {}

        def note(x):
            saved[x.untyped_storage().data_ptr()] = x.untyped_storage()
            return x

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x), as_lightning_casts(mixed):
            model(*inputs)
        return sum(storage.nbytes() for storage in saved.values())

    assert saved_bytes(mixed=True) < saved_bytes(mixed=False)


def test_a_loop_without_gradients_does_not_take_them_from_a_later_one():
    layer = torch.nn.Linear(2, 2)
    with as_lightning_casts():
        with torch.no_grad(), casting_weights_once():
            layer(torch.ones(2))
        with casting_weights_once():
            layer(torch.ones(2)).sum().backward()
        assert not torch.is_autocast_cache_enabled()
    assert layer.weight.grad.all()


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_trains_in_float32_on_a_cpu(is_causal):
    q, k, v = torch.randn(3, 2, 2, 5, 8).bfloat16().requires_grad_()
    with as_lightning_casts():
        found = fused_attention(q, k, v, is_causal=is_causal)
    wide = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=is_causal)
    assert torch.equal(found, wide.bfloat16())
    with torch.no_grad(), counting() as seen:
        fused_attention(q, k, v, is_causal=is_causal)
    assert not seen.calls["_to_copy"]


def test_a_recurrent_layer_runs_in_the_type_asked_for_and_keeps_small_gradients():
    """Autocast is off inside the layer, so no rule of a device's own can pick another type."""
    layer, inputs, seen = torch.nn.LSTM(8, 8, 2), torch.randn(5, 3, 8), []
    layer.register_forward_pre_hook(lambda *_: seen.append(torch.is_autocast_enabled("cpu")))

    def gradient(mixed):
        with as_lightning_casts(mixed):
            outputs, _ = recurrent(layer, inputs)
        assert outputs.dtype == (torch.bfloat16 if mixed else torch.float32)
        return torch.autograd.grad(outputs.float().sum() * 1e-10, layer.weight_ih_l0)[0]

    half, full = gradient(True), gradient(False)
    assert seen == [False, False] and (half - full).norm() < 0.03 * full.norm()
