import copy

import pytest
import torch
from torch import nn, optim
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from seqlab.models.bow import BagOfWords
from seqlab.nn.sequences import concatenate
from seqlab.training.decay import DecoupledDecay, with_decay


def backward(model, *inputs):
    model.zero_grad()
    loss = cross_entropy(model(*inputs), torch.tensor([0, 1]))
    loss.backward()
    return loss


def step(optimizer, closure, as_lightning):
    if as_lightning:
        optimizer.step(closure)
    else:
        closure()
        optimizer.step()


@pytest.mark.parametrize("as_lightning", [False, True])
def test_parity_preset_equals_a_shrink_by_hand_then_adam(as_lightning):
    ours = BagOfWords(5147, num_classes=2)
    by_hand = copy.deepcopy(ours)
    wrapped = with_decay(ours.parameters(), optim.Adam, 0.5, 0.5, scale_with_lr=False, exempt=None)
    adam = optim.Adam(by_hand.parameters(), lr=0.5)

    for _ in range(3):
        batch = concatenate([torch.randint(5147, (n,)) for n in torch.randint(100, 201, (2,))])
        step(wrapped, lambda batch=batch: backward(ours, *batch), as_lightning)
        backward(by_hand, *batch)
        for parameter in by_hand.parameters():
            parameter.data *= 0.5
        adam.step()
        assert_close(ours.state_dict(), by_hand.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("as_lightning", [False, True])
def test_default_equals_adamw_under_a_schedule_and_spares_biases_and_norms(as_lightning):
    ours = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4))
    theirs, x = copy.deepcopy(ours), torch.randn(2, 3)
    weight, *spared = theirs.parameters()
    groups = [{"params": [weight]}, {"params": spared, "weight_decay": 0}]
    pairs = [
        (ours, with_decay(ours.parameters(), optim.Adam, lr=0.1, weight_decay=0.3)),
        (theirs, optim.AdamW(groups, lr=0.1, weight_decay=0.3)),
    ]
    for model, optimizer in pairs:
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for _ in range(4):
            step(optimizer, lambda model=model: backward(model, x), as_lightning)
            schedule.step()
    assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("inner", [optim.SGD, optim.Adagrad, optim.RMSprop, optim.LBFGS])
def test_any_optimizer_shrinks_once_a_step(inner):
    model = nn.Linear(3, 2)
    before, x = model.weight.detach().clone(), torch.randn(2, 3)
    optimizer = DecoupledDecay(inner(model.parameters(), lr=1e-9), 0.25, scale_with_lr=False)
    optimizer.step(lambda: backward(model, x))
    assert_close(model.weight.detach(), 0.75 * before)


def test_a_restored_optimizer_carries_on_and_obeys_its_schedule():
    model, x = nn.Linear(3, 2), torch.randn(2, 3)
    first = with_decay(model.parameters(), optim.Adam, lr=0.1, weight_decay=0.3)
    first.step(lambda: backward(model, x))
    twin = copy.deepcopy(model)
    second = with_decay(twin.parameters(), optim.Adam, lr=0.1, weight_decay=0.3)
    second.load_state_dict(copy.deepcopy(first.state_dict()))

    for net, optimizer in (model, first), (twin, second):
        optimizer.param_groups[0]["lr"] = 0.02
        optimizer.step(lambda net=net: backward(net, x))
    assert_close(twin.state_dict(), model.state_dict(), rtol=0, atol=0)
