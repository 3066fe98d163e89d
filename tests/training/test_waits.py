"""What spares a training step its waits for a GPU. test_stand_in_device.py counts them."""

import pytest
import torch

from seqlab.nn.host import on_host, real_rows, to_device
from seqlab.tasks.base import Task
from tests.helpers import ONE_STEP, assert_same_gradients, gradients
from tests.operators import counting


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
