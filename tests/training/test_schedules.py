import pytest
import torch

from seqlab.errors import InputError
from seqlab.training import schedules


def sgd(lr=1.0):
    return torch.optim.SGD([torch.zeros(1)], lr=lr)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.linear, [0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0]),
        (schedules.constant, [0.5, 1, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_rates(schedule, expected):
    factor = schedule(sgd(), total_steps=6, warmup_steps=2).lr_lambdas[0]
    assert [factor(step) for step in range(8)] == expected


def test_a_decay_needs_an_end():
    with pytest.raises(InputError, match="max_steps"):
        schedules.linear(sgd(), total_steps=float("inf"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 2, 2, 1.5, 1, 0.5, 0, 0]),
        ({"end_lr": 1.0, "power": 2, "decay_steps": 2}, [1, 2, 2, 1.25, 1, 1, 1, 1]),
        ({"decay_steps": 4, "decay_from_start": True}, [1, 2, 1, 0.5, 0, 0, 0, 0]),
        ({"power": 0.5, "decay_steps": 1, "decay_from_start": True}, [1, 2, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_polynomial_rates(settings, expected):
    schedule = schedules.polynomial(sgd(2.0), total_steps=6, warmup_steps=2, **settings)
    assert [2 * schedule.lr_lambdas[0](step) for step in range(8)] == pytest.approx(expected)


def test_the_parity_preset_warms_up_for_longer_than_it_decays():
    schedule = schedules.polynomial(sgd(0.1), float("inf"), 100, 10, 1e-4, decay_from_start=True)
    rates = [0.1 * schedule.lr_lambdas[0](step) for step in (0, 49, 99, 100, 5000)]
    assert rates == pytest.approx([0.001, 0.05, 0.1, 1e-4, 1e-4])


@pytest.mark.parametrize("setting", [{"end_lr": 2.0}, {"power": 0}, {"decay_steps": 0}])
def test_bad_polynomials(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        schedules.polynomial(sgd(), 10, **setting)
