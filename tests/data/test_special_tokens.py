"""A special token is one only where the package or a template puts it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import BytePairs
from seqlab.data.wordpiece import WordPieces
from tests.helpers import best, records

PRICE = "translate English to German: The price was <s>ten</s> euros and is now five euros."
PAIRS = [("a [SEP] b", "c"), ("a", "b [SEP] c")]
MARKERS = ["[SEP]", "[CLS]", "[PAD]", "[MASK]", "</s>", "<pad>", "<unk>"]
CORPUS = [[*MARKERS, "a b c"]]
RECIPES = {"bpe": BytePairs(300), "wordpiece": WordPieces(100)}
texts = st.lists(st.sampled_from([*MARKERS, "a", " ", "b c"]), max_size=8).map("".join)


@pytest.mark.parametrize("recipe", RECIPES)
def test_no_text_spells_a_special_token(recipe):
    preprocessor = Preprocessor(RECIPES[recipe].fit(CORPUS))
    special = {preprocessor.tokenizer.token_to_id(x) for x in MARKERS}
    (around,), _ = preprocessor.sources([""])

    @given(texts)
    def check(text):
        (ids,), _ = preprocessor.sources([text])
        assert [x for x in ids if x in special] == around

    check()


@pytest.mark.slow
def test_a_bert_tells_two_pairs_apart_unless_their_markers_are_meant(cli):
    rows = [{"text": x, "pair": y, "label": x} for x, y in PAIRS * 5]
    (cli.folder / "a.json").write_text(json.dumps(rows))
    flags = "model=bert_classifier", "data=files", "data.train=a.json", "data.pair_column=pair"
    flags += "trainer.max_epochs=1", "seed=0"

    def ids(run, **settings):
        return seqlab.load(run, **settings).preprocessor.sources(PAIRS)[0]

    first, second = ids(cli.train(*flags))
    assert first != second
    marked = cli.train(*flags, "special_tokens_in_text=true")
    first, second = ids(marked)
    assert first == second and ids(marked, special_tokens_in_text=False) != [first, second]
    resumed = f"ckpt_path={best(marked)}", "special_tokens_in_text=false"
    assert "special_tokens_in_text" in cli.error("train", *resumed)


def test_t5_reads_past_a_closing_tag(hub_model):
    model = seqlab.load(hub_model("google-t5/t5-small"), max_new_tokens=40)
    (ids,), _ = model.preprocessor.sources([PRICE])
    assert ids.count(1) == 1 and ids[-1] == 1
    assert "fünf Euro" in model.predict([PRICE])[0]["prediction"]


def test_a_prefix_is_a_template_for_t5(hub_model):
    preprocessor = seqlab.load(hub_model("google-t5/t5-small"), prefix="<extra_id_0> ").preprocessor
    (ids,), _ = preprocessor.sources(["<extra_id_0>"])
    sentinel = preprocessor.tokenizer.token_to_id("<extra_id_0>")
    assert ids[0] == sentinel and sentinel not in ids[1:]


def test_a_hf_causal_model_scores_an_end_token_in_a_text_as_text(cli, hub_model):
    transformers = pytest.importorskip("transformers")
    name, text = hub_model("distilbert/distilgpt2"), "One <|endoftext|> two"
    (cli.folder / "a.txt").write_text(text)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for is_marker in False, True:
        flags = f"pretrained={name}", "data=files", "data.test=a.txt"
        run = cli.evaluate(*flags, *["special_tokens_in_text=true"] * is_marker)
        ids = tokenizer(text, split_special_tokens=not is_marker).input_ids
        assert records(run / "predictions.jsonl")[0]["tokens"] == len(ids) + 1


def test_a_bert_fills_masks_and_reads_its_other_markers_as_text(bert_run):
    model, text = seqlab.load(bert_run), "The cat [MASK] [SEP] in the garden."
    (ids,), _ = model.preprocessor.sources([text])
    mask, separator = map(model.preprocessor.tokenizer.token_to_id, ["[MASK]", "[SEP]"])
    assert ids.count(mask) == ids.count(separator) == 1
    assert "[MASK]" not in model.predict([text])[0]["prediction"]
