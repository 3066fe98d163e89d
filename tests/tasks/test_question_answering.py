import gzip
import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.text import squad

import seqlab
from seqlab.data.examples import Context
from seqlab.data.preprocess import Preprocessor
from seqlab.data.wordpiece import WordPieces
from seqlab.tasks.question_answering import task as question_answering
from seqlab.tasks.question_answering.answers import Answers, squad_scores
from seqlab.tasks.question_answering.windows import windows_of
from tests.helpers import best, metrics, records, write_rows, write_splits
from tests.tiny_chat import write_chat_model

transformers = pytest.importorskip("transformers")

WORDS = ["cat", "dogs", "Rome", ",", "é"]
TOKENIZER = WordPieces(vocab_size=40).fit([WORDS])
CONTEXT = "Ada went to Rome, and then the dogs went to Rome."
ROWS = [
    {"question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]},
    {"question": "Where?", "answers": [{"text": "Rome", "answer_start": x} for x in (44, 12)]},
    {"question": "Why?", "answers": []},
]
TOY = "experiment=toy_question_answering", "seed=0"


def as_squad(rows):
    return {"version": "v2.0", "data": [{"paragraphs": [{"context": CONTEXT, "qas": rows}]}]}


@given(st.data(), st.lists(st.sampled_from(WORDS), min_size=1, max_size=40), st.integers(0, 5))
def test_windows_fit_cover_the_context_and_point_at_the_answer(data, words, overlap):
    text, place = " ".join(words), data.draw(st.integers(0, len(words) - 1))
    answer = {"text": words[place], "start": len(" ".join([*words[:place], ""]))}
    row = {"question": "cat " * data.draw(st.integers(0, 20)), "context": text, "answers": [answer]}
    context = Context(TOKENIZER, "", 16, {}, {"overlap": overlap}, Preprocessor(TOKENIZER))
    windows = windows_of(row, context)
    assert all(len(x["text"]) <= 16 for x in windows)
    read, spans = set(), []
    for window in windows:
        offset, own = window["offset"], window["context"]
        assert own == text[offset : offset + max(window["stops"])]  # and no more than that
        places = [
            (offset + a, offset + b) for a, b in zip(window["starts"], window["stops"], strict=True)
        ]
        read |= {(a, b) for a, b in places if a >= offset}
        spans += [(places[window["first"]][0], places[window["last"]][1])] * bool(window["first"])
    assert read == set(TOKENIZER.encode(text, add_special_tokens=False).offsets)
    assert set(spans) <= {(answer["start"], answer["start"] + len(answer["text"]))}
    assert spans or overlap < len(TOKENIZER.encode(words[place], add_special_tokens=False)) - 1


@given(*[st.lists(st.sampled_from(["The", "a", "cat", "cat's", "x.", " ", "-"])).map(" ".join)] * 3)
def test_the_scores_are_those_of_torchmetrics_squad(prediction, one, other):
    golds = [f"{one} cat", f"{other} x"]
    theirs = squad(
        {"prediction_text": prediction, "id": "0"},
        {"answers": {"text": golds, "answer_start": [0, 0]}, "id": "0"},
    )
    wanted = {name: float(percent) / 100 for name, percent in theirs.items()}
    assert squad_scores(prediction, golds) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    ("prediction", "references", "score"), [("", [], 1), ("cat", [], 0), ("", ["cat", "the"], 0)]
)
def test_only_an_empty_prediction_is_right_for_no_answer(prediction, references, score):
    assert squad_scores(prediction, references) == {"exact_match": score, "f1": score}


@pytest.mark.parametrize(
    ("cell", "start"),
    [
        ("Rome", 12),
        ("['Rome']", 12),
        ({"text": ["Rome"], "answer_start": [44]}, 44),
        ("[{'text': 'Rome', 'answer_start': 45.0}]", 44),
        ([{"text": "Rome", "answer_start": "13"}], 12),
    ],
)
def test_an_answer_is_the_nearest_place_that_has_its_text(cell, start):
    found = Answers().parse_in_row(Answers().parse(cell), {"context": CONTEXT})
    assert found == [{"text": "Rome", "start": start}]


@pytest.mark.slow
def test_squads_own_json_and_the_hubs_layout_are_the_same_rows(cli, trained):
    flat = [
        x
        | {
            "context": CONTEXT,
            "answers": {key: [y[key] for y in x["answers"]] for key in ("text", "answer_start")},
        }
        for x in ROWS
    ]
    write_rows(cli.folder / "flat.jsonl", flat)
    write_splits(cli.folder / "hub", test={key: [x[key] for x in flat] for key in flat[0]})
    (cli.folder / "a.json").write_text(json.dumps(as_squad(ROWS), indent=1))
    (cli.folder / "a.json.gz").write_bytes(gzip.compress(json.dumps(as_squad(ROWS)).encode()))
    sources = [f"data=files data.test={x}" for x in ("a.json", "a.json.gz", "flat.jsonl")]
    model = f"ckpt_path={best(trained(*TOY))}", "+data.context_column=context"
    runs = [cli.evaluate(*model, *x.split()) for x in [*sources, "data=hub data.path=hub"]]
    first, *others = (records(run / "predictions.jsonl") for run in runs)
    assert [x["reference"] for x in first] == [["Ada"], ["Rome", "Rome"], []]
    assert others == [first] * 3
    cli("predict", model[0], "input=a.json", "output=out.jsonl")
    assert [x["prediction"] for x in records(cli.folder / "out.jsonl")] == [
        x["prediction"] for x in first
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"answers": [{"text": "", "answer_start": 3}]}, "answers such as"),
        ({"answers": ["Paris"]}, "'Paris', which is not in its context"),
        ({}, "has no 'answers' column"),
    ],
)
def test_a_bad_question_is_reported_with_its_file_and_place(cli, row, cause):
    (cli.folder / "a.json").write_text(json.dumps(as_squad([ROWS[0], {"question": "?"} | row])))
    message = cli.error("train", "model=hf_spans", "data=files", "data.train=a.json")
    assert "a.json, item 2" in message and cause in message


@pytest.mark.slow
def test_the_export_finds_the_same_spans_and_is_asked_whether_it_may_give_no_answer(cli, trained):
    run = trained(*TOY)
    tested = records(run / "predictions.jsonl")
    assert any(x["prediction"] == "" and x["reference"] == [] for x in tested)
    cli("export", f"ckpt_path={best(run)}", "output=out")
    theirs = transformers.AutoModelForQuestionAnswering.from_pretrained(cli.folder / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "out")
    inputs = tokenizer("Who was there?", "we saw Austin", return_tensors="pt")
    with torch.no_grad():
        output = theirs(**inputs)
    (ours,) = seqlab.load(run).predict([("Who was there?", "we saw Austin")])
    first, last = (inputs.char_to_token(0, x, 1) for x in (ours["start"], ours["end"] - 1))
    score = float(output.start_logits[0, first] + output.end_logits[0, last])
    assert (ours["prediction"], ours["score"]) == ("Austin", pytest.approx(score, abs=1e-4))

    flags = "pretrained=out", "data=toy_questions", "max_source_length=24", "+task.overlap=4"
    assert "set task.no_answer=true" in cli.error("eval", *flags)
    again = cli.evaluate(*flags, "task.no_answer=true")
    assert metrics(again)["test/f1"] == pytest.approx(metrics(run)["test/f1"])


@pytest.mark.slow
def test_distilbert_finds_an_answer_in_any_window_of_a_long_context(hub_model):
    model = seqlab.load(hub_model("distilbert/distilbert-base-cased-distilled-squad"))
    filler, fact = "It rained all day. " * 90, "The treaty was signed in Lisbon. "
    answers = model.predict(
        [("Where was the treaty signed?", x) for x in (fact + filler, filler + fact)]
    )
    assert [(x["prediction"], x["start"]) for x in answers] == [("Lisbon", 25), ("Lisbon", 1735)]


def test_answers_that_numpy_wrote_as_a_list_stay_apart():
    assert [x["text"] for x in Answers().parse("['Rome' 'in Rome']")] == ["Rome", "in Rome"]


def starts(context, cell, **others):
    found = Answers().parse_in_row(Answers().parse(cell), {"context": context, **others})
    return [answer["start"] for answer in found]


@pytest.mark.parametrize(
    ("context", "cell", "wanted"),
    [
        ("Martin teaches art.", "art", [15]),
        ("The artist likes art.", "art", [17]),
        ("In the 1990s.", "1990", [7]),
        ("他住在北京市。北京。", "北京", [3]),
        ("Martin teaches art.", [{"text": "art", "answer_start": 1}], [1]),
        ("In New York.", ["NYC", "New York", "ork"], [None, 3, None]),
        ("Anything.", [{"text": "", "answer_start": -1}], []),
    ],
)
def test_an_answer_without_a_position_is_no_part_of_another_word(context, cell, wanted):
    assert starts(context, cell) == wanted


def test_an_answer_that_is_only_within_a_word_is_refused():
    with pytest.raises(ValueError, match="not in its context"):
        starts("Martin teaches.", "art")


@pytest.mark.slow
def test_aliases_and_impossible_questions_are_scored_and_windows_come_in_parts(
    cli, hub_model, monkeypatch
):
    rows = [
        {"question": "Who went to Rome?", "answers": ["Lovelace", "Ada"], "is_impossible": False},
        {"question": "Where did Ada go?", "answers": ["Rome"], "is_impossible": True},
    ]
    (cli.folder / "test.json").write_text(json.dumps(as_squad(rows)))
    model = f"pretrained={hub_model('distilbert/distilbert-base-cased-distilled-squad')}"
    flags = model, "data=files", "data.test=test.json", "task.no_answer=true"
    found = records(cli.evaluate(*flags) / "predictions.jsonl")
    assert [(x["reference"], x["exact_match"]) for x in found] == [
        (["Lovelace", "Ada"], 1),
        ([], 0),
    ]

    flags += "max_source_length=16", "+task.overlap=2"
    whole = records(cli.evaluate(*flags) / "predictions.jsonl")
    monkeypatch.setattr(question_answering, "AT_ONCE", 1)
    parts = records(cli.evaluate(*flags) / "predictions.jsonl")
    assert [x["score"] for x in parts] == pytest.approx([x["score"] for x in whole], abs=1e-4)
    assert all(CONTEXT[x["start"] : x["end"]] == x["prediction"] for x in parts if x["prediction"])


@pytest.mark.slow
def test_an_answer_does_not_start_with_the_space_of_its_token(cli):
    rows = [{"question": "Who?", "context": "and the dog eats", "answers": "dog"}] * 4
    files = (
        f"data.{x}={write_rows(cli.folder / 'a.jsonl', rows)}"
        for x in ("train", "validation", "test")
    )
    config = transformers.GPT2Config(vocab_size=290, n_embd=16, n_layer=1, n_head=1, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(write_chat_model(cli.folder / "base"))
    start = "model=hf_spans", "init_from=base", "seed=0"
    flags = "max_source_length=32", "task.overlap=4", "optimizer.lr=0.02", "trainer.max_epochs=15"
    (first, *_) = records(cli.train(*start, "data=files", *files, *flags) / "predictions.jsonl")
    assert (first["prediction"], first["start"], first["end"]) == ("dog", 8, 11)
