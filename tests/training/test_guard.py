"""Overflows are forced in real runs, and the whole state of training is compared around them."""

import copy

import pytest
import torch
from lightning import Callback
from torch.testing import assert_close

from tests.conftest import SMALL
from tests.helpers import PROBE, Probe, logged, metrics, stored

FP16 = "trainer.precision=16-mixed"
RECIPE = "model=bow", "data.batch_size=8", "schedule=polynomial", "trainer.log_every_n_steps=1"


class Saboteur(Callback):
    """Spoils the batches numbered in `at`, and keeps the state after every batch."""

    states = None

    def __init__(self, how, at):
        self.how, self.at = how, at

    def on_fit_start(self, trainer, task):
        Saboteur.states, losses = [], task.losses

        def spoilt(batch):
            ((name, term),) = losses(batch).items()
            if trainer.fit_loop.total_batch_idx not in self.at:
                return {name: term}
            if self.how == "gradient":
                term.value.register_hook(lambda gradient: gradient * 1e38 * 1e38)
            bad = {"nan": term.value * torch.nan, "inf": term.value + torch.inf}
            return {name: term._replace(value=bad.get(self.how, term.value))}

        task.losses = spoilt

    def on_train_batch_end(self, trainer, task, *_):
        (optimizer,), schedule = trainer.optimizers, trainer.lr_scheduler_configs[0].scheduler
        state = {
            "weights": task.model.state_dict(),
            "moments": optimizer.state_dict()["state"],
            "schedule": [schedule.last_epoch, optimizer.param_groups[0]["lr"]],
        }
        self.states.append(copy.deepcopy(state))


def sabotage(how, *at):
    return f"+callbacks.bad={{_target_:{__name__}.Saboteur,how:'{how}',at:{list(at)}}}"


def assert_only_skipped(batch, since):
    states = Saboteur.states
    assert_close(states[batch], states[since], atol=0, rtol=0)
    assert states[-1]["schedule"][0] > states[batch]["schedule"][0] > 0
    assert all(x.isfinite().all() for x in states[-1]["weights"].values())


@pytest.mark.slow
@pytest.mark.parametrize("how", ["gradient", "nan", "inf"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed", "bf16-true"])
def test_an_overflow_leaves_weights_moments_and_schedule_bit_for_bit(cli, how, precision):
    flags = f"trainer.precision={precision}", "trainer.gradient_clip_val=1", "loss_scale.value=64"
    run = cli.train_briefly(*RECIPE, *flags, "optimizer.weight_decay=1", sabotage(how, 2))
    assert_only_skipped(2, since=1)
    assert logged(run, "train/skipped_steps") == [0, 0, 1, 1, 1, 1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        "optimizer=sgd optimizer.momentum=0.9 model.sparse=true",
        "trainer.gradient_clip_val=1 trainer.gradient_clip_algorithm=value",
    ],
)
def test_one_bad_batch_skips_its_whole_accumulation_window(cli, settings):
    accumulating = "trainer.accumulate_grad_batches=2"
    cli.train_briefly(*RECIPE, *settings.split(), accumulating, sabotage("inf", 2))
    assert_only_skipped(3, since=1)


@pytest.mark.slow
def test_a_dynamic_scale_halves_and_doubles_and_a_fixed_one_stays(cli):
    common = *RECIPE, FP16, "loss_scale.value=64", sabotage("gradient", 2)
    dynamic = cli.train_briefly(*common, "loss_scale.window=3")
    assert logged(dynamic, "train/loss_scale") == [64, 64, 64, 32, 32, 32, 64, 64]
    fixed = cli.train_briefly(*common, "loss_scale=fixed")
    assert logged(fixed, "train/loss_scale") == [64] * 8
    assert_only_skipped(2, since=1)


@pytest.mark.slow
def test_a_real_float16_overflow_brings_the_scale_down(cli):
    run = cli.train_briefly(*RECIPE, FP16, f"loss_scale.value={2**22}")
    skipped = logged(run, "train/skipped_steps")[-1]
    assert 0 < skipped < 8 and logged(run, "train/loss_scale")[-1] == 2 ** (22 - skipped)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "value", "resumed_at"), [("dynamic", 64, 32), ("dynamic", 8, 8), ("fixed", 8, 8)]
)
def test_the_scale_and_the_count_carry_on_after_a_resume(cli, kind, value, resumed_at):
    flags = FP16, f"loss_scale={kind}", "loss_scale.value=64", sabotage("nan", 2)
    last = f"ckpt_path={cli.train_briefly(*RECIPE, *flags)}/checkpoints/last.ckpt"
    more = f"loss_scale.value={value}", "trainer.max_epochs=2", "trust_checkpoint=true"
    second = cli.train(last, *more, "callbacks.bad=null")
    assert logged(second, "train/loss_scale")[8:] == [resumed_at] * 8
    assert logged(second, "train/skipped_steps")[8:] == [1] * 8


@pytest.mark.slow
def test_accumulated_gradients_are_unscaled_before_they_are_clipped(cli):
    def norms(*flags):
        cli.train_briefly(
            *RECIPE, "optimizer=sgd", "trainer.accumulate_grad_batches=2", PROBE, *flags
        )
        return Probe.notes["norms"][1::2]

    plain, scaled = norms(), (FP16, "loss_scale=fixed")
    assert norms(*scaled, "trainer.gradient_clip_val=10") == pytest.approx(plain, rel=0.01)
    assert norms(*scaled, "trainer.gradient_clip_val=0.01") == pytest.approx([0.01] * 4, rel=0.01)


@pytest.mark.slow
def test_a_run_that_only_overflows_stops_with_the_remedy(cli):
    hopeless = FP16, "loss_scale=fixed", "loss_scale.value=1e30", "trainer.max_epochs=9"
    message = cli.error("train", *SMALL, *RECIPE, *hopeless)
    assert "50 steps in a row" in message and "loss_scale.value" in message


class Ruin(Callback):
    def on_train_batch_end(self, trainer, task, *_):
        if trainer.global_step == 16:
            next(task.parameters()).data.fill_(torch.nan)


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["val/loss is nan", "weight is not finite"])
def test_weights_that_have_diverged_are_never_saved(cli, sign):
    rarely = [] if "val/" in sign else ["trainer.check_val_every_n_epoch=3"]
    settings = *RECIPE, "trainer.max_epochs=3", f"+callbacks.ruin._target_={__name__}.Ruin", *rarely
    assert sign in cli.error("train", *SMALL, *settings, "hydra.run.dir=run")
    assert stored(cli.folder / "run", "last")["global_step"] == 8
    last = cli.folder / "run/checkpoints/last.ckpt"
    assert metrics(cli.evaluate(f"ckpt_path={last}"))["test/loss"] < 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [("value=0", "greater than 0"), ("value=1e39", "less than"), ("window=0", "window")],
)
def test_a_bad_loss_scale_is_refused_with_its_cause(cli, setting, cause):
    assert cause in cli.error("train", *SMALL, *RECIPE, FP16, f"loss_scale.{setting}")
