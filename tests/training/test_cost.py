"""What a run records of its cost, and max_tokens_seen."""

import json
import signal

import pytest

from tests.conftest import ROOT, SMALL
from tests.helpers import DDP, assert_same_run, last, logged, stored, write_rows
from tests.processes import Killer, launch

STRIPES = "--config-dir", ROOT / "examples/lightning", "model=stripe_net", "data=stripes"


def cost(run):
    return json.loads((run / "cost.json").read_text())


@pytest.fixture
def recipe(cli):
    """Batches of 4 texts with four words and an end token each, and 10 batches in an epoch."""
    rows = [{"text": f"a b c w{i}", "label": i % 2} for i in range(40)]
    train = write_rows(cli.folder / "train.jsonl", rows)
    other = write_rows(cli.folder / "other.jsonl", [x | {"text": "a b"} for x in rows[:4]])
    data = "data=files", f"data.train={train}", f"data.validation={other}", "data.batch_size=4"
    return "model=bow", *data, "seed=0", "trainer.log_every_n_steps=1"


def test_a_run_counts_its_examples_tokens_and_parameters(cli, recipe, run_report):
    run = cli.train(*recipe, "trainer.max_epochs=2", "trainer.accumulate_grad_batches=3")
    found, weights = cost(run), stored(run)["state_dict"].values()
    assert (found["examples"], found["tokens"]) == (80, 400)
    assert found["parameters"] == sum(weight.numel() for weight in weights)
    assert found["seconds"] > 0 and found["peak_memory_mb"] > 100
    assert sorted(set(logged(run, "cost/tokens"))) == [60, 120, 180, 200, 260, 320, 380, 400]
    assert "400" in run_report(run, "--metrics", "cost/tokens")
    assert "cost/" not in run_report(run)


@pytest.mark.slow
def test_the_totals_cover_all_processes(cli, recipe):
    flags = *recipe, *DDP, "trainer.max_epochs=1", "hydra.run.dir=two"
    assert launch(cli.folder, *flags, ranks=2) == [0, 0]
    found = cost(cli.folder / "two")
    assert (found["examples"], found["tokens"], found["devices"]) == (40, 200, 2)


@pytest.mark.slow
def test_a_plain_module_counts_examples_over_a_resume_and_has_no_token_budget(cli):
    first = cli.train(*STRIPES, "seed=0", "trainer.max_epochs=1")
    more = cli.train(*STRIPES[:2], f"ckpt_path={last(first)}", "trainer.max_epochs=2")
    assert cost(more)["examples"] == 2 * cost(first)["examples"] > 0
    assert "max_tokens_seen" in cli.error("train", *STRIPES, "max_tokens_seen=100")


@pytest.mark.slow
def test_a_token_budget_ends_the_run_and_its_schedule_as_that_many_steps_would(cli, recipe):
    flags = *recipe, "schedule=linear", "schedule.warmup_steps=3"
    by_tokens = cli.train(*flags, "max_tokens_seen=500")
    by_steps = cli.train(*flags, "trainer.max_steps=25", "trainer.max_epochs=-1")
    assert cost(by_tokens)["tokens"] == 500 and stored(by_tokens, "last")["global_step"] == 25
    rates = logged(by_steps, "train/lr")
    assert logged(by_tokens, "train/lr") == pytest.approx(rates, abs=0.06 * max(rates))
    assert logged(by_tokens, "train/lr")[-1] < 0.12 * max(rates)


@pytest.mark.slow
def test_a_budget_outlasts_the_recipes_epochs(cli):
    run = cli.train("experiment=toy_gpt", *SMALL[:3], "max_tokens_seen=2e4")
    assert 20_000 <= cost(run)["tokens"] < 20_000 + 8 * 64
    assert stored(run, "last")["epoch"] > 2


@pytest.mark.slow
def test_a_run_with_a_token_budget_resumes_exactly(cli, recipe):
    flags = *recipe, "max_tokens_seen=500", "save_every_n_steps=1", "schedule=cosine"
    flags += ("trainer.accumulate_grad_batches=2",)
    killer = Killer("on_train_batch_end", 15)
    assert launch(cli.folder, *flags, "hydra.run.dir=cut", killer=killer) == [-signal.SIGKILL]
    resumed, whole = cli.train(f"ckpt_path={last(cli.folder / 'cut')}"), cli.train(*flags)
    assert_same_run(resumed, whole)
    assert cost(resumed)["tokens"] == cost(whole)["tokens"] == 520
