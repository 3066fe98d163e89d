import pytest
import torch
from lightning import Callback
from torch.testing import assert_close

from tests.conftest import SMALL
from tests.helpers import assert_same_run, best, last, metrics, slow_but_the_first, stored
from tests.processes import Killer, launch

RECIPE = "model=bow", *SMALL, "data.batch_size=8", "trainer.max_epochs=3", "save_every_n_steps=3"
AVERAGING = "callbacks=averaging", "callbacks.averaging.decay=0.8"


class Steps(Callback):
    """Notes the weights after each step."""

    weights = None

    def on_fit_start(self, trainer, task):
        Steps.weights = []

    def on_train_batch_end(self, trainer, task, *args):
        Steps.weights.append({name: x.clone() for name, x in task.state_dict().items()})


def average(steps, decay=0.8):
    shares = decay ** torch.arange(len(steps)).flip(0)
    stacks = {name: torch.stack([x[name] for x in steps], dim=-1) for name in steps[0]}
    return {name: x @ (shares / shares.sum()) for name, x in stacks.items()}


def test_the_average_is_what_is_validated_saved_and_tested(cli):
    run = cli.train(*RECIPE, *AVERAGING, f"+callbacks.steps._target_={__name__}.Steps")
    for name in "best", "last":
        saved = stored(run, name)
        assert_close(saved["state_dict"], average(Steps.weights[: saved["global_step"]]))
    assert_close(saved["current_model_state"], Steps.weights[-1], rtol=0, atol=0)
    for split, prefix in ("test", "test"), ("validation", "val"):
        again = metrics(cli.evaluate(f"ckpt_path={best(run)}", f"split={split}"))
        assert again[f"{prefix}/loss"] == pytest.approx(metrics(run)[f"{prefix}/loss"])


@pytest.mark.slow
def test_averaging_does_not_change_the_trained_weights(trained):
    plain, averaged = (stored(trained(*RECIPE, *x), "last") for x in ([], AVERAGING))
    assert_close(averaged["current_model_state"], plain["state_dict"], rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "killer"),
    [
        ("", Killer("on_train_batch_end", 14)),
        ("", Killer("on_train_batch_end", 9)),  # last.ckpt is from a validation's end
        ("", Killer("on_validation_batch_end", 3)),
        ("", Killer("on_validation_batch_end", 3, number=15)),  # saves during a validation
        ("trainer.accumulate_grad_batches=3", Killer("on_train_batch_end", 12)),
        ("trainer.val_check_interval=5", Killer("on_train_batch_end", 6, number=15)),
    ],
)
def test_a_killed_run_resumes_exactly(cli, trained, flags, killer):
    recipe = *RECIPE, *AVERAGING, *flags.split(), "trainer.enable_progress_bar=false"
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) != [0]
    assert_same_run(cli.train(f"ckpt_path={last(cli.folder / 'cut')}"), trained(*recipe))


@pytest.mark.slow
def test_a_resume_without_the_average_goes_on_from_the_trained_weights(cli, trained):
    killer = Killer("on_train_batch_end", 14)
    launch(cli.folder, *RECIPE, *AVERAGING, "hydra.run.dir=cut", killer=killer)
    run = cli.train(f"ckpt_path={last(cli.folder / 'cut')}", "~callbacks.averaging")
    ours, theirs = (stored(x, "last")["state_dict"] for x in (run, trained(*RECIPE)))
    assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.slow
def test_sixteen_bit_weights_are_refused(cli):
    assert "mixed" in cli.error("train", *RECIPE, *AVERAGING, "trainer.precision=bf16-true")


@pytest.mark.parametrize("flags", slow_but_the_first(["", "callbacks=averaging"]))
def test_best_ckpt_can_hold_the_weights_alone(cli, flags):
    recipe = *RECIPE, *flags.split()
    run = cli.train(*recipe, "callbacks.best_checkpoint.weights_only=true")
    assert not {"optimizer_states", "current_model_state"} & stored(run).keys()
    assert best(run).stat().st_size < 0.6 * last(run).stat().st_size
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert again["test/loss"] == pytest.approx(metrics(run)["test/loss"])
    assert "last.ckpt" in cli.error("train", f"ckpt_path={best(run)}")
