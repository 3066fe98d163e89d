import json
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics as seqeval

import seqlab
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import BytePairs
from seqlab.data.words import Words, overlapping_windows, words_of
from seqlab.models.lstm_tagger import LstmTagger
from seqlab.tasks.tagging.spans import mark_entities, spans_of
from tests.helpers import best, from_stored, metrics, records, slow_but_the_first

TOKENIZER = BytePairs(270).fit([["the cat sat on the mat"]])
tags = st.lists(st.sampled_from(["O", *(f"{x}-{y}" for x in "BIES" for y in ("PER", "A-B"))]))
sentences = st.lists(st.lists(st.text(max_size=6), max_size=12), min_size=1, max_size=4)


@pytest.fixture
def lstm_tagger_run(trained):
    return trained("experiment=toy_tagging", "seed=0", "data.eval_size=50")


def collated(sentences, window):
    field = Words()
    columns = field.tokenise(sentences, Preprocessor(TOKENIZER, max_source_length=window))
    cached = field.to_cache("text", list(zip(*columns, strict=True)))
    rows = [dict(zip(cached, row, strict=True)) for row in zip(*cached.values(), strict=True)]
    return field.collate([field.from_cache("text", row) for row in rows])


@given(tags)
def test_spans_are_those_of_seqeval(tags):
    theirs = seqeval.sequence_labeling.get_entities(tags)
    assert [(x.kind, x.start, x.stop - 1) for x in spans_of(tags)] == theirs


@pytest.mark.parametrize(
    "written", ["I-A I-A B-A O I-B", "B-A I-A B-A O B-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"]
)
def test_each_scheme_gives_the_same_entities(written):
    assert spans_of(written.split()) == [("A", 0, 2), ("A", 2, 3), ("B", 4, 5)]
    assert mark_entities(written.split()) and not mark_entities(["S", "E", "NOUN", "-LRB-"])


@given(st.lists(st.integers(1, 6)), st.integers(6, 20))
def test_windows_fit_and_score_each_word_once(sizes, room):
    windows = list(overlapping_windows(sizes, room))
    assert [i for _, first, last, _ in windows for i in range(first, last)] == [*range(len(sizes))]
    assert all(a <= b < c <= d and sum(sizes[a:d]) <= room for a, b, c, d in windows)
    assert len(windows) == 1 or not 0 < sum(sizes) <= room


@given(sentences, st.sampled_from([None, 3, 12]))
def test_each_word_has_its_own_first_token_whatever_the_tokenizer_does(sentences, window):
    windows, scored, _ = collated(sentences, window)
    firsts = windows.word_ids()[windows.sizes.cumsum(0) - windows.sizes][scored]
    alone = (TOKENIZER.encode(x, add_special_tokens=False).ids for s in sentences for x in s)
    assert firsts.tolist() == [ids[0] if ids else TOKENIZER.token_to_id("<unk>") for ids in alone]
    assert windows.lengths.sum() == len(windows.ids) and windows.lengths.max() <= (window or 999)


@given(sentences)
def test_the_lstm_tags_a_window_alike_in_any_batch(sentences):
    model, windows = LstmTagger(270, 3, 4, 4, 4, width=4).eval(), collated(sentences, 12).windows
    torch.testing.assert_close(model(windows), torch.cat([*map(model, windows.split(1))]))


def test_raw_text_is_divided_into_words():
    text = "Jean-Luc's U.S. trip,\tdon't: $3.50 (北京) cafe\u0301 👍🏽"
    assert (
        "|".join(words_of(text))
        == "Jean-Luc|'s|U.S.|trip|,|don't|:|$|3.50|(|北|京|)|cafe\u0301|👍🏽"
    )


def test_the_lstm_learns_and_finds_entities_in_raw_text(cli, lstm_tagger_run):
    assert metrics(lstm_tagger_run)["test/entity_f1"] > 0.95
    text = "then  Florence Jordan went to New Austin"
    answer, blank = cli.predict([text, ""], f"ckpt_path={best(lstm_tagger_run)}")
    found = [(x["label"], x["text"], text[x["start"] : x["end"]]) for x in answer["entities"]]
    assert found == [("PER", *["Florence Jordan"] * 2), ("LOC", *["New Austin"] * 2)]
    assert (blank["words"], blank["prediction"]) == ([], [])
    (listed,) = seqlab.load(lstm_tagger_run).predict([text.split()])
    assert listed == {"words": text.split(), "prediction": answer["prediction"]}


@pytest.mark.parametrize("model", slow_but_the_first(["lstm_tagger", "bert_tagger", "hf_tagger"]))
def test_scores_are_seqevals_with_long_sentences_in_windows(cli, model):
    flags = f"model={model}", "max_source_length=6", "data.eval_size=40", "data.train_size=400"
    run = cli.train_briefly(*flags, "data.batch_size=8")
    rows, scores = records(run / "predictions.jsonl"), metrics(run)
    assert all(len(x["words"]) == len(x["prediction"]) == len(x["reference"]) for x in rows)
    columns = [[x[key] for x in rows] for key in ("reference", "prediction")]
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "entity_f1": seqeval.f1_score(*columns),
            "entity_precision": seqeval.precision_score(*columns),
            "entity_recall": seqeval.recall_score(*columns),
            "token_acc": seqeval.accuracy_score(*columns),
            "f1/PER": seqeval.f1_score(*columns, average=None)[1],
        }
    assert 0 < expected["entity_f1"] < 1
    for name, value in expected.items():
        reported = from_stored(rows, name)
        assert [scores[f"test/{name}"], reported] == pytest.approx([value] * 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "Jordan B-PER\nleft O\nU.S. B-GPE\n"),
        ("a.csv", "text,label\nJordan left U.S.,B-PER O B-GPE\n"),
        ("a.tsv", "text\tlabel\n['Jordan', 'left', 'U.S.']\t['B-PER' 'O' 'B-GPE']\n"),
        ("a.jsonl", '{"text": ["Jordan", "left", "U.S."], "label": [1, 0, 2]}'),
    ],
)
def test_any_file_of_tags_and_a_tag_that_the_lstm_never_saw(
    cli, lstm_tagger_run, capsys, name, content
):
    (cli.folder / name).write_text(content)
    flags = f"ckpt_path={best(lstm_tagger_run)}", "data=files", f"data.test={name}"
    run = cli.evaluate(*flags, "data.label_names=[O,B-PER,B-GPE]")
    (row,) = records(run / "predictions.jsonl")
    assert (row["words"], row["reference"]) == (["Jordan", "left", "U.S."], ["B-PER", "O", "B-GPE"])
    assert metrics(run)["test/support/GPE"] == 1 and metrics(run)["test/f1/GPE"] == 0
    assert "1 of the 3 words have a tag that the model lacks" in capsys.readouterr().out


def test_the_lstm_refuses_too_few_tags_and_predicts_a_file_with_none(cli, lstm_tagger_run):
    rows = [{"text": ["a"], "label": ["O"]}, {"text": ["a", "b"], "label": ["O"]}]
    (cli.folder / "a.json").write_text(json.dumps(rows))
    flags = f"ckpt_path={best(lstm_tagger_run)}", "data=files"
    assert "item 2 has 2 words and 1 tags" in cli.error("eval", *flags, "data.test=a.json")
    (cli.folder / "a.conll").write_text("Jordan\nleft\nAustin\n")
    (row,) = records(cli.evaluate(*flags, "data.test=a.conll") / "predictions.jsonl")
    assert row["prediction"] == ["B-PER", "O", "B-LOC"] and "reference" not in row


def their_tags(folder, sentences):
    """By each word's first piece."""
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    for words in sentences:
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        best_tags = model(**inputs).logits[0].argmax(dim=-1).tolist()
        firsts = map(inputs.word_ids().index, range(len(words)))
        yield [model.config.id2label[best_tags[i]] for i in firsts]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bert_tagger", "hf_tagger"])
def test_an_exported_tagger_tags_alike_in_transformers_and_comes_back(cli, model):
    run = cli.train_briefly(f"model={model}", "data.train_size=400", "data.batch_size=8")
    cli("export", f"ckpt_path={best(run)}", "output=exported")
    rows = records(run / "predictions.jsonl")
    words, ours = ([x[key] for x in rows] for key in ("words", "prediction"))
    assert list(their_tags(cli.folder / "exported", words)) == ours
    assert [x["prediction"] for x in seqlab.load(cli.folder / "exported").predict(words)] == ours
    tuned = cli.train_briefly(f"model={model}", "init_from=exported", "test_before=true")
    assert metrics(tuned)["before/loss"] == pytest.approx(metrics(run)["test/loss"], rel=1e-5)


def test_a_bert_from_the_hub_scores_and_predicts(cli, hub_model, real_data):
    name = hub_model("dslim/bert-base-NER")
    whole = (real_data("files") / "conll2003/eng.testb").read_text()
    (cli.folder / "a.conll").write_text("\n\n".join(whole.split("\n\n")[:40]))
    run = cli.evaluate(f"pretrained={name}", "data=files", "data.test=a.conll")
    rows = records(run / "predictions.jsonl")
    assert [x["prediction"] for x in rows] == list(their_tags(name, [x["words"] for x in rows]))
    assert metrics(run)["test/entity_f1"] > 0.8
    (answer,) = cli.predict(["Angela Merkel's visit to New York."], f"pretrained={name}")
    found = [(x["label"], x["start"], x["end"]) for x in answer["entities"]]
    assert found == [("PER", 0, 13), ("LOC", 25, 33)]
