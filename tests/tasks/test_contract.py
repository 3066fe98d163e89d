"""Tasks as a user would write them, and the mistakes that one might make."""

import json
import re
from typing import Protocol

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import seqlab
from scripts.size import engine_names, families
from seqlab import contracts
from seqlab.contracts import Logged, Loss, ShowsAttention, implements
from seqlab.data.fields import Field, Label, Number, Numbers, Text
from seqlab.errors import InputError
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.task_runs import writers
from seqlab.tasks.base import Task
from seqlab.tasks.classification import Classification
from seqlab.tasks.pretraining import Pretraining
from seqlab.training.terms import check_gradients_flow, reduced
from tests.conftest import ROOT, SMALL
from tests.helpers import (
    DDP,
    ONE_STEP,
    assert_same_gradients,
    best,
    metrics,
    records,
    stored,
)
from tests.processes import launch

TRUST = "trust_checkpoint=true"


class Standardised(Field):
    def parse(self, cell):
        return int(cell)

    def learn(self, values):
        return {"largest": max(values)}

    def encode(self, value, learned):
        return value / learned["largest"]


class BowWithColumns(Classification):
    """Every kind of column, a term for each kind of unit, and a weight outside the model."""

    fields = Classification.fields | {
        "age": Standardised(role="input"),
        "genre": Label(role="input"),
        "teacher": Numbers(role="training"),
        "reason": Text(role="training"),
    }

    def __init__(self, **options):
        super().__init__(**options)
        self.by_genre = nn.Parameter(torch.zeros(len(self.learned["genre"]), 2))

    def logits(self, batch):
        return super().logits(batch) + batch.age[:, None] * self.by_genre[batch.genre]

    def units(self, batch):
        return super().units(batch) | {"reason_token": len(batch.reason.ids)}

    def losses(self, batch):
        distilled = cross_entropy(self.logits(batch), batch.teacher, reduction="none")
        sizes = self.model.embedding.weight[batch.reason.ids].square().sum(-1)
        own = {"distilled": Loss(distilled, weight=0.5), "size": Loss(sizes, per="reason_token")}
        return super().losses(batch) | own


def bow_with_columns(cli):
    rows = [
        {
            "text": ["good", "bad film"][i % 2],
            "label": i % 2,
            "age": 10 + i,
            "genre": "abc"[i % 3],
            "teacher": [0.25, 0.75],
            "reason": "because " * (1 + i * i % 7),
        }
        for i in range(13)
    ]
    (cli.folder / "a.jsonl").write_text("".join(json.dumps(x) + "\n" for x in rows))
    (cli.folder / "b.csv").write_text("text,label,age,genre\ngood,0,44,c\ngood,0,11,a\n")
    files = "data=files", "data.train=a.jsonl", "data.validation=b.csv"
    return "model=bow", f"task._target_={__name__}.BowWithColumns", *files, *ONE_STEP


def test_bow_columns_are_trained_kept_and_predicted_from(cli):
    run = cli.train(*bow_with_columns(cli), "optimizer.lr=1")
    entry = stored(run)["seqlab"]
    assert entry["learned"] == {"age": {"largest": 22}, "genre": ["a", "b", "c"], "teacher": 2}
    assert '"because"' in entry["tokenizer"] and '"c"' not in entry["tokenizer"]
    assert stored(run)["state_dict"]["by_genre"].abs().min() > 0

    cli("predict", f"ckpt_path={best(run)}", TRUST, "input=b.csv", "output=out.jsonl")
    found, scored = records(cli.folder / "out.jsonl"), records(run / "val_predictions.jsonl")
    assert found[0]["probabilities"] != found[1]["probabilities"]
    assert [x["probabilities"] for x in found] == [
        pytest.approx(x["probabilities"]) for x in scored
    ]
    again = cli.evaluate(f"ckpt_path={best(run)}", TRUST, "split=validation")
    assert metrics(again) == metrics(run)
    with pytest.raises(InputError, match="Input 1 has the label 'z'"):
        seqlab.load(run, trust_checkpoint=True).predict([("good", 3, "z")])


def test_each_bow_term_is_a_mean_over_the_whole_step(cli):
    recipe = bow_with_columns(cli)
    pieces = "data.batch_size=3", "trainer.accumulate_grad_batches=5"
    assert_same_gradients(cli.train(*recipe, *pieces), cli.train(*recipe))


@pytest.mark.slow
def test_each_bow_term_is_a_mean_over_all_ranks(cli):
    recipe = (
        *bow_with_columns(cli),
        "task.metrics=[mcc,{auc:{_target_:torchmetrics.classification.BinaryAUROC}}]",
    )
    pieces = "data.batch_size=3", "trainer.accumulate_grad_batches=3", "hydra.run.dir=two"
    assert launch(cli.folder, *recipe, *DDP, *pieces, ranks=2) == [0, 0]
    one = cli.train(*recipe)
    assert_same_gradients(cli.folder / "two", one)
    assert metrics(cli.folder / "two") == pytest.approx(metrics(one))


ONE = torch.ones(3, requires_grad=True)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"a": Loss(ONE), "kl": ONE}, "wrap it in Loss"),
        ({"a": Logged(ONE)}, "no Loss to train"),
        ({"loss": Loss(ONE), "kl": Loss(ONE)}, "name of the sum"),
        ({"a": Loss(ONE, per="word")}, "counts only example"),
        ({"a": Loss(ONE[:, None] - ONE)}, r"shape \(3, 3\)"),
        ({"a": Loss(ONE), "kl": Loss(ONE.detach())}, "'kl' has no gradient"),
    ],
)
def test_a_term_that_would_be_lost_or_wrongly_weighted_is_refused(terms, cause):
    with pytest.raises(InputError, match=cause):
        check_gradients_flow(reduced(terms, {"example": 3}))


def test_a_task_on_its_own_scores_each_term_over_its_units():
    class Sums(Task):
        fields = {"text": Text(), "label": Number()}

        def losses(self, batch):
            ids = Loss(batch.text.ids.float(), per="text_token", weight=2)
            return {"ids": ids, "label": Logged(batch.label)}

    task = Sums(model=nn.Identity())
    for ids, label in ([1], "1"), ([3, 3, 3], "4"):
        task.evaluate(task.collate([{"source_ids": ids, "label_json": label}]), testing=True)
    assert task.scores() == {"loss": 5.0, "ids": 2.5, "label": 2.5}
    assert [task.direction_of(f"val/{x}") for x in ("loss", "ids", "label")] == ["min", "min", None]


class WeightedPretraining(Pretraining):
    fields = Pretraining.fields | {"weight": Number()}


def test_pretraining_refuses_a_column_that_it_could_not_deliver(cli):
    flags = "model=bert", f"task._target_={__name__}.WeightedPretraining"
    assert "no weight of its own" in cli.error("train", *flags)


class LstmWithALayer(LSTMSeq2Seq):
    attention = property(lambda self: self.keys)


@pytest.mark.parametrize(
    ("attention", "is_hook"),
    [
        (nn.MultiheadAttention(2, 1), False),
        (lambda query, key, value: None, False),
        (True, False),
        (lambda source, previous: None, True),
    ],
)
def test_only_a_method_of_the_right_shape_is_a_hook(attention, is_hook):
    model = nn.Module()
    model.attention = attention
    assert implements(model, ShowsAttention) == is_hook


def test_an_lstm_with_a_layer_named_attention_finishes(cli):
    flags = f"model._target_={__name__}.LstmWithALayer", "search.max_length=3"
    assert metrics(cli.train_briefly("model=lstm", *flags))["test/loss"] > 0


def test_a_bow_picture_that_fails_loses_no_score(cli, monkeypatch, pictures):
    told = []
    monkeypatch.setattr(writers.log, "exception", told.append)
    monkeypatch.setattr(Classification, "pictures", lambda *_: 1 / 0)
    assert metrics(cli.train("model=bow", *SMALL))["test/loss"] > 0 and len(told) == 1


def test_the_engine_names_no_column_size_or_metric():
    names = "label|target|pair|next_sentence|separator_id|num_classes|end_id|acc|bleu|mse"
    named = re.compile(rf"""["'](task\.|val/)?({names})(_column|_field|_id)?["']|\.({names})\b""")
    engine = ["cli", "runs", "task_runs", "weights", "training", "settings", "outputs"]
    engine += ["readers", "reports"]
    paths = [path for name in engine for path in (ROOT / "src/seqlab" / name).rglob("*.py")]
    paths.remove(ROOT / "src/seqlab/settings/migration.py")  # which lists old settings by name
    paths += [
        ROOT / f"src/seqlab/data/{x}.py" for x in ("cache", "splits", "files", "module", "schema")
    ]
    assert not [(path.name, m[0]) for path in paths if (m := named.search(path.read_text()))]
    tasks = re.compile(r"tagg(ing|er)|multi.?label|language.?model|entity|_f1|bits_per_byte", re.I)
    assert not [(path.name, m[0]) for path in paths if (m := tasks.search(path.read_text()))]


@pytest.mark.parametrize("family", families())
def test_a_family_takes_at_most_twenty_names_from_the_engine_and_all_are_documented(family):
    names, page = engine_names(families()[family]), (ROOT / "docs/reference.md").read_text()
    rows = re.findall(r"^\| `(seqlab[\w.]*)` \| (.*?) \|", page, re.MULTILINE)
    listed = {module: "".join(x for at, x in rows if at == module) for module, _ in rows}
    hooks = {
        name for name, kind in vars(contracts).items() if Protocol in getattr(kind, "__bases__", ())
    }
    assert not [
        x for x, (at, _) in names.items() if f"`{x}`" not in listed.get(at, "") and x not in hooks
    ]
    assert sum(is_used for _, is_used in names.values()) <= 20
