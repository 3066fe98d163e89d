"""How often whole steps of seqlab-train would wait for a GPU, with Lightning's part in them."""

from contextlib import ExitStack

import pytest
import torch
from lightning import Callback

from seqlab.nn.host import on_host, real_rows, to_device
from seqlab.tasks.base import Task
from seqlab.training.accumulation import AccumulationStep
from tests.helpers import ONE_STEP, assert_same_gradients, gradients, slow_but_the_first
from tests.operators import counting

RECIPES = {
    "t5": "model=t5 task.decode_validation=false",
    "bert": "experiment=toy_bert",
    "bert classifier": "model=bert_classifier",
    "bert tagger": "model=bert_tagger",
    "lstm tagger": "model=lstm_tagger",
    "gpt": "experiment=toy_gpt",
    "lstm": "model=lstm task.decode_validation=false",
    "lstm pointer": "model=lstm task.decode_validation=false model.copy=true model.coverage=true",
    "transformer": "model=transformer task.decode_validation=false",
    "modern": "model=modern task.bag_weight=1",
    "modern classifier": "model=modern_classifier",
    "chat": "experiment=toy_chat adapter=lora",
    "preference": "experiment=toy_preference",
    "multiple choice": "experiment=toy_multiple_choice",
}
# A validation batch waits for what is worked out on the host, such as its answers.
VALIDATION = {
    "bert classifier": 3,
    "bert tagger": 1,
    "lstm tagger": 1,
    "gpt": 1,
    "modern classifier": 3,
    "chat": 1,
    "preference": 2,
    "multiple choice": 2,
}


class Waits(Callback):
    """From the start of the second batch to the start of the third, in each loop."""

    found = None

    def on_fit_start(self, trainer, task):
        Waits.found, self.stack = {}, ExitStack()

    def on_train_batch_start(self, trainer, task, batch, index):
        name = "training" if trainer.training else "validation"
        if index == 1 and trainer.state.fn == "fit":
            Waits.found[name] = self.stack.enter_context(counting()).waits
        elif index == 2:
            self.stack.close()

    on_validation_batch_start = on_train_batch_start


def waits_of(cli, monkeypatch, recipe):
    def enter(*args, enter=AccumulationStep.enter):
        """This reads a batch that has yet to move to the device."""
        waits = Waits.found.get("training", [])
        before = len(waits)
        enter(*args)
        del waits[before:]

    monkeypatch.setattr(AccumulationStep, "enter", enter)
    flags = "padded=true", "trainer.gradient_clip_val=0.5", "trainer.max_steps=4", "test=false"
    flags += (
        "data.batch_size=2",
        "data.num_workers=1",
        "+trainer.inference_mode=false",
        "search.max_length=3",
    )
    cli.train_briefly(*recipe.split(), *flags, f"+callbacks.w._target_={__name__}.Waits")
    return Waits.found["training"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "count"),
    [("model=bow", 1), ("model=ngram", 2), ("model=bow callbacks=averaging", 4)],
)
def test_the_further_waits_are_those_that_the_manual_lists(cli, monkeypatch, recipe, count):
    assert len(waits_of(cli, monkeypatch, recipe)) == count


@pytest.mark.parametrize("name", slow_but_the_first(RECIPES))
def test_a_training_step_waits_once(cli, monkeypatch, name):
    waits_of(cli, monkeypatch, RECIPES[name])
    # torch reads a packed batch's sizes, which stay on the host.
    on_host = 2 * ("model=lstm " in RECIPES[name])
    assert Waits.found["training"][on_host:] == ["tolist"]
    assert len(Waits.found["validation"]) - on_host <= VALIDATION.get(name, 0), Waits.found


def test_the_count_sees_each_kind_of_wait():
    x = torch.arange(3)
    with counting() as seen:
        x[0].item(), x.tolist(), x.nonzero(), x[x > 0], bool(x.any()), x.cpu(), x.bincount()
    assert len(seen.waits) == 7


def test_a_mask_that_was_changed_in_place_is_read_again():
    mask = to_device(torch.tensor([[True, True, False]]), torch.device("cpu"))
    mask[0, 0] = False
    assert on_host(mask).tolist() == [[False, True, False]]
    assert real_rows(torch.tensor([[4, 5, 6]]), mask).tolist() == [5]


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        "model=t5 model.dropout=0 search.max_length=3",
        "experiment=toy_bert model.dropout=0 model.attention_dropout=0",
        "model=bert_classifier model.dropout=0 model.attention_dropout=0 model.positions=relative",
        "model=bert_tagger model.dropout=0 model.attention_dropout=0",
    ],
)
def test_the_padded_path_trains_the_same(cli, recipe):
    one, other = (
        cli.train_briefly(*recipe.split(), *ONE_STEP, f"padded={x}") for x in (True, False)
    )
    assert_same_gradients(one, other)


@pytest.mark.slow
@pytest.mark.parametrize("changed", [False, True])
def test_the_norm_is_taken_once_unless_a_hook_may_change_the_gradients(cli, monkeypatch, changed):
    def enlarge(task, optimizer):
        for parameter in task.parameters():
            parameter.grad.data.mul_(10)

    def noted(tensors, *args, norm=torch.nn.utils.get_total_norm, **kwargs):
        calls.append(1)
        return norm(tensors, *args, **kwargs)

    calls = []
    monkeypatch.setattr(torch.nn.utils, "get_total_norm", noted)
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_get_total_norm", noted)
    if changed:
        monkeypatch.setattr(Task, "on_before_optimizer_step", enlarge, raising=False)
    run = cli.train_briefly(*ONE_STEP, "trainer.gradient_clip_val=0.001", "test=false")
    norm = torch.cat([x.flatten() for x in gradients(run).values()]).norm()
    assert (len(calls), float(norm)) == (1 + changed, pytest.approx(0.001, rel=1e-3))
