import pytest
import torch
import torchmetrics
from torchmetrics import classification, text

from seqlab.errors import InputError
from seqlab.task_runs.builder import TaskBuilder
from seqlab.training.metrics import build_metrics, compute_metrics, update_metric
from tests.conftest import SMALL
from tests.families import needs
from tests.helpers import best, logged, metrics, records, stored

WER = "{wer:{_target_:torchmetrics.text.WordErrorRate}}"


def figures(setting, *inputs):
    collection = build_metrics(setting, {}, {})
    for metric in collection.values():
        update_metric(metric, *inputs)
    return compute_metrics(collection)


def test_names_directions_and_results_of_several_values():
    each = classification.MulticlassRecall(2, average=None)
    found = figures(
        [{"each": each}, torchmetrics.MeanSquaredError()], *torch.tensor([[0, 1, 1], [0, 0, 1]])
    )
    assert found == {
        "each/0": (0.5, "max"),
        "each/1": (1.0, "max"),
        "mean_squared_error": (pytest.approx(1 / 3), "min"),
    }


def test_a_metric_that_takes_several_references_gets_each_as_a_list():
    sentence = ["the cat sat on the mat"]
    assert figures({"b": text.SacreBLEUScore()}, sentence, sentence) == {"b": (1.0, "max")}


@pytest.mark.parametrize(
    "setting",
    [
        ["unknown"],
        [object()],
        {"loss": text.WordErrorRate()},
        {"a.b": text.WordErrorRate()},
        [text.WordErrorRate()] * 2,
    ],
)
def test_a_bad_entry_of_task_metrics_is_refused(setting):
    with pytest.raises(InputError, match=r"task\.metrics"):
        build_metrics(setting, {}, {})


@pytest.mark.slow
def test_bow_metrics_get_the_number_of_classes_and_the_input_that_they_take(cli):
    entries = [
        "acc",
        "mcc",
        "{top2:{_target_:torchmetrics.Accuracy,task:multiclass,top_k:2}}",
        "{_target_:torchmetrics.MeanAbsoluteError}",
        "{_target_:torchmetrics.PearsonCorrCoef}",
    ]
    flags = f"task.metrics=[{','.join(entries)}]", "data.eval_size=60", "data.batch_size=8"
    run = cli.train_briefly("model=bow", *flags)
    tested, labels = records(run / "predictions.jsonl"), stored(run)["seqlab"]["labels"]
    truth = torch.tensor([labels.index(x["reference"]) for x in tested])
    order = torch.tensor([list(x["probabilities"].values()) for x in tested]).argsort(
        descending=True
    )
    # The Matthews correlation is that of the one-hot vectors.
    a, b = (torch.eye(3)[x] - torch.eye(3)[x].mean(0) for x in (order[:, 0], truth))
    expected = {
        "test/mcc": ((a * b).sum() / (a.norm() * b.norm())).item(),
        "test/pearson_corr_coef": torch.stack([order[:, 0], truth]).corrcoef()[0, 1].item(),
        "test/top2": (order[:, 2] != truth).float().mean().item(),
        "test/mean_absolute_error": (order[:, 0] - truth).abs().float().mean().item(),
    }
    assert 0 < expected["test/mcc"] < 1
    assert {name: metrics(run)[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert metrics(cli.evaluate(f"ckpt_path={best(run)}"))["test/top2"] == metrics(run)["test/top2"]


@pytest.mark.slow
def test_the_lstm_with_the_lowest_word_error_rate_is_kept(cli):
    flags = (
        f"task.metrics=[chrf,{WER}]",
        "monitor=val/wer",
        "data.train_size=600",
        "trainer.max_epochs=3",
    )
    run = cli.train_briefly("experiment=toy_seq2seq", "search.num_beams=1", *flags)
    rates = logged(run, "val/wer")
    assert max(rates) > metrics(run)["val/wer"] == pytest.approx(min(rates))
    assert 0 < metrics(run)["test/chrf"] < 100


def test_pretraining_metrics_get_the_masked_tokens(cli, bert_run):
    hamming = "{_target_:torchmetrics.HammingDistance,task:multiclass,num_classes:999}"
    found = metrics(
        cli.evaluate(f"ckpt_path={best(bert_run)}", f"task.metrics=[{{wrong:{hamming}}}]")
    )
    assert found["test/wrong"] == pytest.approx(1 - found["test/mlm_acc"])


@pytest.mark.slow
def test_an_unknown_direction_is_asked_for_before_the_bow_trains(cli):
    flags = *SMALL, "model=bow", "monitor=val/support/sport", "hydra.run.dir=run"
    assert "add monitor_mode=min or" in cli.error("train", *flags)
    assert not (cli.folder / "run/checkpoints").exists()
    assert "min" in cli.error("train", *flags, "monitor_mode=low")


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        ("loss", "min"),
        ("f1/a", "max"),
        ("mcc", "max"),
        ("e", "min"),
        ("mean_squared_error", "min"),
        ("other", None),
    ],
)
@needs("classification")
def test_a_search_learns_a_classifiers_direction_from_the_config(figure, expected):
    error = {"_target_": "torchmetrics.classification.MulticlassCalibrationError"}
    entries = ["mcc", {"e": error}, {"_target_": "torchmetrics.MeanSquaredError"}]
    task = {"_target_": "seqlab.tasks.classification.Classification", "metrics": entries}
    assert TaskBuilder.direction({"task": task}, f"val/{figure}") == expected
