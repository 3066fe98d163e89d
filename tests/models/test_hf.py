from dataclasses import asdict, replace
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from seqlab.data.tokenizers import Words
from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained, write_pretrained
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.conftest import SMALL
from tests.helpers import (
    best,
    edit_json,
    metrics,
    model_of,
    random_texts,
    records,
    stored,
    tokens_of,
)
from tests.search.strategies import search_options, seeds, source_lengths
from tests.tiny_t5 import their_t5

transformers = pytest.importorskip("transformers")
from seqlab.models.hf import HfClassifier, HfSeq2Seq  # noqa: E402

FIRST, PAD, END = 0, 2, 1  # padding is not 0, and BART starts its decoder with the end token
BART = {"model_type": "bart", "d_model": 12, "encoder_layers": 1, "decoder_layers": 2}
BART |= {f"{side}_attention_heads": 3 for side in ("encoder", "decoder")}
BART |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "max_position_embeddings": 20}
BART |= {"pad_token_id": PAD, "bos_token_id": FIRST, "init_std": 0.5}
ENCODER = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER |= {"max_position_embeddings": 20, "initializer_range": 0.5}
DIGITS = "zero one two three four five six seven eight nine 0 1 2 3 4 5 6 7 8 9"


@cache
def tiny_bart(seed=0):
    torch.manual_seed(seed)
    return HfSeq2Seq(BART, vocab_size=24, end_id=END, start_id=END).eval()


def saved(folder, model):
    model.save_pretrained(folder)
    Words().fit([[DIGITS]]).save(str(folder / "tokenizer.json"))
    return folder


def until_end(tokens):
    return tokens[: tokens.index(END)] if END in tokens else tokens


@pytest.mark.slow
@given(
    search_options(),
    seeds,
    source_lengths,
    st.sampled_from([None, FIRST]),
    st.sampled_from([None, END, 7]),
)
def test_decoding_equals_generate_with_forced_tokens(options, seed, lengths, first, last):
    options = replace(options, forced_bos_token_id=first, forced_eos_token_id=last)
    if options.num_beams == 1:  # or transformers objects
        options = replace(options, early_stopping=False, length_penalty=1.0)
    if options.max_length < 4:  # forced tokens can leave one hypothesis, and the rest is padding
        options = replace(options, num_return_sequences=1)
    model = tiny_bart(seed % 3)
    torch.manual_seed(seed)
    source, mask = random_texts(lengths, 24)
    model.inner.generation_config.forced_eos_token_id = None

    named = asdict(options) | {"eos_token_id": model.end_id}
    del named["unsupported"]
    expected = model.inner.generate(source, attention_mask=mask, **named)
    found = [h.tokens for text in beam_search(model, source, mask, options) for h in text]
    assert list(map(until_end, found)) == list(map(until_end, expected[:, 1:].tolist()))
    if first is not None and options.max_length > 2:
        assert {tokens[0] for tokens in found} == {first}


def test_teacher_forcing_gives_transformers_loss():
    model, (source, mask), (target, real) = (
        tiny_bart(),
        random_texts([5, 3], 24),
        random_texts([2, 6], 24),
    )
    previous = torch.nn.functional.pad(target[:, :-1], (1, 0), value=model.start_id)
    loss = torch.nn.functional.cross_entropy(model(source, mask, previous, real), target[real])
    assert_close(loss, model.inner(source, mask, labels=target.masked_fill(~real, -100)).loss)


@pytest.mark.parametrize(
    ("config", "positions"),
    [
        ({"model_type": "roberta"}, 18),
        ({"model_type": "electra"}, 20),
        ({"model_type": "gpt2", "eos_token_id": 1}, 20),
    ],
)
def test_a_classifier_ignores_padding_up_to_its_last_position(config, positions):
    model = HfClassifier(config | ENCODER, vocab_size=24, num_classes=3).eval()
    assert model.max_positions == positions
    ids, mask = random_texts([positions, 3, 0, 7], 24)
    logits = model(ids[mask], mask.sum(dim=1))
    for row in 0, 1, 3:
        alone = model.inner(ids[row, mask[row]][None]).logits[0]
        assert_close(logits[row], alone, atol=1e-4, rtol=1e-4)
    assert_close(model(ids[0, :0], torch.tensor([0]))[0], logits[2], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_a_bart_folder_is_tuned_stands_alone_and_is_exported(cli):
    folder = saved(cli.folder / "bart", tiny_bart().inner)
    edit_json(folder / "generation_config.json", forced_bos_token_id=5, forced_eos_token_id=END)
    settings = (
        "model=hf_seq2seq",
        f"init_from={folder}",
        "search.max_length=6",
        "search.num_beams=2",
    )
    run = cli.train_briefly(*settings, "test_before=true", "+model.config_overrides.dropout=0.0")
    assert metrics(run)["test/loss"] < metrics(run)["before/loss"]
    assert stored(run)["seqlab"]["config"]["search"]["forced_bos_token_id"] == 5

    folder.rename(cli.folder / "gone")
    cli("export", f"ckpt_path={best(run)}", "output=out", "with_search=true")
    theirs, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        cli.folder / "out", output_loading_info=True
    )
    assert not any(loading.values()) and theirs.config.dropout == 0
    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "out")
    tested = records(run / "predictions.jsonl")
    texts, expected = ([record[key] for record in tested] for key in ("text", "prediction"))
    tokens = theirs.generate(**tokenizer(texts, padding=True, return_tensors="pt"))
    assert [tokenizer.decode(until_end(row[1:])) for row in tokens.tolist()] == expected
    for source in f"ckpt_path={best(run)}", "pretrained=out":
        assert [answer["prediction"] for answer in cli.predict(texts, source)] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fresh"), [("roberta", "inner.classifier.dense"), ("bert", "inner.classifier")]
)
def test_an_encoder_gets_a_new_head_and_trains_with_dropout(cli, capsys, kind, fresh):
    theirs = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, vocab_size=24, **ENCODER)
    )
    start = "model=hf_classifier", f"init_from={saved(cli.folder / kind, theirs)}", "test=false"
    run = cli.train_briefly(*start, "optimizer.lr=0.0")
    assert f"These start afresh: {fresh}" in capsys.readouterr().out
    weights = stored(run)["state_dict"]
    name = "embeddings.word_embeddings.weight"
    assert torch.equal(weights[f"model.inner.{kind}.{name}"], theirs.state_dict()[name])
    still = "+model.config_overrides.hidden_dropout_prob=0.0"
    assert metrics(cli.train_briefly(*start)) != metrics(cli.train_briefly(*start, still))


@pytest.mark.parametrize("kind", ["original", "gated"])
def test_the_adapter_reads_and_writes_a_t5_that_ours_agrees_with(tmp_path, kind):
    folder, texts = str(saved(tmp_path, their_t5(kind))), random_texts([5, 3], 24)

    def searched(checkpoint):
        return tokens_of(beam_search(model_of(checkpoint), *texts, SearchOptions(3, 4, 8)))

    adapted = read_pretrained(folder, "seqlab.models.hf.HfSeq2Seq")
    write_pretrained(adapted, tmp_path / "out")
    written = read_pretrained(str(tmp_path / "out"))
    assert searched(adapted) == searched(read_pretrained(folder)) == searched(written)


def test_a_strangers_config_names_no_code_to_call(tmp_path):
    edit_json(saved(tmp_path, tiny_bart().inner) / "config.json", extra={"_target_": "sys.exit"})
    assert model_of(read_pretrained(str(tmp_path))).inner.config.extra == {}


def test_missing_weights_are_refused(tmp_path):
    edit_json(saved(tmp_path, tiny_bart().inner) / "config.json", encoder_layers=2)
    with pytest.raises(InputError, match=r"encoder\.layers\.1.* is missing"):
        read_pretrained(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model=hf_classifier model.config.model_type=bort9", "no model_type 'bort9'"),
        ("model=hf_classifier model.config.n_heads=3", "divide"),
        ("model=hf_seq2seq model.config.model_type=roberta", "cannot build this roberta"),
        ("model=hf_seq2seq search.max_length=2000", "lower search.max_length"),
        ("model=hf_seq2seq search.forced_bos_token_id=9999", "forced token 9999"),
    ],
)
def test_a_bad_setting_of_the_transformers_adapter_is_refused_with_its_cause(cli, overrides, cause):
    assert cause in cli.error("train", *SMALL, *overrides.split())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_layers_that_would_overflow_stay_as_wide_as_transformers_keeps_them(tmp_path, dtype):
    config = {"model_type": "t5", "d_model": 8, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    ours = HfSeq2Seq(config, vocab_size=24, end_id=1).eval()
    ours.inner.save_pretrained(tmp_path)
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path, dtype=dtype)
    torch.nn.Sequential(ours).to(dtype)  # from above, as Lightning converts a task
    torch.testing.assert_close(ours.inner.state_dict(), theirs.state_dict(), atol=0, rtol=0)
    widths = {x.dtype for x in ours.parameters()}
    assert widths == {dtype, *[torch.float32] * (dtype == torch.float16)}
    assert ours(*random_texts([3], 24), *random_texts([2], 24)).isfinite().all()
