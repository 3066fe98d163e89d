import shutil
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from seqlab.data.tokenizers import Words
from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.weights.checkpoint import read_checkpoint
from tests.helpers import best, edit_json, metrics, model_of, random_texts, records, stored
from tests.tiny_t5 import KINDS, generated, their_logits, their_t5, transformers

DIGITS = "zero one two three four five six seven eight nine 0 1 2 3 4 5 6 7 8 9"
PREDICT = "input=in.txt", "output=out.jsonl"


def saved(folder, theirs, **options):
    theirs.save_pretrained(folder, **options)
    Words().fit([[DIGITS]]).save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture
def folder(cli):
    (cli.folder / "in.txt").write_text("one two three\n\nnine\n")
    return saved(cli.folder / "t5", their_t5())


@pytest.mark.parametrize("shard", ["1GB", "5KB"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_folder_loads_with_equal_logits(tmp_path, kind, shard):
    theirs, inputs = their_t5(kind), (*random_texts([5, 3], 24), *random_texts([2, 4], 24))
    ours = model_of(read_pretrained(str(saved(tmp_path, theirs, max_shard_size=shard))))
    torch.testing.assert_close(ours(*inputs), their_logits(theirs, *inputs), atol=1e-3, rtol=1e-3)


def assert_loads(folder, theirs, **options):
    inputs = *random_texts([5, 3], 24), *random_texts([2, 4], 24)
    ours = model_of(read_pretrained(str(folder), **options))
    torch.testing.assert_close(ours(*inputs), their_logits(theirs, *inputs), atol=1e-3, rtol=1e-3)


def pickled(folder, tensors):
    (folder / "model.safetensors").unlink()
    torch.save(tensors, folder / "pytorch_model.bin")
    return folder


@pytest.mark.parametrize("alias", ["encoder.embed_tokens", "decoder.embed_tokens", "lm_head"])
def test_the_embedding_may_be_stored_under_any_of_its_tied_names(folder, alias):
    tensors = load_file(folder / "model.safetensors")
    tensors[f"{alias}.weight"] = tensors.pop("shared.weight")
    save_file(tensors, folder / "model.safetensors")
    assert_loads(folder, their_t5())


def test_pickled_weights_load(folder):
    assert_loads(pickled(folder, their_t5().state_dict()), their_t5())


@pytest.mark.parametrize("wanted", [None, "seqlab.models.hf.HfSeq2Seq"])
def test_a_pickle_that_would_run_code_is_refused(folder, wanted):
    class Harmful:
        def __reduce__(self):
            return Path.touch, (folder / "touched",)

    with pytest.raises(InputError, match="Cannot load"):
        read_pretrained(str(pickled(folder, {"shared.weight": Harmful()})), wanted)
    assert not (folder / "touched").exists()


@pytest.mark.slow
def test_a_revision_and_older_files_are_fetched_from_the_hub(cli, folder, monkeypatch):
    def download(name, revision, allow_patterns):
        asked.append((name, revision))
        for path in (x for pattern in allow_patterns for x in folder.glob(pattern)):
            shutil.copy(path, snapshot)
        return snapshot

    asked, snapshot = [], cli.folder / "snapshot"
    snapshot.mkdir()
    pickled(folder, their_t5().state_dict())
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert cli.predict(["one"], "pretrained=lab/t5", "revision=v1", "search.max_length=3")
    assert set(asked) == {("lab/t5", "v1")}
    assert "no revisions" in cli.error("predict", "pretrained=t5", "revision=v1", *PREDICT)


@pytest.mark.slow
def test_training_scoring_and_a_tokenizer_take_a_revision(cli, folder, monkeypatch):
    def download(name, revision, allow_patterns):
        asked.add(revision)
        return folder

    asked, short = set(), "search.max_length=3"
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    cli.train_briefly("model=t5", "init_from=lab/t5", "revision=a", short)
    cli.evaluate("pretrained=lab/t5", "revision=b", "data=toy_digits", short)
    cli.train_briefly(
        "model=t5", "tokenizer=hub", "tokenizer.name=x/y", "tokenizer.revision=c", short
    )
    assert asked == {"a", "b", "c"}


@pytest.mark.slow
def test_a_tokenizer_may_be_a_sentencepiece_file_alone(folder):
    sentencepiece = pytest.importorskip("sentencepiece")
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"extra_ids": 0}')
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(DIGITS.split()[:10]), model_writer=file, vocab_size=20, **ids
        )
    theirs = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    ours = Tokenizer.from_str(read_pretrained(str(folder)).blueprint.tokenizer)
    assert ours.encode("nine  one seven").ids == [*theirs.encode("nine  one seven"), 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        "",
        "model.gated=true model.activation=gelu_new model.tie_embeddings=false "
        "model.scale_output=false search.num_beams=3",
        "model.tie_embeddings=false model.activation=gelu",
        "model.gated=true model.activation=gelu model.scale_output=false",
    ],
)
def test_an_export_gives_transformers_the_same_logits_tokens_and_answers(cli, settings):
    run = cli.train_briefly("model=t5", "search.max_length=8", *settings.split())
    cli("export", f"ckpt_path={best(run)}", "output=out")
    theirs, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        cli.folder / "out", output_loading_info=True
    )
    assert not any(loading.values())

    inputs = *random_texts([5, 3], 200), *random_texts([2, 4], 200)
    expected = model_of(read_checkpoint(best(run)))(*inputs)
    torch.testing.assert_close(their_logits(theirs, *inputs), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(model_of(read_pretrained(str(cli.folder / "out")))(*inputs), expected)

    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "out")
    tested = records(run / "predictions.jsonl")
    texts = tokenizer([record["text"] for record in tested], padding=True, return_tensors="pt")
    answers = tokenizer.batch_decode(theirs.generate(**texts), skip_special_tokens=True)
    assert [answer.strip() for answer in answers] == [record["prediction"] for record in tested]


@pytest.mark.slow
def test_export_refuses_other_families_and_a_folder_in_use(cli, folder, lstm_run):
    assert "architecture is lstm" in cli.error("export", f"ckpt_path={best(lstm_run)}", "output=x")
    assert not (cli.folder / "x").exists()
    run, before = cli.train_briefly("model=t5", "test=false"), (folder / "config.json").read_text()
    assert "in use" in cli.error("export", f"ckpt_path={best(run)}", f"output={folder}")
    assert (folder / "config.json").read_text() == before


def test_predict_takes_the_folders_search_options_under_the_commands(cli, folder, capsys):
    edit_json(folder / "generation_config.json", num_beams=3, max_length=50, top_k=5)
    cli("predict", f"pretrained={folder}", *PREDICT, "search.max_length=7", "max_source_length=3")

    tokenizer = Words().fit([[DIGITS]])
    expected = []
    for text in "one two", "", "nine":
        ids = torch.tensor([tokenizer.encode(text).ids])
        (tokens,) = generated(their_t5(), ids, ids >= 0, num_beams=3, max_length=7)
        expected.append(tokenizer.decode([token for token in tokens if token != 1]))
    assert [record["prediction"] for record in records(cli.folder / "out.jsonl")] == expected
    told = capsys.readouterr().err
    assert "1 of 3 texts were cut" in told and "top_k" in told


@pytest.mark.slow
def test_fine_tuning_starts_where_eval_of_the_folder_stands(cli, folder):
    search, data = "search.max_length=6", ("data.train_size=64", "data.eval_size=10")
    scored = metrics(cli.evaluate(f"pretrained={folder}", "data=toy_digits", *data, search))
    start = "model=t5", f"init_from={folder}", "test_before=true", "model.dropout=0.0"
    run = cli.train_briefly(*start, search, "optimizer.lr=0.02", "trainer.max_epochs=4")

    assert metrics(run)["before/loss"] == pytest.approx(scored["test/loss"], rel=1e-4)
    assert metrics(run)["test/loss"] < scored["test/loss"] - 0.1
    architecture = stored(run)["seqlab"]["architecture"]
    assert (architecture["width"], architecture["dropout"]) == (12, 0.0)

    folder.rename(cli.folder / "gone")  # the checkpoint stands alone
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert again["test/loss"] == pytest.approx(metrics(run)["test/loss"])


@pytest.mark.slow
def test_scoring_first_leaves_dropout_on_for_training(cli, folder):
    def weights(*settings):
        run = cli.train_briefly("model=t5", f"init_from={folder}", "search.max_length=3", *settings)
        return stored(run)["state_dict"]["model.embedding.weight"]

    scored_first = weights("test_before=true")
    assert torch.equal(scored_first, weights())
    assert not torch.equal(scored_first, weights("model.dropout=0.0"))


def test_init_from_takes_a_checkpoint_too(cli, lstm_run):
    run = cli.train_briefly(f"init_from={best(lstm_run)}", "optimizer.lr=0.0", "test=false")
    torch.testing.assert_close(stored(run)["state_dict"], stored(lstm_run)["state_dict"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "overrides", "cause"),
    [
        ("predict", "pretrained=t5 search.min_length=9 search.max_length=8", "above max_length"),
        ("predict", "pretrained=t5 search.num_return_sequences=2", "above num_beams"),
        ("predict", "pretrained=t5 search.early_stopping=soon", "early_stopping"),
        ("predict", "pretrained=t5 precision=16-true", "outgrow float16"),
        ("predict", "pretrained=t5 precision=4", "precision"),
        ("predict", "pretrained=t5 ckpt_path=a.ckpt", "Name one model"),
        ("predict", "", "Name one model"),
        ("predict", "pretrained=t5/config.json", "it is a file"),
        ("predict", "pretrained=no/such/folder", "not a folder"),
        ("predict", "pretrained=t5 output=t5/config.json", "overwrite"),
        ("eval", "pretrained=t5", "add data="),
        ("train", "model=t5 init_from=t5 model.width=8", "remove model.width=8"),
        ("train", "model=bow init_from=t5", "brings its own"),
        ("train", "experiment=toy_bow init_from=t5", "does not suit the task"),
        ("train", "model=t5 init_from=t5 trainer.precision=16-mixed", "outgrow float16"),
        ("export", "output=out", "ckpt_path= is missing"),
    ],
)
def test_a_bad_setting_for_a_pretrained_model_is_named_and_nothing_is_written(
    cli, folder, command, overrides, cause
):
    files = PREDICT if command == "predict" else ()
    assert cause in cli.error(command, *files, *overrides.split())
    assert not (cli.folder / "out.jsonl").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "t9"}, "t9"),
        pytest.param({"model_type": "t9"}, "refuses it .*t9", id="through the adapter"),
        ({"num_layers": 4}, "encoder.block.3.layer.0.layer_norm.weight is missing"),
        ({"num_layers": 1}, "encoder.block.1.* has no place"),
        ({"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ({"d_ff": 17}, "do not fit"),
        ({"vocab_size": 5}, "tokenizer has 23 tokens"),
        ({"dense_act_fn": "mish"}, "mish"),
    ],
)
def test_a_config_that_does_not_match_is_refused(folder, changes, cause):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(InputError, match=cause):
        model_of(read_pretrained(str(folder)))


def test_a_missing_tensor_is_named(folder):
    name, path = "decoder.block.1.layer.1.EncDecAttention.k.weight", folder / "model.safetensors"
    save_file({k: x.clone() for k, x in load_file(path).items() if k != name}, path)
    with pytest.raises(InputError, match=name):
        read_pretrained(str(folder))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        read_pretrained(str(folder))
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        read_pretrained(str(folder))


def test_a_gated_model_asks_for_a_login(cli, monkeypatch):
    def refuse(*arguments, **options):
        raise GatedRepoError("401 Client Error.\n\nCannot access gated repo.", response=MagicMock())

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    assert "hf auth login" in cli.error("eval", "pretrained=lab/gated", "data=toy_digits")
