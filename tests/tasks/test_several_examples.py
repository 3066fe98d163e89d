"""A task whose `encode` makes several examples of a row, and whose `merge` joins their answers."""

import json
import signal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from seqlab.contracts import Loss
from seqlab.data.examples import RowEncoder, collate_examples, row_encoder
from seqlab.data.fields import Label, Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import Words
from seqlab.errors import InputError
from seqlab.tasks.base import Task
from tests.conftest import ROOT, SMALL
from tests.helpers import (
    DDP,
    ONE_STEP,
    assert_same_gradients,
    assert_same_run,
    best,
    last,
    metrics,
    records,
)
from tests.processes import Killer, launch

FOLDER = "--config-dir", ROOT / "examples/windows"
WINDOWS = *FOLDER, "experiment=long_texts"
PREPROCESSOR = Preprocessor(Words().fit([["a b c a b c"]]))


def encoded(encode, texts):
    encoder = RowEncoder(SimpleNamespace(encode=encode), {})
    columns = encoder({"text": texts}, PREPROCESSOR, {}, "Line {}".format)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_windows_cover_each_text_and_predicting_gives_the_scored_answers(cli):
    run = cli.train(*WINDOWS, "seed=0", "data.train_size=600", "data.eval_size=40")
    scored = records(run / "predictions.jsonl")
    assert metrics(run)["test/acc"] == pytest.approx(
        sum(x["prediction"] == x["reference"] for x in scored) / 40
    )
    assert metrics(run)["test/acc"] > 0.8
    # A window has 7 words and the end token, and the next one starts 5 words later.
    words = [len(x["text"].split()) for x in scored]
    assert [x["windows"] for x in scored] == [1 + max(-(-(n - 7) // 5), 0) for n in words]

    flags = *FOLDER, f"ckpt_path={best(run)}", "batch_size=3"
    answers = cli.predict([x["text"] for x in scored], *flags)
    assert [(x["prediction"], x["windows"]) for x in answers] == [
        (x["prediction"], x["windows"]) for x in scored
    ]


@pytest.mark.slow
def test_another_setting_of_encode_does_not_get_the_cached_examples(cli):
    runs = [cli.train(*WINDOWS, *SMALL, f"task.overlap={x}") for x in (0, 5)]
    few, many = (sum(x["windows"] for x in records(run / "predictions.jsonl")) for run in runs)
    assert few < many
    assert "cannot change" in cli.error(
        "train", *FOLDER, f"ckpt_path={last(runs[0])}", "task.overlap=1"
    )


@pytest.mark.slow
def test_windows_resume_exactly_and_two_processes_compute_what_one_does(cli):
    recipe = *WINDOWS, *SMALL, "data.batch_size=8", "save_every_n_steps=1"
    assert launch(cli.folder, *recipe, "hydra.run.dir=whole") == [0]
    killer = Killer("on_train_batch_end", 4)
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) == [-signal.SIGKILL]
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut") == [0]
    assert_same_run(cli.folder / "cut", cli.folder / "whole")

    step = *WINDOWS, *SMALL, *ONE_STEP
    pieces = "data.batch_size=11", "trainer.accumulate_grad_batches=3", "hydra.run.dir=two"
    assert launch(cli.folder, *step, *DDP, *pieces, ranks=2) == [0, 0]
    one = cli.train(*step, "data.batch_size=64")
    assert_same_gradients(cli.folder / "two", one)
    assert metrics(cli.folder / "two") == pytest.approx(metrics(one), rel=1e-4)


@given(st.lists(st.lists(st.lists(st.integers(0, 9)), min_size=1), min_size=1))
def test_a_batch_has_every_example_of_its_rows_in_order(rows):
    def encode(row, context):
        return [{"ids": x, "size": len(x), "name": str(x)} for x in json.loads(row["text"])]

    batch = collate_examples(encoded(encode, [*map(json.dumps, rows)]))
    examples = [ids for row in rows for ids in row]
    assert batch["examples_per_row"] == [*map(len, rows)]
    assert [x.tolist() for x in batch["ids"].ids.split(batch["size"].tolist())] == examples
    assert batch["ids"].lengths.tolist() == batch["size"].tolist()
    assert batch["name"] == [*map(str, examples)]


def test_encode_gets_offsets_and_reads_a_special_token_as_text():
    def encode(row, context):
        found = context.tokenizer.encode(row["text"], add_special_tokens=False)
        return [{"ids": found.ids, "offsets": found.offsets}]

    end = PREPROCESSOR.tokenizer.id_to_token(PREPROCESSOR.end_id)
    batch = collate_examples(encoded(encode, ["a  b", f"a {end} b"]))
    assert batch["offsets"][0] == [[0, 1], [3, 4]]
    assert PREPROCESSOR.end_id not in batch["ids"].ids


def refuse(row, context):
    raise ValueError("has an answer that is not in its context")


@pytest.mark.parametrize(
    ("encode", "cause"),
    [
        (refuse, "Line 0 has an answer that is not in its context"),
        (lambda row, context: [], "Line 0 .* at least one example"),
        (lambda row, context: [{"examples": 1}], "none of the keys"),
    ],
)
def test_a_row_that_cannot_be_encoded_is_named(encode, cause):
    with pytest.raises(InputError, match=cause):
        encoded(encode, ["a"])


class Unmerged(Task):
    fields = {"text": Text(), "label": Label()}

    @classmethod
    def encode(cls, row, context):
        return [{"ids": [1]}, {"ids": [2]}]

    def losses(self, batch):
        return {"size": Loss(self.model(*batch.ids).square().mean())}

    def predict(self, batch):
        return self.model(*batch.ids)


@pytest.mark.slow
def test_several_predictions_for_a_row_need_a_merge(cli):
    flags = "model=bow", "task=regression", "data=toy_topics", "task.metrics=[]"
    message = cli.error("train", *flags, f"task._target_={__name__}.Unmerged", *SMALL)
    assert "merge(records)" in message


def test_a_helper_called_encode_is_no_hook_and_a_hook_has_to_be_a_classmethod():
    def task_with(encode):
        return type("Own", (Task,), {"encode": encode})(model=nn.Identity())

    assert row_encoder(task_with(lambda self, ids, lengths: ids)) is None
    with pytest.raises(InputError, match="@classmethod"):
        row_encoder(task_with(lambda self, row, context: [{}]))
