"""Each of Lightning's own callbacks works, or is refused in one message."""

import pytest
from lightning.pytorch import callbacks

from seqlab.training.callbacks import NEVER, NOT_WITH_OUR_CHECKPOINTS
from tests.conftest import SMALL
from tests.helpers import best, last, metrics

pytestmark = pytest.mark.slow

SETTINGS = {
    "EarlyStopping": "monitor:val/loss",
    "GradientAccumulationScheduler": "scheduling:{1:2}",
    "ModelPruning": "pruning_fn:l1_unstructured",
    "OnExceptionCheckpoint": "dirpath:failed",
    "StochasticWeightAveraging": "swa_lrs:0.01",
    "ThroughputMonitor": f"batch_size_fn:{{_target_:{__name__}.size_of,_partial_:true}}",
}
BASES = "Callback", "Checkpoint", "ProgressBar"
RECIPE = *SMALL, "model=bow", "trainer.max_epochs=2"


def size_of(batch):
    return batch.num_examples


def added(name):
    entries = filter(None, [f"_target_:lightning.pytorch.callbacks.{name}", SETTINGS.get(name)])
    return f"+callbacks.added={{{','.join(entries)}}}"


@pytest.mark.parametrize("name", [x for x in callbacks.__all__ if x not in BASES])
def test_a_bow_learns_and_is_scored_as_saved_or_the_callback_is_refused(cli, name):
    if issubclass(getattr(callbacks, name), (*NEVER, *NOT_WITH_OUR_CHECKPOINTS)):
        assert f"{name} cannot be used here: " in cli.error("train", *RECIPE, added(name))
        return
    run = cli.train(*RECIPE, added(name), "test_before=true")
    scored = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert scored["test/loss"] == metrics(run)["test/loss"] < metrics(run)["before/loss"]


def test_a_bow_cannot_resume_with_spike_detection(cli):
    more = f"ckpt_path={last(cli.train(*RECIPE, added('SpikeDetection')))}", "trust_checkpoint=true"
    assert "cannot load its state" in cli.error("train", *more)
    assert metrics(cli.train(*more, "callbacks.added=null"))
