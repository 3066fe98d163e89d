import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seqlab.tasks.regression.metrics import Pearson, Spearman
from seqlab.training.metrics import named_figures, update_metric
from tests.conftest import SMALL
from tests.helpers import best, logged, metrics, records, stored


def columns(run):
    tested = records(run / "predictions.jsonl")
    return ([x[key] for x in tested] for key in ("prediction", "reference"))


@pytest.mark.parametrize(
    "model",
    [
        "bow",
        pytest.param("bert_classifier", marks=pytest.mark.slow),
        pytest.param("hf_classifier", marks=pytest.mark.slow),
    ],
)
def test_a_regression_learns_and_its_figures_are_scipys(cli, model):
    flags = "seed=0", "data.train_size=640", "data.eval_size=40", "trainer.max_epochs=4"
    run = cli.train(
        f"model={model}",
        "task=regression",
        *flags,
        "optimizer.lr=0.001",
        "data.batch_size=16",
        "data.by_length=false",
    )
    guesses, truth = columns(run)
    expected = {
        "test/mse": sum((a - b) ** 2 for a, b in zip(guesses, truth, strict=True)) / 40,
        "test/pearson": stats.pearsonr(guesses, truth)[0],
        "test/spearman": stats.spearmanr(guesses, truth)[0],
    }
    assert {name: metrics(run)[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert expected["test/pearson"] > 0.8 and stored(run)["seqlab"]["labels"] == []

    texts = [x["text"] for x in records(run / "predictions.jsonl")]
    answers = cli.predict(texts, f"ckpt_path={best(run)}")
    assert [x["prediction"] for x in answers] == pytest.approx(guesses, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pick"), [("mse", min), ("pearson", max)])
def test_the_metric_says_which_bow_is_best(cli, name, pick):
    flags = "trainer.max_epochs=4", f"monitor=val/{name}", "callbacks=early_stopping"
    run = cli.train_briefly(
        "experiment=toy_regression", *flags, "callbacks.early_stopping.patience=2"
    )
    history = logged(run, f"val/{name}")
    assert len(set(history)) == 4 and metrics(run)[f"val/{name}"] == pytest.approx(pick(history))


def test_bow_references_keep_their_digits_in_half_precision(cli):
    (cli.folder / "a.csv").write_text("text;label\n" + "good;1000,25\nbad;-3.125e2\n" * 10)
    files = "data=files", "data.train=a.csv", "data.test=a.csv", "trainer.precision=bf16-true"
    run = cli.train("model=bow", "task=regression", *files, "trainer.max_epochs=1")
    guesses, truth = map(torch.tensor, columns(run))
    assert truth[:2].tolist() == [1000.25, -312.5]
    assert metrics(run)["test/mse"] == pytest.approx(
        (guesses - truth).square().mean().item(), rel=1e-5
    )


def test_class_names_are_no_numbers_for_a_bow(cli):
    message = cli.error("train", "model=bow", "task=regression", "data=toy_topics", *SMALL)
    assert "in column 'label', and a finite number is needed" in message


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bert_classifier", "hf_classifier"])
def test_an_export_gives_transformers_the_same_numbers(cli, model):
    transformers = pytest.importorskip("transformers")
    run = cli.train_briefly(f"model={model}", "task=regression")
    cli("export", f"ckpt_path={best(run)}", "output=out")
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(cli.folder / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "out")
    texts = [x["text"] for x in records(run / "predictions.jsonl")]
    found = theirs(**tokenizer(texts, padding=True, return_tensors="pt")).logits[:, 0]
    assert found.tolist() == pytest.approx(next(columns(run)), abs=1e-5)


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 4)), min_size=2, max_size=30))
def test_correlations_equal_scipys_with_ties_and_in_any_batches(pairs):
    x, y = torch.tensor(pairs).float().T
    for metric, theirs in (Pearson(), stats.pearsonr), (Spearman(), stats.spearmanr):
        for part in zip(x.split(7), y.split(7), strict=True):
            update_metric(metric, *part)
        varies = x.unique().numel() > 1 < y.unique().numel()
        expected = theirs(x.double(), y.double())[0] if varies else torch.nan
        found = named_figures("r", metric.compute())
        assert found == pytest.approx({"r": expected}, abs=1e-9, nan_ok=True)


def test_spearman_of_a_large_split_with_two_scores():
    y = (torch.arange(200_000) % 2).float()
    x, metric = y + torch.randn(len(y)), Spearman()
    metric.update(x, y)
    assert metric.compute().item() == pytest.approx(stats.spearmanr(x, y)[0])


def test_a_regression_refuses_an_lstm_which_is_no_classifier(cli):
    assert "that is a classifier" in cli.error("train", "model=lstm", "task=regression", *SMALL)
