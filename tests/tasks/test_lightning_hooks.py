"""A task may override Lightning's hooks as any LightningModule may."""

import pytest
import torch

from seqlab.tasks.classification import Classification
from tests.conftest import SMALL
from tests.helpers import metrics, stored

RECIPE = *SMALL, "model=bow"


def own(name):
    return f"task._target_={__name__}.{name}"


class WithoutSuper(Classification):
    def setup(self, stage):
        pass

    def configure_callbacks(self):
        return []

    def on_validation_epoch_end(self):
        pass

    def on_test_epoch_end(self):
        self.log("test/own", 1.0)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["own"] = 1


class SilentValidation(Classification):
    def validation_step(self, batch, batch_idx):
        self.evaluate(batch, testing=False)


class PartialState(Classification):
    def __init__(self, **options):
        super().__init__(**options)
        self.register_buffer("teacher", torch.ones(3))

    def state_dict(self, **options):
        return {x: y for x, y in super().state_dict(**options).items() if x != "teacher"}


class OwnOptimizer(Classification):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def test_hooks_that_do_not_call_super_lose_nothing(cli, trained):
    run = cli.train(*RECIPE, own("WithoutSuper"))
    assert metrics(run) == metrics(trained(*RECIPE)) | {"test/own": 1.0}
    assert {"own", "seqlab"} <= stored(run).keys()


@pytest.mark.parametrize("name", ["SilentValidation", "PartialState"])
def test_a_step_may_return_none_and_a_checkpoint_may_leave_out_weights(cli, trained, name):
    assert metrics(cli.train(*RECIPE, own(name))) == metrics(trained(*RECIPE))


def test_a_rate_that_an_own_optimizer_would_ignore_is_an_error(cli):
    message = cli.error("train", *RECIPE, own("OwnOptimizer"), "optimizer.lr=0.5")
    assert "optimizer.lr would have no effect" in message
    (state,) = stored(cli.train(*RECIPE, own("OwnOptimizer")))["optimizer_states"]
    assert state["param_groups"][0]["lr"] == 0.1
