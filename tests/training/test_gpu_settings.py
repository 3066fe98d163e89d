"""What the settings for a GPU do, as far as a CPU can show it."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

import seqlab
from seqlab.task_runs import sources
from seqlab.training import callbacks
from seqlab.training.module import densify_for_nccl
from tests.helpers import ONE_STEP, assert_same_run, best, last, stored

SETTINGS = "tf32", "pin_memory", "persistent_workers"


@pytest.mark.parametrize("trainer", ["gpu", "ddp", "fsdp", "cpu"])
def test_the_trainers_for_gpus_turn_them_on(trainer):
    config = seqlab.compose(f"trainer={trainer}")
    assert [bool(config[key]) for key in SETTINGS] == [trainer != "cpu"] * 3


USERS_FLAGS = {
    "none": lambda: None,
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "new products": lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
    "new convolutions": lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.mark.parametrize("wanted", [True, False])
@pytest.mark.parametrize("name", USERS_FLAGS)
def test_tf32_holds_for_a_run_and_the_users_flags_are_then_put_back(name, wanted, request):
    def flags():
        return [x.fp32_precision for x in callbacks._backends()]

    request.addfinalizer(partial(callbacks._set_flags, "highest", flags()))
    trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("cuda")))
    USERS_FLAGS[name]()
    before, callback = flags(), callbacks.Tf32(wanted)
    callback.setup(trainer, None, "fit")
    assert torch.get_float32_matmul_precision() == ("high" if wanted else "highest")
    assert torch.backends.cuda.matmul.allow_tf32 == torch.backends.cudnn.allow_tf32 == wanted
    callback.teardown()
    assert flags() == before
    assert name not in ("high", "medium") or torch.get_float32_matmul_precision() == name


@pytest.mark.slow
def test_persistent_workers_train_as_others_do_and_resume_exactly(cli):
    flags = "model=bow", "data.num_workers=2", "schedule=constant", "pin_memory=true"
    whole = cli.train_briefly(*flags, "trainer.max_epochs=3")
    half = cli.train_briefly(*flags, "persistent_workers=true", "trainer.max_epochs=2")
    assert_same_run(cli.train(f"ckpt_path={last(half)}", "trainer.max_epochs=3"), whole)


@pytest.mark.parametrize(("backend", "stays"), [("nccl", False), ("gloo", True)])
def test_sparse_gradients_stay_only_where_ranks_can_exchange_them(monkeypatch, backend, stays):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_backend", lambda: backend)
    table = torch.nn.Embedding(4, 2, sparse=True)
    densify_for_nccl(table)
    table(torch.tensor([1])).sum().backward()
    assert table.weight.grad.is_sparse == stays


@pytest.mark.slow
def test_dense_gradients_take_the_same_step(cli):
    flags = "model=ngram", *ONE_STEP, "optimizer.momentum=0", "model.buckets=512"
    runs = (cli.train_briefly(*flags, f"model.sparse={x}") for x in (True, False))
    torch.testing.assert_close(*(stored(run)["state_dict"] for run in runs))


@pytest.mark.slow
def test_the_automatic_device_is_the_accelerator_unless_int8_needs_the_cpu(
    cli, bow_run, monkeypatch
):
    if not torch.accelerator.is_available():
        answers = (
            cli.predict(["rain"], f"ckpt_path={best(bow_run)}", f"device={x}")
            for x in ("auto", "cpu")
        )
        assert next(answers) == next(answers)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    assert [sources._device("auto", x).type for x in ("32-true", "int8")] == ["meta", "cpu"]
