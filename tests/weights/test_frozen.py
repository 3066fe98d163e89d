"""A weight that is frozen and was never loaded would stay random."""

import pytest
import torch
from torch import nn

from seqlab.models.bow import BagOfWords
from tests.conftest import SMALL
from tests.helpers import best, metrics

pytestmark = pytest.mark.slow


class WithRandomTable(BagOfWords):
    def __init__(self, **options):
        super().__init__(**options)
        self.table = nn.Linear(2, 2).requires_grad_(False)


class WithComputedTable(BagOfWords):
    def __init__(self, **options):
        super().__init__(**options)
        self.table = nn.Parameter(torch.arange(4.0), requires_grad=False)


def test_a_bow_with_a_frozen_layer_that_is_random_does_not_start(cli, bow_run):
    flags = *SMALL, "model=bow", f"model._target_={__name__}.WithRandomTable"
    assert "never loaded" in cli.error("train", *flags)
    assert "random: table." in cli.error("train", *flags, f"init_from={best(bow_run)}")


def test_a_bow_may_compute_its_own_frozen_weights(cli):
    run = cli.train_briefly("model=bow", f"model._target_={__name__}.WithComputedTable")
    assert metrics(run)["test/loss"] > 0


LORA = """
import peft
from seqlab.models.hf_causal import HfCausal

class WithLora(HfCausal):
    def __init__(self, **options):
        super().__init__(**options)
        peft.inject_adapter_in_model(peft.LoraConfig(target_modules=["c_attn"]), self.inner)
"""


def test_peft_within_a_hf_causal_model_does_not_train_on_a_random_base(cli, hub_model):
    pytest.importorskip("peft")
    (cli.folder / "my").mkdir()
    (cli.folder / "my" / "with_lora.py").write_text(LORA)
    flags = "model=hf_causal", "model._target_=with_lora.WithLora", "trainer.max_steps=1"
    flags += f"init_from={hub_model('distilbert/distilgpt2')}", "max_source_length=16"
    message = cli.error("train", "--config-dir", "my", *SMALL, *flags)
    assert "never loaded" in message and "base_layer" in message
