"""Count the waits for a device that is not the CPU, without a GPU: see stand_in_device.py."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from lightning import Callback

from tests import stand_in_device as device
from tests.conftest import SMALL, Commands
from tests.families import skip_if_left_out
from tests.speed import speed_up

pytestmark = pytest.mark.slow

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
    "experiment=toy_regression": (1, 2),
    "experiment=toy_multilabel": (1, 2),
}


def start():
    device.install()
    speed_up()


@pytest.fixture(scope="module")
def process():
    if not hasattr(torch._C, "_acc"):
        pytest.skip("needs PyTorch's Python backends")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start) as pool:
        yield pool


@pytest.fixture
def on_device(process, tmp_path):
    """Calls `function(cli, *arguments)` in the process that has the device."""

    def call(function, *arguments):
        skip_if_left_out(arguments)
        return process.submit(function, Commands(tmp_path), *arguments).result()

    return call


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
