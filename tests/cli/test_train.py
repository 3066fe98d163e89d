import csv

import pytest
import torch
import yaml

from tests.families import needs_all_families
from tests.helpers import PROBE, Probe, best, metrics, records, stored, write_splits


def test_the_toy_seq2seq_task_is_learned(lstm_run):
    assert metrics(lstm_run)["test/exact_match"] >= 0.95
    assert [record["row"] for record in records(lstm_run / "predictions.jsonl")] == list(range(500))


def test_a_runs_folder_has_its_config_scores_and_history(bow_run):
    assert metrics(bow_run)["test/acc"] >= 0.95
    assert {"val/loss", "test/loss", "test/macro_f1", "test/f1/sport"} <= set(metrics(bow_run))
    assert sorted(p.name for p in (bow_run / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]
    assert not [path for path in bow_run.rglob("*") if "=" in path.name]
    config = yaml.safe_load((bow_run / "config.yaml").read_text())
    assert config["callbacks"]["best_checkpoint"]["monitor"] == "val/loss"
    with next(bow_run.rglob("metrics.csv")).open() as file:
        assert "train/loss" in csv.DictReader(file).fieldnames


@needs_all_families
def test_a_bare_command_trains_an_lstm_and_shows_examples_and_scores(cli, capsys):
    run = cli.train_briefly("search.max_length=5", "trainer.enable_progress_bar=false")
    shown = capsys.readouterr().out
    assert all(word in shown for word in ["prediction", "perplexity", "bleu", "rouge1", str(run)])


@pytest.mark.slow
def test_a_seed_repeats_a_run_and_is_recorded_when_drawn(cli):
    def weights(seed):
        run = cli.train_briefly(
            "model=lstm", "model.dropout=0.3", "search.max_length=3", f"seed={seed}"
        )
        return stored(run)["state_dict"]["model.head.weight"], stored(run)["seqlab"]["config"][
            "seed"
        ]

    drawn, seed = weights("null")
    assert torch.equal(weights(seed)[0], drawn)
    assert torch.equal(weights(0)[0], weights(0)[0])
    assert not torch.equal(weights(0)[0], drawn)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["model=bow", "model=lstm", "model.variant=fused"])
@pytest.mark.parametrize(
    ("precision", "dtype"),
    [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16), ("16-mixed", torch.float16)],
)
def test_precision_and_clipping_come_from_trainer_flags(cli, model, precision, dtype):
    flags = f"trainer.precision={precision}", "trainer.gradient_clip_val=0.001"
    run = cli.train_briefly(model, *flags, "data.eval_size=2", "data.batch_size=16", PROBE)
    assert Probe.notes["dtypes"] == {dtype}
    assert Probe.notes["norms"][-1] == pytest.approx(0.001, rel=0.01)
    assert 0 < metrics(run)["test/loss"] < 10


@pytest.mark.slow
def test_batches_change_with_the_epoch_unless_overfitting(cli):
    cli.train_briefly("model=bow", "trainer.max_epochs=2", PROBE)
    assert Probe.notes["batches"][:2] != Probe.notes["batches"][2:]
    cli.train("model=bow", "debug=overfit", "trainer.max_epochs=2", PROBE)
    assert Probe.notes["batches"][:3] == Probe.notes["batches"][3:]


def test_best_is_scored_and_last_is_last(cli):
    run = cli.train_briefly("model=bow", "trainer.max_epochs=3", "monitor_mode=max")
    assert (stored(run)["global_step"], stored(run, "last")["global_step"]) == (2, 6)
    assert metrics(cli.evaluate(f"ckpt_path={best(run)}"))["test/loss"] == metrics(run)["test/loss"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "steps"),
    [
        (["trainer.max_steps=1"], 1),
        (["trainer.max_steps=3", "trainer.max_epochs=9"], 3),
        (["trainer.check_val_every_n_epoch=5"], 2),
        (["trainer.val_check_interval=3", "data.batch_size=16"], 4),
        (["+trainer.max_time={microseconds:1}"], 1),
    ],
)
def test_a_fit_that_stops_between_validations_validates_once_more(cli, stop, steps):
    run = cli.train_briefly("model=bow", *stop)
    assert stored(run)["global_step"] == stored(run, "last")["global_step"] == steps


def test_data_without_a_test_split(cli, capsys):
    rows = {"text": ["good", "bad"] * 10, "label": [1, 0] * 10}
    folder = write_splits(cli.folder / "Rezensionen [neu], März", train=rows)
    run = cli.train("model=bow", "data=imdb", f"data.path={folder}", "trainer.max_epochs=1")
    assert "val/f1/pos" in metrics(run) and "test/loss" not in metrics(run)
    assert "no test split" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_sparse_gradients_train_like_dense_ones(cli, optimizer):
    recipe = "model=bow", f"optimizer={optimizer}", "optimizer.weight_decay=0.1"
    dense, sparse = (cli.train_briefly(*recipe, f"model.sparse={x}") for x in ("false", "true"))
    assert metrics(sparse)["test/loss"] == pytest.approx(metrics(dense)["test/loss"], rel=1e-3)


@pytest.mark.slow
def test_compile_trains_the_same_weights_under_the_same_names(cli):
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    eager = cli.train_briefly("model=bow", "optimizer=sgd")
    assert not torch._dynamo.utils.counters["stats"]["unique_graphs"]
    compiled = cli.train_briefly("model=bow", "optimizer=sgd", "compile=true")
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    torch.testing.assert_close(stored(compiled)["state_dict"], stored(eager)["state_dict"])
    scored = metrics(cli.evaluate(f"ckpt_path={best(compiled)}"))
    assert scored["test/loss"] == pytest.approx(metrics(eager)["test/loss"])
