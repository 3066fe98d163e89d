"""`init_from=` with a model of the user's own."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from seqlab.models.bert import BertClassifier
from seqlab.models.bow import BagOfWords
from seqlab.weights.matching import match_weights
from tests.conftest import SMALL
from tests.helpers import best, last, metrics, stored
from tests.tiny_bert import their_bert, tokenizer

STILL = "optimizer.lr=0.0", "test=false"


class ScaledBert(BertClassifier):
    def __init__(self, scale: float = 2.0, **options):
        super().__init__(**options)
        self.scale, self.shift = scale, nn.Parameter(torch.zeros(1))

    def forward(self, ids, lengths):
        return self.scale * super().forward(ids, lengths) + self.shift


class WrappedBow(nn.Module):
    def __init__(self, vocab_size, num_classes, embedding_size, hidden_sizes, init_scale, sparse):
        super().__init__()
        self.body = BagOfWords(vocab_size, num_classes, embedding_size, hidden_sizes)

    def forward(self, ids, lengths):
        return self.body(ids, lengths)


class Unrelated(nn.Linear):
    def __init__(self, **options):
        super().__init__(2, 2)


def own(name):
    return f"model._target_={__name__}.{name}"


def architecture(run):
    return stored(run)["seqlab"]["architecture"]


@pytest.mark.slow
def test_a_subclass_stays_the_model_and_the_log_lists_what_is_new_and_unused(cli, bert_run, capsys):
    start = "model=bert_classifier", own("ScaledBert"), f"init_from={best(bert_run)}"
    run = cli.train_briefly(*start, "+model.scale=3", *STILL)
    assert (architecture(run)["_target_"], architecture(run)["scale"]) == (
        f"{__name__}.ScaledBert",
        3,
    )
    told = capsys.readouterr().out
    assert "These start afresh: shift, classifier." in told
    assert "not used: token_bias, transform, transform_norm, next_sentence." in told
    assert_close(*(stored(x)["state_dict"]["model.blocks.1.up.weight"] for x in (run, bert_run)))
    resumed = cli.train(f"ckpt_path={last(run)}", "trust_checkpoint=true", "trainer.max_epochs=2")
    assert architecture(resumed) == architecture(run)

    # From the subclass's own checkpoint: the class that is named holds, in either direction.
    again = f"init_from={best(run)}", "trust_checkpoint=true", *STILL
    plain = cli.train_briefly("model=bert_classifier", *again)
    assert architecture(plain)["_target_"] == "seqlab.models.bert.BertClassifier"
    kept = cli.train_briefly(*start[:2], *again)
    changed = cli.train_briefly(*start[:2], *again, "+model.scale=1")
    assert [architecture(x)["scale"] for x in (kept, changed)] == [3, 1]
    assert metrics(changed) == pytest.approx(metrics(plain)) != metrics(kept) == metrics(run)


def test_a_bert_subclass_starts_from_a_hub_folder(cli):
    (theirs := their_bert("BertModel")).save_pretrained(cli.folder / "hub")
    tokenizer().save(str(cli.folder / "hub/tokenizer.json"))
    run = cli.train_briefly("model=bert_classifier", own("ScaledBert"), "init_from=hub", *STILL)
    assert architecture(run)["_target_"].endswith("ScaledBert")
    assert_close(stored(run)["state_dict"]["model.pooler.weight"], theirs.pooler.dense.weight.data)


def test_a_bow_inside_another_module_gets_its_weights(cli, bow_run):
    run = cli.train(
        "experiment=toy_bow",
        own("WrappedBow"),
        f"init_from={best(bow_run)}",
        *STILL,
        "trainer.max_steps=1",
    )
    assert architecture(run)["_target_"].endswith("WrappedBow")
    assert metrics(run)["val/loss"] == pytest.approx(metrics(bow_run)["val/loss"])


def test_a_model_that_no_bow_weight_fits_is_refused(cli, bow_run):
    message = cli.error(
        "train", *SMALL, "model=bow", own("Unrelated"), f"init_from={best(bow_run)}"
    )
    assert "No weight of init_from= fits Unrelated" in message


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["task=regression", "data=files data.train=a.csv"])
def test_a_bow_head_starts_afresh_for_other_outputs(cli, bow_run, capsys, flags):
    (cli.folder / "a.csv").write_text("text,label\n" + "rain,a\ngoal,b\noven,c\n" * 5)
    cli.train("model=bow", *flags.split(), f"init_from={best(bow_run)}", "trainer.max_steps=1")
    assert "These start afresh: layers.5." in capsys.readouterr().out


def test_a_built_in_model_gives_way_to_a_bow_with_a_warning(cli, bow_run, capsys):
    (folder := cli.folder / "my/experiment").mkdir(parents=True)
    (folder / "mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /model: ngram\n"
    )
    run = cli.train_briefly("experiment=mine", f"init_from={best(bow_run)}", "--config-dir", "my")
    assert architecture(run) == architecture(bow_run)
    assert "in place of the config's seqlab.models.bow.BagOfNgrams" in capsys.readouterr().out


def test_layers_are_not_matched_across_their_numbers():
    def stack(count):
        return nn.Sequential(*(nn.Sequential(nn.Linear(2, 2)) for _ in range(count))).state_dict()

    source = stack(3)
    found = match_weights(stack(1), source)
    assert_close(found.loaded, {name: source[name] for name in stack(1)})
    assert found.unused == list(source)[2:] and not found.fresh
