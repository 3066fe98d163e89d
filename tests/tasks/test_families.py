"""What each of these families has to do besides its own job."""

import signal
import sys

import pytest
from torch.testing import assert_close

import seqlab
from seqlab.cli import report
from tests.helpers import DDP, assert_same_run, best, last, metrics, records, stored, write_rows
from tests.processes import Killer, launch

pytest.importorskip("peft")
pytestmark = pytest.mark.slow

SCORES = {
    "toy_chat": "exact_match",
    "toy_preference": "reward_acc",
    "toy_multiple_choice": "acc",
    "toy_question_answering": "f1",
    "toy_retrieval": "ndcg_at_10",
    "toy_lora": "acc",
}
SHORT = ["seed=0", "data.train_size=40", "data.eval_size=9", "data.batch_size=4"]
SHORT += ["trainer.max_epochs=2", "trainer.enable_progress_bar=false", "save_every_n_steps=3"]
families = pytest.mark.parametrize("experiment", SCORES)


@families
def test_the_toy_learns_and_predict_gives_its_test_predictions(cli, trained, experiment):
    run = trained(f"experiment={experiment}", "seed=0")
    assert metrics(run)[f"test/{SCORES[experiment]}"] > 0.85
    tested, corpus = records(run / "predictions.jsonl"), []
    if experiment == "toy_retrieval":
        passages = {int(x["prediction"][0]): x["passage"] for x in tested}
        write_rows(cli.folder / "corpus.jsonl", [{"text": x} for _, x in sorted(passages.items())])
        corpus = ["+task.corpus=corpus.jsonl"]
    fields = seqlab.load(run).fields
    rows = [dict(zip(fields, x["text"].split("\t"), strict=True)) for x in tested]
    files = f"input={write_rows(cli.folder / 'in.jsonl', rows)}", "output=out.jsonl"
    cli("predict", f"ckpt_path={best(run)}", *files, *corpus)
    answers = records(cli.folder / "out.jsonl")
    assert [x["prediction"] for x in answers] == [x["prediction"] for x in tested]


@families
def test_a_killed_run_resumes_exactly(cli, trained, experiment):
    recipe, killer = (f"experiment={experiment}", *SHORT), Killer("on_train_batch_end", 14)
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) == [-signal.SIGKILL]
    assert_same_run(cli.train(f"ckpt_path={last(cli.folder / 'cut')}"), trained(*recipe))


@families
def test_two_processes_end_with_the_weights_and_the_scores_of_one(cli, experiment):
    recipe = f"experiment={experiment}", *SHORT, "optimizer=sgd", "optimizer.lr=0.01"
    if experiment in ("toy_retrieval", "toy_question_answering"):
        recipe += tuple(
            f"+model.config_overrides.{x}_dropout_prob=0" for x in ("hidden", "attention_probs")
        )
    # Accumulating would not share the negatives, so retrieval's one process takes a whole epoch.
    sizes = ["data.batch_size=20", "data.batch_size=40"]
    if experiment != "toy_retrieval":
        sizes = ["data.batch_size=4", "trainer.accumulate_grad_batches=2"]
    assert launch(cli.folder, *recipe, sizes[0], *DDP, "hydra.run.dir=two", ranks=2) == [0, 0]
    one, two = cli.train(*recipe, sizes[1]), cli.folder / "two"
    assert_close(
        stored(two, "last")["state_dict"], stored(one, "last")["state_dict"], rtol=0, atol=1e-5
    )
    assert metrics(two) == pytest.approx(metrics(one), abs=1e-4)


@families
def test_the_report_tests_over_rows_and_lists_mistakes(
    cli, trained, monkeypatch, capsys, experiment
):
    poor = trained(f"experiment={experiment}", "seed=0", "trainer.max_steps=1")
    metric = f"test/{SCORES[experiment]}"
    arguments = (
        poor,
        trained(f"experiment={experiment}", "seed=0"),
        "--curves",
        cli.folder / "a.png",
    )
    arguments += "--baseline", "trainer.max_steps=1", "--metrics", metric, "--errors", 2
    monkeypatch.setattr(sys, "argv", ["seqlab-report", *map(str, arguments)])
    capsys.readouterr()
    report.main()
    shown = capsys.readouterr().out
    assert f"{metric}: paired bootstrap over the rows" in shown and "<0.001 *" in shown
    assert "mistakes in" in shown and "the worst of 0 " not in shown.partition("mistakes in")[0]


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
@families
def test_half_precision_scores_as_float32_does(cli, trained, experiment, precision):
    recipe = f"experiment={experiment}", *SHORT, "trainer.max_steps=2"
    half, full = cli.train(*recipe, f"trainer.precision={precision}"), trained(*recipe)
    assert metrics(half)["test/loss"] == pytest.approx(metrics(full)["test/loss"], rel=0.1)
