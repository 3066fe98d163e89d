"""Scoring, seqlab-predict and seqlab.load all call the task's own `fields` and `predict`."""

import json

import pytest

import seqlab
from seqlab.data.fields import Text
from seqlab.tasks.base import Task
from seqlab.tasks.classification import Classification
from tests.conftest import SMALL
from tests.helpers import best, metrics, records

TRUSTED = "trust_checkpoint=true"


def predicted(cli, run, inputs):
    (cli.folder / "in.jsonl").write_text("\n".join(json.dumps({"text": x}) for x in inputs))
    cli("predict", f"ckpt_path={best(run)}", "input=in.jsonl", "output=out.jsonl", TRUSTED)
    return [x["prediction"] for x in records(cli.folder / "out.jsonl")]


def assert_predicts_its_test_answers(cli, run):
    tested = records(run / "predictions.jsonl")
    inputs = [x.get("words", x["text"]) for x in tested]
    wanted = [x["prediction"] for x in tested]
    wanted = pytest.approx(wanted, abs=1e-5) if isinstance(wanted[0], float) else wanted
    assert predicted(cli, run, inputs) == wanted
    model = seqlab.load(run, trust_checkpoint=True)
    assert [x["prediction"] for x in model.predict(inputs)] == wanted


@pytest.mark.slow
def test_a_tuned_language_model_predicts_its_own_test_predictions(cli):
    flags = "model=gpt", "data=toy_digits", "search.max_new_tokens=8", "trainer.max_epochs=8"
    assert_predicts_its_test_answers(cli, cli.train_briefly(*flags))


def test_an_edit_to_logits_in_the_tasks_own_file_reaches_prediction(cli, monkeypatch):
    logits = Classification.logits
    monkeypatch.setattr(Classification, "logits", lambda *x: logits(*x).roll(1, dims=1))
    run = cli.train("experiment=toy_bow", *SMALL, "trainer.max_epochs=5")
    assert metrics(run)["test/acc"] > 0.6
    assert_predicts_its_test_answers(cli, run)


class Backwards(Text):
    def parse(self, cell):
        return cell[::-1]


class ReadsBackwards(Classification):
    fields = Classification.fields | {"text": Backwards()}


def test_a_tasks_own_text_field_reads_new_inputs_too(cli):
    own = f"task._target_={__name__}.ReadsBackwards", "trainer.max_epochs=5"
    run = cli.train("experiment=toy_bow", *SMALL, *own)
    tested = records(run / "predictions.jsonl")
    assert len({x["prediction"] for x in tested}) > 1
    inputs = [x["text"][::-1] for x in tested]
    assert predicted(cli, run, inputs) == [x["prediction"] for x in tested]


@pytest.mark.parametrize(
    ("experiment", "score", "spoilt"),
    [
        ("toy_bow", "acc", lambda x: {"sport": "weather"}.get(x, "sport")),
        pytest.param("toy_seq2seq", "exact_match", lambda x: "no", marks=pytest.mark.slow),
        pytest.param("toy_multilabel", "micro_f1", lambda x: [], marks=pytest.mark.slow),
        pytest.param("toy_tagging", "entity_f1", lambda x: ["O"] * len(x), marks=pytest.mark.slow),
    ],
)
def test_the_scores_are_those_of_predict(cli, trained, monkeypatch, experiment, score, spoilt):
    run = trained(f"experiment={experiment}", "seed=0")
    task = type(seqlab.load(run).task)
    assert task.predict is not Task.predict

    def predict(self, batch, usual=task.predict):
        return [x | {"prediction": spoilt(x["prediction"])} for x in usual(self, batch)]

    monkeypatch.setattr(task, "predict", predict)
    scores = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert scores[f"test/{score}"] < 0.02 and metrics(run)[f"test/{score}"] > 0.8
    assert scores["test/loss"] == pytest.approx(metrics(run)["test/loss"])


def test_scoring_a_classifier_takes_one_forward_pass(cli, bow_run, monkeypatch):
    rows, logits = [], Classification.logits

    def counted(task, batch):
        rows.append(len(batch.lengths))
        return logits(task, batch)

    monkeypatch.setattr(Classification, "logits", counted)
    run = cli.evaluate(f"ckpt_path={best(bow_run)}")
    assert sum(rows) == len(records(run / "predictions.jsonl"))
