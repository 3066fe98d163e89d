"""What only a CUDA device can show. These need no network: `pytest tests/test_gpu.py`."""

import pytest
import torch

from tests.conftest import SMALL
from tests.helpers import (
    ONE_STEP,
    assert_same_run,
    best,
    gradients,
    last,
    metrics,
    records,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
RECIPES = {
    "bow": "experiment=toy_bow task.metrics=[mcc]",
    "bow regression": "experiment=toy_regression",
    "lstm": "experiment=toy_seq2seq trainer.max_epochs=2",
    "bert": "experiment=toy_bert",
    "t5": "experiment=toy_t5 trainer.max_epochs=2",
    "adapter": "model=hf_classifier trainer.max_epochs=1",
}
PRECISIONS = ["32-true", "bf16-mixed", "16-mixed"]


@pytest.fixture(autouse=True)
def default_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


def assert_learns(cli, name, precision):
    flags = *RECIPES[name].split(), "trainer=gpu", f"trainer.precision={precision}", "seed=0"
    found = metrics(cli.train(*flags, "test_before=true", "data.eval_size=40"))
    assert found["test/loss"] < 0.8 * found["before/loss"]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", RECIPES)
def test_it_learns(cli, name, precision):
    assert_learns(cli, name, precision)


@pytest.mark.parametrize("name", ["bow", "bow regression", "lstm", "bert", "adapter"])
def test_it_learns_in_float16(cli, name):
    assert_learns(cli, name, "16-mixed")


@pytest.mark.parametrize("name", RECIPES)
def test_a_gradient_is_the_cpus(cli, name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.nn.Module, "train", in_training_without_dropout)
    flags = *RECIPES[name].split(), *SMALL, *ONE_STEP, "trainer.accumulate_grad_batches=2"
    cpu, gpu = (gradients(cli.train(*flags, f"trainer={x}")) for x in ("cpu", "gpu"))
    torch.testing.assert_close(gpu, cpu, rtol=1e-3, atol=1e-5, check_device=False)


def in_training_without_dropout(module, mode=True, train=torch.nn.Module.train):
    if isinstance(module, torch.nn.Dropout):
        module.p = 0.0
    return train(module, mode)


@pytest.mark.parametrize("name", RECIPES)
def test_predictions_are_the_cpus(cli, name):
    run = cli.train(*RECIPES[name].split(), "trainer=gpu", "seed=0", "data.eval_size=40")
    texts = [record["text"] for record in records(run / "predictions.jsonl")]
    cpu, gpu = (
        [
            x["prediction"]
            for x in cli.predict(
                texts, f"ckpt_path={best(run)}", f"device={device}", "search.num_beams=4"
            )
        ]
        for device in ("cpu", "cuda")
    )
    assert gpu == pytest.approx(cpu, abs=1e-4)


@pytest.mark.parametrize("name", RECIPES)
def test_a_compiled_model_learns(cli, name):
    torch.compiler.reset()
    flags = "trainer=gpu", "compile=true", "trainer.precision=bf16-mixed", "test_before=true"
    found = metrics(
        cli.train(
            *RECIPES[name].split(), *flags, "seed=0", "data.eval_size=8", "trainer.max_steps=30"
        )
    )
    assert found["test/loss"] < found["before/loss"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_bert_with_muon_and_groups_resumes_exactly(cli, precision):
    flags = *SMALL, "model=bert_classifier", "trainer=gpu", "trainer.deterministic=true"
    flags += "optimizer=muon", "optimizer.layer_decay=0.9", "freeze=[segments]", "schedule=plateau"
    flags += (f"trainer.precision={precision}", "data.batch_size=8", "trainer.log_every_n_steps=1")
    half, whole = cli.train(*flags), cli.train(*flags, "trainer.max_epochs=3")
    assert_same_run(cli.train(f"ckpt_path={last(half)}", "trainer.max_epochs=3"), whole)
