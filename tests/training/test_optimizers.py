"""Parameter groups, freezing, layer-wise decay and Muon."""

import copy
from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

from seqlab.errors import InputError
from seqlab.settings.instantiate import instantiate
from seqlab.training.muon import MuonWithAdamW
from seqlab.training.parameter_groups import freeze, parameter_names
from tests.conftest import SMALL
from tests.helpers import last, logged


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.norm = nn.Embedding(5, 4), nn.LayerNorm(4)
        self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.head = nn.Linear(4, 5)

    def forward(self):
        x = self.norm(self.tokens.weight)
        for block in self.blocks:
            x = block(x).tanh()
        return self.head(x).square().mean()


@pytest.fixture
def task():
    return nn.ModuleDict({"model": Net()})


def built(task, inner=optim.SGD, lr=1.0, **settings):
    trained = [x for x in task.parameters() if x.requires_grad]
    node = {"_target_": "seqlab.training.decay.with_decay", "_partial_": True} | settings
    return instantiate(node, "optimizer")(trained, inner, lr, task=task)


def by_name(task, optimizer, key):
    found = {x: group[key] for group in optimizer.param_groups for x in group["params"]}
    return {name: found.get(x) for name, x in parameter_names(task).items() if "bias" not in name}


def shrinkage(task, optimizer):
    """Of each weight in a step whose gradients are zero."""
    before = copy.deepcopy(parameter_names(task))
    for parameter in task.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    return {
        n: (x.norm() / before[n].norm()).item()
        for n, x in parameter_names(task).items()
        if x.ndim == 2
    }


@pytest.mark.parametrize(
    "inner", [optim.AdamW, MuonWithAdamW, optim.Adam, partial(optim.AdamW, eps=1e-6)]
)
@pytest.mark.parametrize("decay", [0.0, 0.25])
def test_the_only_decay_is_the_one_that_was_set(task, inner, decay):
    found = shrinkage(task, built(task, inner, weight_decay=decay))
    assert found == pytest.approx(dict.fromkeys(found, 1 - decay))


def test_muon_alone_does_not_decay_either_and_an_inner_decay_that_was_set_stays():
    layer = nn.Linear(2, 2, bias=False)
    assert shrinkage(layer, built(layer, optim.Muon)) == {"weight": 1}
    inner = partial(optim.AdamW, weight_decay=0.5)
    assert shrinkage(layer, built(layer, inner)) == {"weight": pytest.approx(0.5)}


def test_each_group_has_its_rate_and_decay_and_the_first_match_wins(task):
    groups = {
        "first": {"match": "blocks.0", "lr": 0.5},
        "off": None,
        "body": {"match": ["blocks.*.weight", "tok*"], "lr": 0.1, "weight_decay": 0},
    }
    optimizer = built(task, optim.AdamW, weight_decay=0.5, groups=groups)
    assert [group["name"] for group in optimizer.param_groups] == ["default", "first", "body"]
    expected = {"tokens": 1, "blocks.0": 0.75, "blocks.1": 1, "head": 0.5}
    assert shrinkage(task, optimizer) == pytest.approx(
        {f"{n}.weight": x for n, x in expected.items()}
    )


def test_layer_decay_multiplies_each_groups_rate(task):
    freeze(task, "norm")
    optimizer = built(task, layer_decay=0.5, groups={"last": {"match": "blocks.1", "lr": 10}})
    assert list(by_name(task, optimizer, "lr").values()) == [0.125, None, 0.25, 5, 1]


def test_a_tied_weight_answers_to_both_names(task):
    task.model.head.weight = task.model.tokens.weight
    freeze(task, ["head.weight"])
    assert not task.model.tokens.weight.requires_grad


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"groups": {"a": {"match": ["head", "block"]}}},
            "'block' in optimizer.groups.a.match .*blocks.0",
        ),
        ({"groups": {"a": {"match": "*"}, "b": {"match": "head"}}}, "earlier group"),
        ({"groups": {"a": {"lr": 1}}}, "needs a pattern"),
        ({"groups": {"a": {"match": "head", "learning_rate": 1}}}, "learning_rate is no setting"),
        ({"groups": {"a": {"match": "head", "lr": "low"}}}, "wrong kind of value"),
        ({"groups": {"a": {"match": "head", "lr": -1}}}, "lr=-1 is out of range"),
        ({"groups": {"a": {"match": "*.bias", "weight_decay": 0.1}}}, "exempt=null"),
        ({"layer_decay": 0}, "greater than 0"),
    ],
)
def test_a_bad_parameter_group_is_refused_with_its_cause(task, settings, cause):
    with pytest.raises(InputError, match=cause):
        built(task, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("freeze=[embeddings]", "matches no parameter"),
        ("freeze=*", "leaves no parameter"),
        ("optimizer.layer_decay=0.9", "nn.ModuleList"),
    ],
)
def test_bad_settings_for_a_bow(cli, override, cause):
    assert cause in cli.error("train", "model=bow", *SMALL, override)


@pytest.mark.parametrize("has_bf16", [True, False])
def test_muon_equals_torchs_two_optimizers(task, monkeypatch, has_bf16):
    monkeypatch.setattr("seqlab.training.muon.HAS_BF16", has_bf16)
    twin = copy.deepcopy(task.model)
    hidden = [block.weight for block in twin.blocks]
    matrices = [twin.tokens.weight, twin.head.weight]
    vectors = {"params": [x for x in twin.parameters() if x.ndim == 1], "weight_decay": 0}
    theirs = [
        optim.Muon(hidden, 0.05, 0.1, adjust_lr_fn="match_rms_adamw"),
        optim.AdamW([{"params": matrices}, vectors], 0.05, weight_decay=0.1),
    ]
    for model, optimizers in (
        (task.model, [built(task, MuonWithAdamW, 0.05, weight_decay=0.1)]),
        (twin, theirs),
    ):
        for _ in range(3):
            model.zero_grad()
            model().backward()
            for optimizer in optimizers:
                optimizer.step()
    rounding = {} if has_bf16 else {"atol": 0.005, "rtol": 0}  # theirs is always in bfloat16
    assert_close(task.model.state_dict(), twin.state_dict(), **rounding)
    assert torch.equal(task.model.blocks[0].weight, twin.blocks[0].weight) == has_bf16


def test_a_group_can_choose_between_muon_and_adamw(task):
    groups = {
        "a": {"match": "head", "use_muon": True},
        "b": {"match": "blocks.0", "use_muon": False},
    }
    found = by_name(task, built(task, MuonWithAdamW, groups=groups), "name")
    assert list(found.values()) == [
        "default/adamw",
        "default/adamw",
        "b/adamw",
        "default/muon",
        "a/muon",
    ]


@pytest.mark.slow
def test_a_bow_groups_rate_can_change_at_a_resume_and_its_pattern_cannot(cli):
    flags = "model=bow", "schedule=constant", "trainer.log_every_n_steps=1"
    run = cli.train_briefly(*flags, "optimizer.groups={table:{match:embedding,lr:0.1}}")
    more = f"ckpt_path={last(run)}", "trainer.max_epochs=2"
    resumed = cli.train(*more, "optimizer.groups.table.lr=0.2")
    assert logged(resumed, "train/lr/table") == pytest.approx([0.1, 0.1, 0.2, 0.2])
    for change in "optimizer.groups.table.match=layers", "freeze=[layers]":
        assert "cannot change that" in cli.error("train", *more, change)
