"""The config flows one way: no step of a command changes the one that it was given."""

from copy import deepcopy

import pytest

from seqlab.runs import evaluate, train
from tests.conftest import ROOT, SMALL
from tests.helpers import best, last

pytestmark = pytest.mark.slow

PLAIN = "--config-dir", ROOT / "examples/lightning"


@pytest.fixture
def calls(monkeypatch):
    """The names of the steps that have run, each of which has left its config as it was."""
    names = []

    def watched(step):
        def run(config, builder):
            before = deepcopy(config)
            result = step(config, builder)
            assert config == before
            names.append(step.__name__)
            return result

        return run

    for module, name in (train, "settle"), (train, "run"), (evaluate, "run"):
        monkeypatch.setattr(module, name, watched(getattr(module, name)))
    return names


def test_training_resuming_and_scoring_a_task_leave_the_config_alone(cli, bow_run, calls):
    run = cli.train("model=bow", f"init_from={best(bow_run)}", *SMALL[1:])
    cli.train(f"ckpt_path={last(run)}", "trainer.max_epochs=2")
    cli.evaluate(f"ckpt_path={best(run)}")
    assert calls == ["settle", "run", "settle", "run", "run"]


def test_training_and_scoring_a_plain_module_leave_the_config_alone(cli, calls):
    run = cli.train(*PLAIN, "model=stripe_net", "data=stripes", "debug=default")
    cli.evaluate(*PLAIN, f"ckpt_path={best(run)}")
    assert calls == ["settle", "run", "run"]
