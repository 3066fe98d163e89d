import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

from seqlab.nn.scan import scan


def add(memory, x):
    return memory + x, memory + x


@pytest.mark.parametrize("reverse", [False, True])
def test_each_step_receives_what_the_last_produced(reverse):
    inputs, boot, calls = torch.randn(5, 2, 3), torch.randn(2, 3), []

    def step(memory, x):
        calls.append((memory, x, torch.randn(2, 3)))
        return calls[-1][2], 2 * x

    outputs, final = scan(step, boot, inputs, reverse=reverse)

    received, fed, produced = (torch.stack(series) for series in zip(*calls, strict=True))
    assert torch.equal(received, torch.cat([boot[None], produced[:-1]]))
    assert torch.equal(fed, inputs.flip(0) if reverse else inputs)
    assert torch.equal(outputs, 2 * inputs)
    assert torch.equal(final, produced[-1])


def test_gradients_equal_the_closed_form():
    T, B, H = 10, 20, 30
    x, boot, dy = (torch.randn(*size, B, H).double() for size in [(T,), (), (T,)])
    w = torch.randn(H, H).double() / H**0.5
    leaves = [leaf.requires_grad_() for leaf in (x, w, boot)]

    h, _ = scan(lambda h, x: (x + h @ w,) * 2, boot, x)
    dx, dw, dboot = torch.autograd.grad(h, leaves, dy)

    d = dy.clone()
    for t in reversed(range(T - 1)):
        d[t] += d[t + 1] @ w.T
    before = torch.cat([boot[None], h[:-1]])
    assert_close(dx, d)
    assert_close(dw, sum(before[t].T @ d[t] for t in range(T)))
    assert_close(dboot, d[0] @ w.T)


@pytest.mark.parametrize("reverse", [False, True])
def test_scanning_a_cell_equals_the_fused_lstm(reverse):
    lstm, cell = nn.LSTM(3, 4, bidirectional=True), nn.LSTMCell(3, 4)
    suffix = "_l0_reverse" if reverse else "_l0"
    cell.load_state_dict({name: getattr(lstm, name + suffix) for name in cell.state_dict()})
    x, lengths = torch.randn(6, 3, 3), torch.tensor([6, 2, 4])
    packed, (hidden, state) = lstm(pack_padded_sequence(x, lengths, enforce_sorted=False))

    def step(memory, x):
        memory = cell(x, memory)
        return memory, memory[0]

    outputs, final = scan(step, (torch.zeros(3, 4),) * 2, x, lengths, reverse)

    side = int(reverse)
    assert_close(outputs, pad_packed_sequence(packed)[0].chunk(2, dim=-1)[side])
    assert_close(final, (hidden[side], state[side]))


def test_padding_reaches_neither_memory_nor_gradient():
    x = torch.tensor([[1.0, 2.0, torch.nan], [3.0, torch.nan, torch.nan]])
    w = torch.tensor(1.0, requires_grad=True)
    _, final = scan(lambda h, x: add(h, w * x), torch.ones(3), x, torch.tensor([2, 1, 0]))
    final.sum().backward()
    assert final.tolist() == [5, 3, 1]
    assert w.grad == 6


def test_several_tensors_on_the_meta_device():
    def step(memory, inputs):
        (a, b), (x, y) = memory, inputs
        return (a + x, b + y), (a, torch.cat([a, b], dim=-1))

    with torch.device("meta"):
        boot, inputs = (
            (torch.ones(2, 3), torch.ones(2, 4)),
            (torch.ones(5, 2, 3), torch.ones(5, 2, 4)),
        )
        outputs, final = scan(step, boot, inputs, torch.tensor([5, 1]))
    assert [x.shape for x in (*outputs, *final)] == [(5, 2, 3), (5, 2, 7), (2, 3), (2, 4)]
    assert all(x.is_meta for x in outputs)


def test_scan_names_the_tensor_whose_shape_is_wrong():
    boot, x = torch.zeros(2, 3), torch.zeros(5, 2, 3)
    with pytest.raises(ValueError, match=r"inputs\[1\] has 4 time steps"):
        scan(add, boot, (x, x[:4]))
    with pytest.raises(ValueError, match=r"memory\[1\] changed shape from \(2, 3\) to \(2, 1\)"):
        scan(lambda m, x: ((m[0], m[1][:, :1]), x), (boot, boot), x)
    with pytest.raises(ValueError, match="lengths must lie between 0 and the 5"):
        scan(add, boot, x, torch.tensor([6, 1]))
    with pytest.raises(ValueError, match="lengths has shape"):
        scan(add, boot, x, torch.tensor([1]))
