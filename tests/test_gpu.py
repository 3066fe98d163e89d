"""What only a CUDA device can show. These need no network: `pytest -m gpu`.

SEQLAB_TEST_DEVICE=cpu runs most of them on the CPU's padded path, which tests the tests.
"""

import os
import subprocess
import sys
import warnings

import pytest
import torch
from lightning import Callback

from seqlab.nn.mixed import fused_attention, recurrent
from tests.conftest import SMALL
from tests.helpers import (
    ONE_STEP,
    assert_same_run,
    best,
    gradients,
    last,
    metrics,
    records,
    status,
)

DEVICE = os.environ.get("SEQLAB_TEST_DEVICE", "cuda")
GPU = "trainer=gpu", f"trainer.accelerator={DEVICE}", "padded=true"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
pytestmark = [pytest.mark.gpu, pytest.mark.slow, *[needs_cuda] * (DEVICE == "cuda")]
RECIPES = {
    "bow": "experiment=toy_bow task.metrics=[mcc]",
    "bow regression": "experiment=toy_regression",
    "multilabel": "experiment=toy_multilabel",
    "ngram": "model=ngram optimizer=sgd optimizer.lr=0.5 model.sparse=false model.buckets=4096",
    "fused lstm": "experiment=toy_seq2seq model.variant=fused model.num_layers=2",
    "pointer": "experiment=toy_seq2seq model.copy=true model.coverage=true trainer.max_epochs=1",
    "lstm": "experiment=toy_seq2seq trainer.max_epochs=2",
    "bert": "experiment=toy_bert",
    "t5": "experiment=toy_t5 trainer.max_epochs=2",
    "gpt": "experiment=toy_gpt",
    "lstm tagger": "experiment=toy_tagging",
    "transformer": "experiment=toy_transformer trainer.max_epochs=1 callbacks=averaging",
    "modern": "model=modern trainer.max_epochs=2 task.bag_weight=1 task.initial_mask_rate=0.3",
    "adapter": "model=hf_classifier trainer.max_epochs=1",
    "prefix tree": "model=hf_causal trainer.max_epochs=1",
}
FAMILIES = ["chat", "preference", "multiple_choice", "question_answering", "retrieval", "lora"]
FAMILIES += ["reward"]
RECIPES_TO_LEARN = RECIPES | {name: f"experiment=toy_{name}" for name in FAMILIES}
# Half precision is very slow on most CPUs.
BRIEFLY = ["trainer.max_steps=12", "data.eval_size=16", "search.max_length=8"] * (DEVICE == "cpu")
PRECISIONS = ["32-true", "bf16-mixed", "16-mixed"]


@pytest.fixture(autouse=True)
def default_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


def assert_learns(cli, name, precision):
    flags = *RECIPES_TO_LEARN[name].split(), *GPU, f"trainer.precision={precision}", "seed=0"
    found = metrics(cli.train(*flags, "test_before=true", "data.eval_size=40", *BRIEFLY))
    gain = found["before/loss"] - found["test/loss"]
    assert gain > (0 if BRIEFLY else 0.2 * abs(found["before/loss"]))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", RECIPES_TO_LEARN)
def test_each_model_learns_on_the_gpu(cli, name, precision):
    assert_learns(cli, name, precision)


@pytest.mark.parametrize("name", [name for name in RECIPES_TO_LEARN if name != "t5"])
def test_each_model_learns_on_the_gpu_in_float16(cli, name):
    assert_learns(cli, name, "16-mixed")


@pytest.mark.parametrize("name", RECIPES_TO_LEARN)
def test_a_gradient_is_the_cpus(cli, name, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "train", in_training_without_dropout)
    flags = *RECIPES_TO_LEARN[name].split(), *SMALL, *ONE_STEP, "trainer.accumulate_grad_batches=2"
    cpu, gpu = (gradients(cli.train(*flags, *x)) for x in ([], [*GPU, "tf32=false"]))
    torch.testing.assert_close(gpu, cpu, rtol=1e-3, atol=1e-5, check_device=False)


def in_training_without_dropout(module, mode=True, train=torch.nn.Module.train):
    if isinstance(module, torch.nn.Dropout):
        module.p = 0.0
    if isinstance(module, torch.nn.RNNBase):
        module.dropout = 0.0
    return train(module, mode)


@pytest.mark.parametrize("name", RECIPES)
def test_a_gpus_predictions_are_the_cpus(cli, name):
    run = cli.train(*RECIPES[name].split(), *GPU, "seed=0", "data.eval_size=40")
    texts = [record["text"] for record in records(run / "predictions.jsonl")]
    cpu, gpu = (
        [
            x["prediction"]
            for x in cli.predict(texts, f"ckpt_path={best(run)}", *device, "search.num_beams=4")
        ]
        for device in (["device=cpu"], ["device=auto", "padded=true"])
    )
    assert gpu == (pytest.approx(cpu, abs=1e-4) if isinstance(cpu[0], float) else cpu)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_gpus_scores_are_the_cpus(cli, name):
    run = cli.train(
        f"experiment=toy_{name}", *GPU, "tf32=false", "seed=0", "data.eval_size=40", *BRIEFLY
    )
    on_cpu = metrics(cli.evaluate(f"ckpt_path={best(run)}", "trainer=cpu"))
    scores = {key: x for key, x in on_cpu.items() if key.startswith("test/")}
    assert scores and scores == pytest.approx({key: metrics(run)[key] for key in scores}, abs=1e-4)


@pytest.mark.parametrize("name", RECIPES_TO_LEARN)
def test_each_model_resumes_exactly(cli, name):
    flags = *RECIPES_TO_LEARN[name].split(), *SMALL, *GPU, "trainer.deterministic=true"
    flags += "trainer.precision=bf16-mixed", "schedule=constant", "trainer.max_steps=-1"
    flags = [x for x in flags if "initial_mask_rate" not in x]  # which follows the run's length
    half, whole = cli.train(*flags), cli.train(*flags, "trainer.max_epochs=2")
    assert_same_run(cli.train(f"ckpt_path={last(half)}", "trainer.max_epochs=2"), whole)


@pytest.mark.parametrize("name", ["t5", "bert", "gpt"])
def test_a_compiled_model_learns(cli, name):
    torch.compiler.reset()
    flags = *GPU, "compile=true", "trainer.precision=bf16-mixed", "test_before=true"
    found = metrics(
        cli.train(
            *RECIPES[name].split(), *flags, "seed=0", "data.eval_size=8", "trainer.max_steps=30"
        )
    )
    assert found["test/loss"] < found["before/loss"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_bert_with_muon_and_groups_resumes_exactly(cli, precision):
    flags = *SMALL, "model=bert_classifier", *GPU, "trainer.deterministic=true"
    flags += "optimizer=muon", "optimizer.layer_decay=0.9", "freeze=[segments]", "schedule=plateau"
    flags += (f"trainer.precision={precision}", "data.batch_size=8", "trainer.log_every_n_steps=1")
    half, whole = cli.train(*flags), cli.train(*flags, "trainer.max_epochs=3")
    assert_same_run(cli.train(f"ckpt_path={last(half)}", "trainer.max_epochs=3"), whole)


class Synchronisations(Callback):
    """What CUDA itself reports, from the start of the second batch to the start of the third."""

    found = None

    def on_train_batch_start(self, trainer, task, batch, index):
        if index == 1:
            self.catcher = warnings.catch_warnings(record=True, action="always")
            self.caught = self.catcher.__enter__()
            torch.cuda.set_sync_debug_mode("warn")
        elif index == 2:
            torch.cuda.set_sync_debug_mode("default")
            self.catcher.__exit__(None, None, None)
            waits = (x for x in self.caught if "called a synchronizing" in str(x.message))
            Synchronisations.found = [f"{x.filename}:{x.lineno}" for x in waits]


@needs_cuda
@pytest.mark.parametrize("name", ["t5", "bert", "gpt", "bow", "chat"])
def test_cuda_counts_one_wait_in_a_training_step(cli, name):
    probe = f"+callbacks.probe._target_={__name__}.Synchronisations"
    flags = *RECIPES_TO_LEARN[name].split(), *SMALL, *GPU, "trainer.max_steps=3"
    cli.train(*flags, "data.batch_size=2", "test=false", probe)
    assert len(Synchronisations.found) == 1, Synchronisations.found


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_sparse_ngram_weights_train_on_two_gpus(cli):
    flags = "model=ngram", "model.sparse=true", "optimizer=sgd", "optimizer.lr=0.5", "seed=0"
    run = cli.train(*flags, *GPU, "trainer.devices=2", "trainer.strategy=ddp_spawn")
    assert metrics(run)["test/acc"] > 0.8


@needs_cuda
def test_cuda_keeps_small_gradients_under_bf16():
    layer, inputs = torch.nn.LSTM(64, 64, 2).cuda(), torch.randn(9, 4, 64).cuda()

    def gradient(mixed):
        with torch.autocast("cuda", torch.bfloat16, enabled=mixed):
            outputs, _ = recurrent(layer, inputs)
        return torch.autograd.grad(outputs.float().sum() * 1e-10, layer.weight_ih_l0)[0]

    half, full = gradient(True), gradient(False)
    assert (half - full).norm() < 0.03 * full.norm()


def test_the_parallel_launcher_runs_two_jobs_at_a_time(cli):
    sweep = "-m", "experiment=toy_bow", *GPU, "seed=1,2,3", "hydra.sweep.dir=sweep"
    sweep += "hydra/launcher=parallel", "hydra.launcher.jobs=2"
    command = sys.executable, "-c", "from seqlab.cli.main import train; train()", *sweep
    subprocess.run(command, cwd=cli.folder, check=True)
    scores = [metrics(cli.folder / "sweep" / job)["test/acc"] for job in "012"]
    assert min(scores) > 0.9


@needs_cuda
def test_cuda_attends_with_shared_keys_without_storing_all_scores():
    query, key = torch.randn(1, 16, 4096, 64).cuda(), torch.randn(1, 4, 4096, 64).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    fused_attention(query.requires_grad_(), key, key, is_causal=True, enable_gqa=True)
    assert torch.cuda.max_memory_allocated() - before < 16 * 4096**2  # a quarter of the scores


@needs_cuda
def test_cuda_is_the_default_of_scoring_and_running_out_of_it_is_one_line(
    cli, bow_run, monkeypatch
):
    run = cli.evaluate(f"ckpt_path={best(bow_run)}")
    assert status(run)["settings"]["trainer.accelerator"] == "gpu"
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda *_: torch.empty(2**40, device="cuda"))
    assert "memory has run out" in cli.error("train", "model=bow", *SMALL, *GPU)
