import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch.testing import assert_close

from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.weights.checkpoint import read_checkpoint
from tests.helpers import best, edit_json, metrics, model_of, records, stored
from tests.tiny_bert import (
    our_logits,
    random_batch,
    their_bert,
    their_output,
    tokenizer,
    transformers,
)

TUNE = "model=bert_classifier", "optimizer.lr=0.0", "test=false"


def saved(cli, kind="BertForPreTraining", **settings):
    folder = cli.folder / kind
    their_bert(kind, **settings).save_pretrained(folder)
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def exported(cli, run, auto):
    cli("export", f"ckpt_path={best(run)}", "output=out")
    theirs, loading = auto.from_pretrained(cli.folder / "out", output_loading_info=True)
    assert not any(loading.values())
    return theirs, transformers.AutoTokenizer.from_pretrained(cli.folder / "out")


@pytest.mark.slow
@pytest.mark.parametrize("next_sentence", [True, False])
def test_an_export_and_its_reload_give_equal_logits(cli, bert_run, next_sentence):
    run = bert_run if next_sentence else cli.train_briefly("model=bert", "task.next_sentence=false")
    auto = (
        transformers.AutoModelForPreTraining if next_sentence else transformers.AutoModelForMaskedLM
    )
    (theirs, _), batch = exported(cli, run, auto), random_batch()
    tokens, pairs = our_logits(model_of(read_checkpoint(best(run))), batch)

    output, their_tokens = their_output(theirs, batch)
    assert_close(
        (their_tokens, output.get("seq_relationship_logits")), (tokens, pairs), atol=1e-4, rtol=1e-4
    )
    reloaded = model_of(read_pretrained(str(cli.folder / "out")))
    assert_close(our_logits(reloaded, batch), (tokens, pairs), atol=0, rtol=0)


def test_an_export_fills_masks_in_transformers_as_it_does_here(cli, bert_run):
    _, their_tokenizer = exported(cli, bert_run, transformers.AutoModelForPreTraining)
    assert their_tokenizer("The cat", "eats")["token_type_ids"] == [0, 0, 0, 0, 1, 1]
    text = "The cow moos. The cow [MASK] grass."
    (theirs,) = transformers.pipeline("fill-mask", str(cli.folder / "out"))(text, top_k=1)
    ((ours,),) = (x["masks"] for x in cli.predict([text], f"ckpt_path={best(bert_run)}"))
    assert ours == {
        "token": theirs["token_str"],
        "probability": pytest.approx(theirs["score"], rel=1e-3),
    }


@pytest.mark.slow
def test_an_exported_classifier_keeps_its_labels_and_probabilities(cli):
    run = cli.train_briefly("model=bert_classifier")
    theirs, their_tokenizer = exported(cli, run, transformers.AutoModelForSequenceClassification)
    tested = records(run / "predictions.jsonl")
    texts = [record["text"] for record in tested]
    rows = theirs(**their_tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(-1)
    for row, record, again in zip(
        rows.tolist(), tested, cli.predict(texts, "pretrained=out"), strict=True
    ):
        named = {theirs.config.id2label[i]: p for i, p in enumerate(row)}
        assert named == pytest.approx(record["probabilities"], abs=1e-5)
        assert named == pytest.approx(again["probabilities"], abs=1e-5)


@pytest.mark.slow
def test_export_refuses_relative_positions_with_the_reason(cli):
    run = cli.train_briefly("experiment=toy_bert", "model.positions=relative")
    assert "keys and values" in cli.error("export", f"ckpt_path={best(run)}", "output=out")
    assert not (cli.folder / "out").exists()


@pytest.mark.slow
def test_fine_tuning_keeps_the_encoder_and_names_the_new_head(cli, bert_run, capsys):
    run = cli.train_briefly(*TUNE, f"init_from={best(bert_run)}", "model.attention_dropout=0.3")
    assert "These start afresh: classifier." in capsys.readouterr().out
    old, new = stored(bert_run), stored(run)
    added = {"model.classifier.weight", "model.classifier.bias"}
    kept = {name: x for name, x in new["state_dict"].items() if name not in added}
    assert_close(kept, {name: old["state_dict"][name] for name in kept})
    assert new["state_dict"]["model.classifier.weight"].std() == pytest.approx(0.018, abs=0.005)
    assert new["seqlab"]["tokenizer"] == old["seqlab"]["tokenizer"]
    assert new["seqlab"]["labels"] == ["cooking", "sport", "weather"]
    assert new["seqlab"]["architecture"]["attention_dropout"] == 0.3

    last = f"ckpt_path={run}/checkpoints/last.ckpt"
    resumed = cli.train_briefly(*TUNE, f"init_from={best(bert_run)}", "trainer.max_epochs=2", last)
    assert metrics(resumed)["val/loss"] == pytest.approx(metrics(run)["val/loss"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings", "fresh"),
    [
        ("BertForPreTraining", "experiment=toy_bert", None),
        ("BertForPreTraining", "experiment=toy_bert task.next_sentence=false", None),
        ("BertForMaskedLM", "experiment=toy_bert", "pooler, next_sentence"),
        (
            "BertModel",
            "model=bert max_source_length=20",
            "token_bias, transform, transform_norm, next_sentence",
        ),
        ("BertModel", "model=bert_classifier", "classifier"),
        ("BertForMaskedLM", "model=bert_classifier", "pooler, classifier"),
        ("BertForSequenceClassification", "model=bert_classifier", "classifier"),
        ("BertForTokenClassification", "model=bert_classifier", "pooler, classifier"),
    ],
)
def test_any_bert_folder_is_a_start(cli, capsys, kind, settings, fresh):
    folder = saved(cli, kind, num_labels=3)
    run = cli.train_briefly(*settings.split(), f"init_from={folder}", "optimizer.lr=0.0")
    told = capsys.readouterr().out
    assert f"These start afresh: {fresh}." in told if fresh else "afresh" not in told
    theirs = transformers.BertModel.from_pretrained(folder).encoder.layer[2].output.dense.weight
    assert torch.equal(stored(run)["state_dict"]["model.blocks.2.down.weight"], theirs)


def test_a_folder_without_the_head_cannot_answer(cli):
    (cli.folder / "in.txt").write_text("a [MASK]\n")
    files = f"pretrained={saved(cli, 'BertModel')}", "input=in.txt", "output=out.jsonl"
    assert "lacks a head" in cli.error("predict", *files)


def test_eval_scores_a_folder(cli):
    run = cli.evaluate(f"pretrained={saved(cli)}", "data=toy_stories", "data.eval_size=5")
    assert metrics(run)["test/mlm_loss"] > 1 and metrics(run)["test/nsp_loss"] > 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"vocab_size": 50}, "tokenizer has 80 tokens and its weights 50"),
        ({"num_hidden_layers": 4}, "layer.3.attention.self.query.weight is missing"),
        ({"num_hidden_layers": 2}, "layer.2.* has no place"),
        ({"intermediate_size": 21}, "do not fit"),
        ({"num_attention_heads": 5}, "5 heads do not divide"),
        ({"hidden_act": "relu"}, "hidden_act=relu"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
    ],
)
def test_a_config_that_does_not_match_is_refused(cli, changes, cause):
    edit_json((folder := saved(cli)) / "config.json", **changes)
    with pytest.raises(InputError, match=cause):
        model_of(read_pretrained(str(folder)))


def test_a_tokenizer_far_smaller_than_the_weights_is_pointed_out(cli, caplog):
    read_pretrained(str(saved(cli, vocab_size=1000)))
    assert "tokenizer has 80 tokens and its weights 1000" in caplog.text


def test_a_special_token_beyond_the_weights_is_read_as_text(cli):
    larger, folder = tokenizer(), saved(cli)
    larger.add_special_tokens(["<cat>"])
    larger.save(str(folder / "tokenizer.json"))
    found = Tokenizer.from_str(read_pretrained(str(folder)).blueprint.tokenizer)
    assert larger.encode("<cat>").ids[1] == 80
    assert found.encode("<cat>").ids == tokenizer().encode("<cat>").ids


def test_a_folder_with_a_word_list_alone(cli):
    (folder := saved(cli)).joinpath("tokenizer.json").unlink()
    tokenizer().model.save(str(folder))
    found = Tokenizer.from_str(read_pretrained(str(folder)).blueprint.tokenizer)
    assert found.encode("The CAT [MASK]!").ids == tokenizer().encode("The CAT [MASK]!").ids


def test_the_first_berts_names_for_norms_are_read(cli):
    path = saved(cli) / "model.safetensors"
    expected = read_pretrained(str(path.parent)).weights
    old = {
        k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x.clone()
        for k, x in load_file(path).items()
    }
    save_file(old, other := path.with_suffix(".new"))
    other.replace(path)
    assert_close(read_pretrained(str(path.parent)).weights, expected)


@pytest.mark.slow
def test_a_tokenizer_can_come_from_a_folder(cli):
    run = cli.train_briefly("experiment=toy_bert", "tokenizer=hub", f"tokenizer.name={saved(cli)}")
    assert json.loads(stored(run)["seqlab"]["tokenizer"]) == json.loads(tokenizer().to_str())
