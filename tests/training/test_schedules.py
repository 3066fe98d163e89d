import pytest
import torch

from seqlab.errors import InputError
from seqlab.training import schedules


def sgd():
    return torch.optim.SGD([torch.zeros(1)], lr=1.0)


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
