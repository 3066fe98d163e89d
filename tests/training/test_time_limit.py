"""The schedule under trainer.max_time, on a clock that advances by a second at each step."""

import signal
from types import SimpleNamespace

import pytest
from lightning import Callback
from lightning.pytorch.callbacks import timer

from tests.conftest import SMALL
from tests.helpers import assert_same_run, logged, slow_but_the_first

RECIPE = *SMALL, "model=bow", "data.batch_size=8", "optimizer.lr=0.1", "trainer.log_every_n_steps=1"
RECIPE += "schedule.warmup_steps=4", f"+callbacks.clock._target_={__name__}.Clock"
LIMIT = "+trainer.max_time=00:00:00:24"


class Clock(Callback):
    now, stop_at = 0, None

    def on_train_batch_start(self, trainer, *args):
        Clock.now += 1

    def on_train_batch_end(self, trainer, *args):
        if trainer.global_step == Clock.stop_at:
            signal.raise_signal(signal.SIGTERM)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(timer, "time", SimpleNamespace(monotonic=lambda: Clock.now))


@pytest.mark.parametrize("epochs", slow_but_the_first([1000, -1]))
def test_the_rate_falls_as_in_a_run_of_that_many_steps(cli, epochs):
    rates = logged(cli.train(*RECIPE, LIMIT, f"trainer.max_epochs={epochs}"), "train/lr")
    by_steps = [0.1 * min((step + 1) / 4, (24 - step) / 20) for step in range(24)]
    assert rates == pytest.approx(by_steps, abs=1e-4)


@pytest.mark.slow
def test_a_scheduler_of_torch_follows_the_time_too(cli):
    cosine = "schedule._target_=torch.optim.lr_scheduler.CosineAnnealingLR"
    timed = cli.train(*RECIPE, cosine, LIMIT, "trainer.max_epochs=100")
    by_steps = cli.train(*RECIPE, cosine, "trainer.max_epochs=3")
    assert logged(timed, "train/lr") == pytest.approx(logged(by_steps, "train/lr"), abs=1e-3)


@pytest.mark.slow
def test_a_limit_that_is_not_reached_changes_nothing(cli):
    flags = *RECIPE, "trainer.max_epochs=2"
    assert_same_run(cli.train(*flags, LIMIT), cli.train(*flags))


@pytest.mark.slow
def test_a_resumed_run_goes_on_at_the_rate_of_its_time(cli, monkeypatch):
    flags = *RECIPE, LIMIT, "trainer.max_epochs=1000"
    whole = logged(cli.train(*flags), "train/lr")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Clock, "stop_at", 12)
        cli("train", *flags, "hydra.run.dir=cut")
    cli("train", *flags, "hydra.run.dir=cut")
    # The clock has ticked once more, as the batch started at which the run stopped.
    assert logged(cli.folder / "cut", "train/lr") == whole[:12] + whole[13:]
