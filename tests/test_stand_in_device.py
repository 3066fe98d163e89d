"""Whole runs on a device that is not the CPU, without a GPU: see stand_in_device.py."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from lightning import Callback
from torch.utils._pytree import tree_leaves

import seqlab
from tests import stand_in_device as device
from tests.conftest import ROOT, SMALL, Commands
from tests.helpers import assert_same_run, best, last, metrics, records
from tests.left_out import skip_if_left_out
from tests.speed import speed_up

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(torch._C, "_acc"), reason="needs PyTorch's Python backends"),
]

TOYS = [f"experiment={x.stem}" for x in sorted(ROOT.glob("configs/experiment/toy_*.yaml"))]
TINY = [*SMALL, "data.train_size=16", "data.eval_size=6", "data.batch_size=2"]
TINY += ["search.max_new_tokens=3", "trainer.num_sanity_val_steps=0"]
# The waits of a training step, and of a validation batch that is not decoded.
WAITS = {
    "model=bow": (1, 2),
    "model=ngram model.sparse=false model.buckets=4096": (2, 3),
    "model=bow callbacks=averaging": (4, 2),
    "model=bert_classifier": (1, 2),
    "model=bert_tagger": (1, 1),
    "model=hf_classifier": (2, 3),
    "model=hf_causal": (1, 1),
    "model=lstm_tagger": (1, 1),
    "model=modern task.bag_weight=1": (1, 0),
    "model=modern_classifier": (1, 2),
    "model=t5 task.decode_validation=false": (1, 0),
    "model=lstm task.decode_validation=false": (1, 0),
    "model=lstm task.decode_validation=false model.copy=true model.coverage=true": (1, 0),
    "model=transformer task.decode_validation=false": (1, 0),
    "experiment=toy_bert": (1, 0),
    "experiment=toy_gpt": (1, 1),
    "experiment=toy_chat adapter=lora": (1, 1),
    "experiment=toy_preference": (1, 2),
    "experiment=toy_multiple_choice": (1, 2),
    "experiment=toy_question_answering": (2, 4),
    "experiment=toy_retrieval": (3, 5),
    "experiment=toy_regression": (1, 1),
    "experiment=toy_multilabel": (1, 2),
}


def start():
    device.install()
    speed_up()


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start) as pool:
        yield pool


@pytest.fixture
def on_device(process, tmp_path):
    """Calls `function(cli, *arguments)` in the process that has the device."""

    def call(function, *arguments):
        skip_if_left_out(arguments)
        return process.submit(function, Commands(tmp_path), *arguments).result()

    return call


def train_resume_and_predict(cli, recipe):
    flags = recipe, *TINY, *device.TRAINER, "schedule=constant", "trainer.max_steps=-1"
    flags += "trainer.limit_train_batches=2", "trainer.limit_val_batches=1", "test_before=false"
    half, whole = cli.train(*flags, "test=false"), cli.train(*flags, "trainer.max_epochs=2")
    resumed = cli.train(
        f"ckpt_path={last(half)}", "trainer.max_epochs=2", "test=true", "trust_checkpoint=true"
    )
    on_cpu = cli.evaluate(f"ckpt_path={best(whole)}", "trainer=cpu")

    models = [seqlab.load(whole, device=name, num_beams=2) for name in (device.NAME, "cpu")]
    assert not next(models[0].model.parameters()).is_cpu
    tested = (x["text"].split("\t") for x in records(whole / "predictions.jsonl"))
    rows = [dict(zip(models[0].fields, cells, strict=True)) for cells in tested]
    return whole, resumed, on_cpu, [[x["prediction"] for x in y.predict(rows)] for y in models]


@pytest.mark.parametrize("recipe", [*TOYS, "model=hf_causal"])
def test_a_toy_experiment_trains_resumes_and_predicts_on_another_device(on_device, recipe):
    whole, resumed, on_cpu, predictions = on_device(train_resume_and_predict, recipe)
    assert_same_run(resumed, whole)
    scores = {key: x for key, x in metrics(on_cpu).items() if key.startswith("test/")}
    assert scores and scores == pytest.approx({x: metrics(whole)[x] for x in scores}, abs=1e-4)
    ours, cpus = map(tree_leaves, predictions)
    assert ours and ours == pytest.approx(cpus, abs=1e-4)


class Waits(Callback):
    """Of the second batch of each loop. The batch is already on the device."""

    found = None

    def on_fit_start(self, trainer, task):
        Waits.found = []

    def on_train_batch_start(self, *args):
        device.waits.clear()

    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        if index == 1 and trainer.state.fn == "fit":
            Waits.found.append(device.waits[:])

    on_validation_batch_start, on_validation_batch_end = on_train_batch_start, on_train_batch_end


def count_waits(cli, recipe):
    flags = (
        "trainer.gradient_clip_val=0.5",
        "trainer.max_steps=2",
        "test=false",
        "test_before=false",
    )
    flags += ("trainer.limit_val_batches=2",)
    probe = f"+callbacks.waits._target_={__name__}.Waits"
    cli.train(*recipe.split(), *TINY, *device.TRAINER, *flags, probe)
    return Waits.found


@pytest.mark.parametrize("recipe", WAITS)
def test_a_step_waits_for_the_device_as_often_as_the_manual_says(on_device, recipe):
    found = on_device(count_waits, recipe)
    assert tuple(map(len, found)) == WAITS[recipe], found


def misuse(cli):
    x, before = torch.arange(3, device=device.NAME), len(device.waits)
    x[0].item(), x.tolist(), x.nonzero(), x[x > 0], bool(x.any()), x.cpu(), x.new_tensor([1])
    with pytest.raises(RuntimeError, match="two devices"):
        x + torch.arange(3)
    with pytest.raises(RuntimeError, match="two devices"):
        torch.arange(3)[x]
    return len(device.waits) - before


def test_the_device_sees_each_kind_of_wait_and_refuses_to_mix_with_the_cpu(on_device):
    assert on_device(misuse) == 7
