"""One form of metric gives a split's score, the sum over ranks, and the report's bootstrap."""

import csv
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, f1_score, matthews_corrcoef

from seqlab.cli import report
from seqlab.outputs.files import read_json
from seqlab.reports.bootstrap import Scorer
from seqlab.tasks.classification import Classification
from seqlab.tasks.classification.metrics import ClassScores, Matthews
from seqlab.tasks.metrics import SummedMetric
from tests.conftest import ROOT, SMALL
from tests.helpers import DDP, best, metrics, records
from tests.processes import launch

EXAMPLE = "--config-dir", ROOT / "examples/metric"
ROWS = st.tuples(st.sampled_from("abc"), st.sampled_from("abc"), st.integers(0, 3))


@pytest.mark.filterwarnings("ignore:A single label")
@given(st.lists(ROWS, min_size=1, max_size=20).filter(lambda rows: any(x[2] for x in rows)))
def test_a_bootstrap_sample_scores_as_its_rows_do_in_any_batches(rows):
    found = [{"prediction": guess, "reference": answer} for guess, answer, _ in rows]
    drawn = [record for record, row in zip(found, rows, strict=True) for _ in range(row[2])]
    guesses, answers = ([x[key] for x in drawn] for key in ("prediction", "reference"))
    expected = {"macro_f1": f1_score(answers, guesses, average="macro")}
    expected["mcc"] = matthews_corrcoef(answers, guesses)
    for metric, name in (ClassScores("abc"), "macro_f1"), (Matthews(), "mcc"):
        (sample,) = Scorer(metric, found)(np.array([[row[2] for row in rows]], dtype=float))
        metric.add(drawn[:3])
        metric.add(drawn[3:])
        assert sample == pytest.approx(metric.compute())
        assert sample[name] == pytest.approx(expected[name], abs=1e-9)


class OwnAccuracy(SummedMetric):
    def statistics(self, record):
        return {"hits": record["prediction"] == record["reference"], "rows": 1}

    def figures(self, sums):
        return {"any name": sums["hits"] / sums["rows"]}


def test_a_users_metric_gets_the_test_that_the_built_in_one_gets(cli, monkeypatch, capsys):
    own = f"task.metrics=[{{mine:{{_target_:{__name__}.OwnAccuracy}}}}]"
    grid = "optimizer.lr=0.0001,0.01", "data.eval_size=60", "hydra.sweep.dir=grid"
    cli("train", "-m", "model=bow", *SMALL, own, *grid)
    arguments = cli.folder / "grid", "--baseline", "optimizer.lr=0.0001", "--csv", cli.folder / "t"
    monkeypatch.setattr(sys, "argv", ["seqlab-report", *map(str, arguments)])
    report.main()
    _, row = csv.DictReader((cli.folder / "t").read_text().splitlines())
    assert (
        float(row["test/acc diff low"])
        < float(row["test/acc diff"])
        < float(row["test/acc diff high"])
    )
    for part in "diff low", "diff high", "p":
        assert float(row[f"test/mine {part}"]) == pytest.approx(float(row[f"test/acc {part}"]))
    assert "test/mine: paired bootstrap" in capsys.readouterr().out


class LargestReference(SummedMetric):
    def statistics(self, record):
        return {(record["row"], record["reference"]): 1}

    def figures(self, sums):
        return {"largest": max(reference for _, reference in sums)}


def test_a_metric_gets_the_lines_of_the_predictions_file_when_a_task_predicts_tensors(cli):
    own = f"task.metrics=[{{largest:{{_target_:{__name__}.LargestReference}}}}]"
    run = cli.train_briefly("experiment=toy_regression", own, "monitor=val/loss")
    expected = max(x["reference"] for x in records(run / "predictions.jsonl"))
    assert metrics(run)["test/largest"] == expected


@pytest.mark.slow
def test_the_examples_metric_is_scikit_learns_on_one_rank_and_on_two(cli):
    flags = "experiment=balanced", *SMALL, "data.eval_size=61", "optimizer.lr=0.0002"
    run = cli.train(*EXAMPLE, *flags)
    rows = records(run / "predictions.jsonl")
    expected = balanced_accuracy_score(*([x[k] for x in rows] for k in ("reference", "prediction")))
    assert 0.3 < expected < 1 and metrics(run)["test/balanced_accuracy"] == pytest.approx(expected)

    again = f"ckpt_path={best(run)}", *DDP, "hydra.run.dir=two"
    assert launch(cli.folder, *EXAMPLE, *again, ranks=2, command="eval") == [0, 0]
    assert metrics(cli.folder / "two")["test/balanced_accuracy"] == pytest.approx(expected)
    one, two = (read_json(x / "resampled_scores.json") for x in (run, cli.folder / "two"))
    assert two == {"test/balanced_accuracy": one["test/balanced_accuracy"]}


class WithRowScores(Classification):
    def row_scores(self, answer, reference):
        return {"chance": answer["probabilities"][reference]}


def test_row_scores_count_in_a_subclass_of_a_built_in_task(cli):
    run = cli.train_briefly("model=bow", f"task._target_={__name__}.WithRowScores")
    chances = [x["probabilities"][x["reference"]] for x in records(run / "predictions.jsonl")]
    assert metrics(run)["test/chance"] == pytest.approx(np.mean(chances))
