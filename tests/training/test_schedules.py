import pytest
import torch
from torchmetrics import MeanMetric

from seqlab.errors import InputError
from seqlab.settings.instantiate import instantiate
from seqlab.training import schedules
from seqlab.training.monitoring import Monitor
from seqlab.training.schedules import PlateauStepper, build_scheduler
from tests.helpers import logged


def sgd(lr=1.0):
    return torch.optim.SGD([torch.zeros(1)], lr=lr)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.linear, [0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0]),
        (schedules.constant, [0.5, 1, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_the_constant_and_linear_schedules_give_the_expected_rates(schedule, expected):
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
def test_the_polynomial_schedule_gives_the_expected_rates(settings, expected):
    schedule = schedules.polynomial(sgd(2.0), total_steps=6, warmup_steps=2, **settings)
    assert [2 * schedule.lr_lambdas[0](step) for step in range(8)] == pytest.approx(expected)


def test_the_parity_preset_warms_up_for_longer_than_it_decays():
    schedule = schedules.polynomial(sgd(0.1), float("inf"), 100, 10, 1e-4, decay_from_start=True)
    rates = [0.1 * schedule.lr_lambdas[0](step) for step in (0, 49, 99, 100, 5000)]
    assert rates == pytest.approx([0.001, 0.05, 0.1, 1e-4, 1e-4])


@pytest.mark.parametrize("setting", [{"end_lr": 2.0}, {"power": 0}, {"decay_steps": 0}])
def test_a_bad_setting_of_the_polynomial_schedule_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        node = {"_target_": "seqlab.training.schedules.polynomial", "_partial_": True} | setting
        instantiate(node, "schedule")(sgd(), 10)


def rates(node, steps=6, optimizer=None):
    """Of each step, for a schedule's config."""
    optimizer = optimizer or sgd()
    make = instantiate(node | {"_partial_": True}, "schedule")
    scheduler, found = build_scheduler(make, optimizer, steps, PlateauStepper(), Monitor()), []
    for _ in range(steps):
        found.append(optimizer.param_groups[-1]["lr"])
        optimizer.step(), scheduler.step()
    return found


def ours(name, **settings):
    return {"_target_": f"seqlab.training.schedules.{name}", **settings}


def torchs(name, **settings):
    return {"_target_": f"torch.optim.lr_scheduler.{name}", **settings}


HALVING = torchs("ExponentialLR", gamma=0.5, _partial_=True)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (ours("cosine", warmup_steps=3), [1 / 3, 2 / 3, 1, 1, 0.75, 0.25]),
        (ours("cosine", warmup_steps=3, end_lr=0.2), [1 / 3, 2 / 3, 1, 1, 0.8, 0.4]),
        (ours("wsd", warmup_steps=2, decay_fraction=0.5), [0.5, 1, 1, 1, 2 / 3, 1 / 3]),
        (ours("wsd", decay_fraction=0.5, shape="cosine"), [1, 1, 1, 1, 0.75, 0.25]),
        (torchs("StepLR", step_size=2, gamma=0.5, warmup_steps=0), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (torchs("CosineAnnealingLR", warmup_steps=3), [1 / 3, 2 / 3, 1, 1, 0.75, 0.25]),
        (torchs("LinearLR", start_factor=0.5, total_iters=2), [0.5, 0.75, 1, 1, 1, 1]),
        (torchs("MultiStepLR", milestones=[1], gamma=0.5), [1, 0.5, 0.5, 0.5, 0.5, 0.5]),
        (torchs("ChainedScheduler", schedulers=[HALVING] * 2), [4**-x for x in range(6)]),
        (torchs("SequentialLR", schedulers=[HALVING] * 2, milestones=[3]), [1, 0.5, 0.25] * 2),
    ],
)
def test_each_schedules_config_gives_the_expected_rates(node, expected):
    assert rates(node) == pytest.approx(expected)


def test_one_cycle_gets_the_length_of_the_run_and_step_lr_does_not():
    found = rates(torchs("OneCycleLR", max_lr=2.0), steps=10)
    assert max(found) == 2 and found[-1] < 1e-4
    with pytest.raises(InputError, match="step_size"):
        rates(torchs("StepLR"))


def test_a_group_with_a_rate_below_end_lr_falls_by_the_same_factor():
    groups = [{"params": [torch.zeros(1)], "lr": lr} for lr in (1.0, 0.1)]
    found = rates(ours("polynomial", end_lr=0.5, decay_steps=1), 2, torch.optim.SGD(groups, lr=1.0))
    assert found == pytest.approx([0.1, 0.05])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "factors"),
    [
        ("monitor=val/loss", [1, 1, 1, 1, 1]),
        ("monitor=val/probability", [1, 1, 1, 1, 1]),
        ("monitor_mode=max", [1, 1, 1 / 2, 1 / 4, 1 / 8]),
        ("monitor_mode=max schedule.warmup_steps=4", [1 / 2, 1, 1, 1 / 2, 1 / 4]),
    ],
)
def test_a_bow_rate_falls_on_a_plateau_of_the_monitored_figure(cli, flags, factors):
    """The loss falls in every epoch, so for monitor_mode=max no epoch is an improvement."""
    metric = f"task.metrics=[{{probability:{{_target_:{__name__}.RightProbability}}}}]"
    recipe = "model=bow", "schedule=plateau", "schedule.patience=0", "trainer.max_epochs=5", metric
    run = cli.train_briefly(*recipe, "trainer.log_every_n_steps=2", *flags.split())
    assert logged(run, "train/lr") == pytest.approx([0.003 * x for x in factors])


class RightProbability(MeanMetric):
    higher_is_better = True

    def update(self, probabilities, labels):
        super().update(probabilities.gather(1, labels[:, None]))
