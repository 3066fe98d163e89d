"""What lets a large model fit: a base in bfloat16, checkpointing, the window and sharding."""

import logging

import pytest
import torch
from lightning import Callback
from torch.testing import assert_close

import seqlab
from seqlab.models.hf import Adapter
from seqlab.nn.mixed import fused_attention, without_cudnn_attention
from seqlab.runs.devices import with_accelerator
from seqlab.runs.job import Job
from tests.conftest import SMALL
from tests.helpers import (
    DDP,
    ONE_STEP,
    assert_same_run,
    best,
    edit_json,
    gradients,
    last,
    metrics,
    stored,
)
from tests.processes import launch
from tests.tiny_chat import transformers, write_chat_model

DROPOUT = "+model.config_overrides.attention_dropout=0.3"
HALF = "trainer.precision=bf16-mixed"


class Probe(Callback):
    """Notes the weights' types, and how many numbers are kept for the backward pass."""

    types, kept = {}, []

    def setup(self, trainer, task, stage):
        Probe.types = {name: x.dtype for name, x in task.model.named_parameters()}
        self.weights = {x.untyped_storage().data_ptr() for x in task.parameters()}

    def on_train_batch_start(self, *args):
        Probe.kept = []
        self.hooks = torch.autograd.graph.saved_tensors_hooks(self.note, lambda x: x)
        self.hooks.__enter__()

    def note(self, tensor):
        if tensor.untyped_storage().data_ptr() not in self.weights:
            Probe.kept.append(tensor.numel())
        return tensor

    def on_before_backward(self, *args):
        self.hooks.__exit__()


PROBE = f"+callbacks.probe._target_={__name__}.Probe"


@pytest.fixture
def llama(cli):
    """Stored in bfloat16, as today's models are."""
    folder = write_chat_model(cli.folder / "base")
    transformers.AutoModelForCausalLM.from_pretrained(folder).bfloat16().save_pretrained(folder)
    return "model=hf_causal", f"init_from={folder}", *SMALL, "search.max_new_tokens=3"


@pytest.mark.slow
def test_a_frozen_base_stays_in_bfloat16_and_trains_as_a_float32_copy_did(cli, llama, monkeypatch):
    flags = *llama, "adapter=lora", HALF, PROBE, "max_source_length=32"
    run = cli.train(*flags)
    in_training = Probe.types
    cli.evaluate(f"ckpt_path={best(run)}", HALF, PROBE)
    assert Probe.types == in_training
    for name, dtype in in_training.items():
        assert dtype == (torch.float32 if "lora_" in name or "norm" in name else torch.bfloat16)

    cli.train(*llama, HALF, PROBE, "trainer.max_steps=1")
    assert {*Probe.types.values()} == {torch.float32}  # these are all trained
    half = seqlab.load(run, precision="bf16-true").model
    assert {x.dtype for x in half.parameters()} == {torch.bfloat16}
    cli("export", f"ckpt_path={best(run)}", "output=merged", "dtype=float32")
    exported = transformers.AutoModelForCausalLM.from_pretrained(
        cli.folder / "merged", dtype="auto"
    )
    assert {x.dtype for x in exported.parameters()} == {torch.float32}

    monkeypatch.setattr(Adapter, "hold_in_bfloat16", lambda self, weights: None)
    assert metrics(cli.train(*flags)) == pytest.approx(metrics(run), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        f"LLAMA {DROPOUT}",
        f"LLAMA {DROPOUT} adapter=lora adapter.dropout=0.2 {HALF}",
        f"LLAMA {DROPOUT} adapter=lora task=preference",
        f"LLAMA {DROPOUT} task=reward task.reward=tests.tasks.test_reward.by_length",
        "LLAMA task=multiple_choice",
        "model=hf_classifier",
        "model=hf_seq2seq",
        "model=gpt model.dropout=0.2",
        "model=bert_classifier",
        "model=modern",
        "model=t5",
        "model=transformer",
        "model=lstm_tagger",
    ],
)
def test_checkpointing_gives_the_same_gradients_and_keeps_less(cli, llama, recipe):
    flags = [*llama, *recipe.split()[1:]] if "LLAMA" in recipe else [*SMALL, *recipe.split()]
    flags += *ONE_STEP, PROBE, "test=false", "trainer.limit_val_batches=0"
    plain, kept = gradients(cli.train(*flags)), sum(Probe.kept)
    assert_close(
        gradients(cli.train(*flags, "gradient_checkpointing=true")), plain, rtol=0, atol=1e-6
    )
    assert sum(Probe.kept) < 0.8 * kept and any(x.any() for x in plain.values())


@pytest.mark.slow
def test_dpo_keeps_the_checkpointing_that_a_models_config_asks_for(cli, llama):
    flags = *llama, "task=preference", *ONE_STEP, PROBE, "test=false"
    plain, kept = gradients(cli.train(*flags)), sum(Probe.kept)
    run = cli.train(*flags, "+model.config_overrides.gradient_checkpointing=true")
    assert_close(gradients(run), plain, rtol=0, atol=1e-6)
    assert sum(Probe.kept) < 0.8 * kept


def test_checkpointing_is_refused_where_it_would_do_nothing(cli):
    assert "no effect" in cli.error("train", "model=bow", *SMALL, "gradient_checkpointing=true")


@pytest.mark.slow
def test_a_long_model_gets_a_window_that_fits_and_keeps_it_at_a_resume(cli, llama):
    def window(run):
        return stored(run, "last")["seqlab"]["config"]["max_source_length"]

    edit_json(cli.folder / "base/config.json", max_position_embeddings=131_072)
    flags = *llama, "schedule=constant", "data.train_size=8"
    run = cli.train(*flags)
    assert window(run) == 2048 and "takes up to 131072" in (run / "train.log").read_text()
    resumed = cli.train(*flags, f"ckpt_path={last(run)}", "trainer.max_epochs=2")
    assert_same_run(resumed, cli.train(*flags, "trainer.max_epochs=2"))
    assert window(cli.train(*flags, "max_source_length=9000")) == 9000
    assert seqlab.load(cli.folder / "base").preprocessor.max_source_length == 8192


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", f"adapter=lora gradient_checkpointing=true {HALF}"])
def test_a_sharded_hub_model_trains_as_it_does_under_ddp(cli, llama, more):
    flags = *llama, *more.split(), "optimizer=sgd", "optimizer.lr=0.01", "max_source_length=32"
    flags += "data.batch_size=4", "trainer.max_steps=3"
    sharded = "trainer=fsdp", "trainer.accelerator=cpu", "trainer.devices=2"
    assert launch(cli.folder, *flags, *DDP, "hydra.run.dir=ddp", ranks=2) == [0, 0]
    assert launch(cli.folder, *sharded, *flags, "hydra.run.dir=fsdp", ranks=2) == [0, 0]
    weights = (stored(cli.folder / name, "last")["state_dict"] for name in ("fsdp", "ddp"))
    assert_close(*weights, rtol=0, atol=1e-5)


class Greedy(Callback):
    def on_train_batch_start(self, trainer, *args):
        if trainer.global_step == 3:
            torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.slow
def test_running_out_of_memory_gives_one_line_and_the_run_can_go_on(cli):
    flags = "model=gpt", *SMALL, "data.batch_size=1", "max_source_length=32", "save_every_n_steps=2"
    greedy = f"+callbacks.greedy._target_={__name__}.Greedy"
    assert "data.batch_size" in cli.error("train", *flags, greedy, "hydra.run.dir=cut")
    assert stored(cli.folder / "cut", "last")["global_step"] == 2
    more = "gradient_checkpointing=true", "~callbacks.greedy", "trust_checkpoint=true"
    resumed = cli.train(f"ckpt_path={last(cli.folder / 'cut')}", *more)
    assert metrics(resumed) == pytest.approx(metrics(cli.train(*flags)), rel=1e-5)


def test_off_the_cpu_float32_attention_repeats_shared_keys_and_avoids_cudnn(monkeypatch):
    calls = []
    query, key = torch.empty(1, 4, 3, 8, device="meta"), torch.empty(1, 2, 3, 8, device="meta")

    def attention(query, key, *args, enable_gqa):
        calls.append((key.size(1), enable_gqa))

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    for dtype in torch.float32, torch.bfloat16:
        fused_attention(query.to(dtype), key.to(dtype), key.to(dtype), enable_gqa=True)
    assert calls == [(4, False), (2, True)]
    with without_cudnn_attention(query):
        assert torch.backends.cuda.flash_sdp_enabled()
        assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_scoring_takes_a_gpu_unless_the_command_names_a_device(monkeypatch, caplog):
    def chosen(accelerator, *overrides):
        config = with_accelerator(
            {"trainer": {"accelerator": accelerator}}, Job(overrides=overrides)
        )
        return config["trainer"]["accelerator"]

    caplog.set_level(logging.INFO, "seqlab")
    for has_gpu, wanted in (False, "cpu"), (True, "gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda found=has_gpu: found)
        assert chosen("auto") == wanted and chosen("cpu", "trainer=cpu") == "cpu"
    assert "Scoring on the GPU" in caplog.text
