"""Real weights from the hub."""

import os
import re
from pathlib import Path

import pytest

from seqlab.data.preprocess import Preprocessor
from seqlab.interop.storage import fetch
from seqlab.interop.tokenizer import TOKENIZER_FILES, read_tokenizer
from tests.helpers import metrics

REFERENCE = (
    "search.num_beams=4",
    "search.min_length=55",
    "search.max_length=199",
    "search.no_repeat_ngram_size=3",
    "search.early_stopping=true",
)
TEXTS = [
    "translate English to German: The house is wonderful, isn't it?",
    "",
    "summarize: The council met on Tuesday.  It voted, 7 to 2, to close the café's 東京 bridge.",
]


def predict(cli, name, texts, *settings):
    return [x["prediction"] for x in cli.predict(texts, f"pretrained={name}", *settings)]


def bare(summary):
    """The reference was written by an older decoder, which spaced its tokens differently."""
    return re.sub(r"<pad>|</s>|<unk>|<extra_id_\d+>|\s", "", summary)


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_hub_t5_answers_as_in_transformers(cli, hub_model, name):
    transformers = pytest.importorskip("transformers")
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(hub_model(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    tokens = theirs.generate(**inputs, num_beams=3, max_length=20)
    expected = [text.strip() for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
    assert predict(cli, name, TEXTS, "search.num_beams=3", "search.max_length=20") == expected


@pytest.mark.parametrize("precision", ["bf16-true", "int8"])
def test_inexact_modes_still_translate(cli, hub_model, precision):
    text = "translate English to German: The house is wonderful."
    found = predict(cli, hub_model("google-t5/t5-small"), [text], f"precision={precision}")
    assert found == ["Das Haus ist wunderbar."]


@pytest.mark.parametrize("setting", ["padded=false", "padded=true", "search.use_cache=false"])
def test_t5_base_repeats_the_reference(cli, hub_model, real_data, setting):
    """SEQLAB_REFERENCE_LINES=128 checks it all."""
    count = int(os.environ.get("SEQLAB_REFERENCE_LINES", 1 if "cache" in setting else 3))
    articles, expected = (
        (real_data("t5_reference") / name).read_text(encoding="utf-8").split("\n")[:count]
        for name in ("articles.txt", "expected_t5_base.txt")
    )
    name = hub_model("google-t5/t5-base")
    found = predict(cli, name, articles, *REFERENCE, setting)
    assert len(found) == count
    assert list(map(bare, found)) == list(map(bare, expected))


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "google-bert/bert-base-cased"])
def test_bert_base_fills_masks_as_transformers_does(cli, hub_model, name):
    transformers = pytest.importorskip("transformers")
    texts = [
        "The capital of France is [MASK].",
        "[MASK] went to the café in 東京, and ordered a [MASK] of [MASK].",
        "Nothing is missing.",
    ]
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(hub_model(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    logits = theirs(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id]
    probabilities, ids = logits.softmax(dim=-1).max(dim=-1)

    answers = cli.predict(texts, f"pretrained={name}")
    fills = [fill for answer in answers for fill in answer["masks"]]
    assert [x["token"] for x in fills] == tokenizer.convert_ids_to_tokens(ids.tolist())
    assert [x["probability"] for x in fills] == pytest.approx(probabilities.tolist(), abs=1e-4)
    assert answers[0]["prediction"].replace("paris", "Paris") == "The capital of France is Paris."


@pytest.mark.parametrize(
    "name",
    [
        "google-t5/t5-small",
        "google-t5/t5-base",
        "google/flan-t5-small",
        "facebook/bart-large-cnn",
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/all-MiniLM-L6-v2",
    ],
)
def test_white_space_gives_the_tokens_of_transformers(hub_model, name):
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(hub_model(name))
    ours = Preprocessor(read_tokenizer(fetch(name, *TOKENIZER_FILES)))
    spaces = ["", " ", "  ", "\t", "\n", " \r\n", "\N{NBSP}", "\N{IDEOGRAPHIC SPACE}", "\u200b"]
    texts = [x.replace("_", space) for space in spaces for x in ("_", "a b_", "_a b", "a_b", "a_.")]
    assert ours.sources(texts)[0] == theirs(texts)["input_ids"]


def test_rouge_lsum_of_t5_small_which_writes_in_lower_case(cli, hub_model):
    data = "data=files", f"data.test={Path(__file__).with_name('t5_articles.jsonl')}"
    search = "prefix=summarize: ", "search.min_length=40", "search.max_length=60"
    run = cli.evaluate(f"pretrained={hub_model('google-t5/t5-small')}", *data, *search)
    assert metrics(run)["test/rougeLsum"] == pytest.approx(58.13, abs=0.005)
