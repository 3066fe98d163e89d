import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

import seqlab
from tests.helpers import best, from_stored, logged, metrics, records, slow_but_the_first, stored

BRIEF = "task=multilabel", "data.eval_size=60", "data.train_size=96", "data.batch_size=16"


def arrays(rows):
    labels = list(rows[0]["probabilities"])
    true, guessed = (
        [[x in row[key] for x in labels] for row in rows] for key in ("reference", "prediction")
    )
    return (
        np.array(true),
        np.array(guessed),
        np.array([[*x["probabilities"].values()] for x in rows]),
    )


def test_the_bow_learns_several_labels_for_a_text(cli):
    run = cli.train("experiment=toy_multilabel", "seed=0", "data.eval_size=40")
    assert metrics(run)["test/macro_f1"] > 0.95
    answers = cli.predict(["rain and a goal today", "the very a"], f"ckpt_path={best(run)}")
    assert [x["prediction"] for x in answers] == [["sport", "weather"], []]


@pytest.mark.parametrize(
    "model", slow_but_the_first(["bow", "ngram", "bert_classifier", "hf_classifier"])
)
def test_scores_are_scikit_learns_under_the_best_threshold_of_validation(cli, model):
    run = cli.train_briefly(f"model={model}", *BRIEF, "optimizer.lr=0.0005")
    scores, rows = metrics(run), records(run / "predictions.jsonl")
    true, guessed, probabilities = arrays(rows)
    assert (guessed == (probabilities >= scores["test/threshold"])).all()
    for name in "micro", "macro":
        reported = from_stored(rows, f"{name}_f1")
        expected = f1_score(true, guessed, average=name, zero_division=0)
        assert [scores[f"test/{name}_f1"], reported] == pytest.approx([expected] * 2)

    true, _, probabilities = arrays(records(run / "val_predictions.jsonl"))
    tried = (
        f1_score(true, probabilities >= x / 100, average="macro", zero_division=0)
        for x in range(100)
    )
    assert scores["val/macro_f1"] == pytest.approx(max(tried))
    assert scores["test/threshold"] == scores["val/threshold"]
    assert (
        metrics(cli.evaluate(f"ckpt_path={best(run)}"))["test/threshold"] == scores["val/threshold"]
    )
    answers = seqlab.load(run).predict([x["text"] for x in rows])
    assert [x["prediction"] for x in answers] == [x["prediction"] for x in rows]


def test_a_threshold_for_each_label_or_a_fixed_one(cli):
    flags = "model=bow", *BRIEF, "optimizer.lr=0.0005"
    run = cli.train_briefly(*flags, "task.threshold=per_label")
    true, _, probabilities = arrays(records(run / "val_predictions.jsonl"))
    tried = (
        f1_score(true[:, 1], probabilities[:, 1] >= x / 100, zero_division=0) for x in range(100)
    )
    assert metrics(run)["val/f1/sport"] == pytest.approx(max(tried))
    fixed = cli.train_briefly(*flags, "task.threshold=0.29")
    assert stored(fixed)["state_dict"]["thresholds"].tolist() == [29] * 3
    assert "0.00, 0.01" in cli.error("train", *flags, "task.threshold=0.295")


@pytest.mark.parametrize(
    ("name", "content", "setting"),
    [
        ("a.csv", 'text,label\na,"1, 0"\nb,\nc,1.0\n', "data.label_separator=,"),
        ("a.csv", "text,label\na,y|x|y\nb,\nc,y\n", "data.label_separator=|"),
        ("a.csv", "text,label\na,\"['y', 'x']\"\nb,[]\nc,['y']\n", "tags=[]"),
        ("a.json", json.dumps([{"text": "a", "label": x} for x in ([0, 1], [], 1)]), "tags=[]"),
        ("a.ft", "__label__x __label__y a\nb\n__label__y c\n", "data.format=fasttext"),
    ],
)
def test_any_way_to_write_the_labels(cli, name, content, setting):
    (cli.folder / name).write_text(content)
    files = "data=files", f"data.train={name}", f"data.test={name}", "data.label_names=[x,y]"
    run = cli.train("model=bow", "task=multilabel", *files, setting, "trainer.max_epochs=1")
    assert [x["reference"] for x in records(run / "predictions.jsonl")] == [["x", "y"], [], ["y"]]


def test_a_separator_that_is_missing_or_out_of_place_is_refused(cli):
    (cli.folder / "a.csv").write_text('text,label\nrain,0\ngoal,1\nboth,"0,1"\nboth,"1,0"\n')
    flags = "model=bow", "data=files", "data.train=a.csv"
    assert "data.label_separator=," in cli.error("train", *flags, "task=multilabel")
    assert "task=multilabel" in cli.error("train", *flags)
    assert "takes no list" in cli.error("train", *flags, "data.label_separator=,")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bert_classifier", "hf_classifier"])
def test_an_export_keeps_the_threshold(cli, model):
    transformers = pytest.importorskip("transformers")
    run = cli.train_briefly(f"model={model}", *BRIEF, "task.threshold=per_label")
    cli("export", f"ckpt_path={best(run)}", "output=exported")
    rows = records(run / "predictions.jsonl")[:8]
    texts = [x["text"] for x in rows]
    theirs = transformers.pipeline("text-classification", str(cli.folder / "exported"), top_k=None)
    for row, scores in zip(rows, theirs(texts), strict=True):
        found = {x["label"]: x["score"] for x in scores}
        assert found == pytest.approx(row["probabilities"], abs=1e-5)
    back = seqlab.load(cli.folder / "exported").predict(texts)
    assert [x["prediction"] for x in back] == [x["prediction"] for x in rows]


@pytest.mark.slow
def test_averaging_saves_and_tests_with_the_threshold_that_bow_chose(cli):
    flags = (
        "model=bow",
        *BRIEF,
        "optimizer.lr=0.0005",
        "callbacks=averaging",
        "trainer.max_epochs=3",
    )
    run = cli.train_briefly(*flags)
    chosen = logged(run, "val/threshold")[stored(run)["epoch"]]
    assert chosen != pytest.approx(0.5) and metrics(run)["test/threshold"] == pytest.approx(chosen)
    assert stored(run)["state_dict"]["thresholds"].tolist() == [round(100 * chosen)] * 3


@pytest.mark.slow
def test_averaging_does_not_keep_the_threshold_of_an_earlier_epoch_of_bow(cli):
    run = cli.train("experiment=toy_multilabel", "callbacks=averaging", "seed=1")
    by_epoch = logged(run, "val/threshold")
    chosen = by_epoch[stored(run)["epoch"]]
    assert by_epoch[0] != chosen == pytest.approx(metrics(run)["test/threshold"])
