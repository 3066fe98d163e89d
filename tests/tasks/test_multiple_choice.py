from pathlib import Path

import pytest
import yaml
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab.data.module import TextDataModule
from seqlab.tasks.multiple_choice import MultipleChoice
from seqlab.tasks.multiple_choice.fields import Choices, RightChoice
from seqlab.tasks.placeholders import filled
from tests.helpers import best, metrics, records, write_rows
from tests.tiny_chat import write_chat_model

ROWS = [
    {"text": "the cat eats", "choices": ["fish", "bones, and more bones", "é"], "label": 0},
    {"text": "What does the dog eat? ", "choices": ["fish", "bones"], "label": 1},
    {"text": "1 + 1", "choices": ["1", "2", "3", "4", "55"], "label": 1},
]


def right_choices(rows, names=(), codes=None, **options):
    """`rows` are pairs of the choices and the label."""
    rows = [{"choices": Choices().parse(x), "label": RightChoice().parse(y)} for x, y in rows]
    field = RightChoice(**options).for_split(rows, (names, codes or {}))
    return [field.parse_in_row(row["label"], row) for row in rows]


def harness_log_likelihoods(model, prompts, rows):
    pytest.importorskip("lm_eval")
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    pairs = [(x, f" {choice}") for x, row in zip(prompts, rows, strict=True) for choice in row]
    requests = [Instance("loglikelihood", {}, pair, i) for i, pair in enumerate(pairs)]
    peer = HFLM(str(model), device="cpu", dtype="float32", batch_size=4)
    return [value for value, _ in peer.loglikelihood(requests, disable_tqdm=True)]


def log_likelihoods(run):
    return [x for record in records(run / "predictions.jsonl") for x in record["log_likelihoods"]]


def scored(cli, *flags, rows=ROWS):
    folder = cli.folder / "base"
    model = f"pretrained={folder if folder.exists() else write_chat_model(folder)}"
    data = "data=files", f"data.test={write_rows(cli.folder / 'test.jsonl', rows)}"
    return model, "task=multiple_choice", *data, *flags


@pytest.mark.parametrize(
    ("choices", "cell", "number"),
    [
        ('["a", "b"]', "1", 1),
        ("['a' 'b']", "0.0", 0),
        (["yes", "no"], "no", 1),
        (["yes", "no"], "B", 1),
        (["yes", "no"], "2", 1),
        (["Yes", "No"], "false", 1),
        ([{"text": "yes", "label": "x"}, {"text": "no", "label": "y"}], "y", 1),
        ({"text": ["yes", "no"], "label": ["1", "2"]}, "1", 0),
    ],
)
def test_the_right_choice_is_a_name_a_number_a_text_or_a_letter(choices, cell, number):
    assert right_choices([(choices, cell)]) == [number]


@pytest.mark.parametrize("cell", ["3", "-1", "C", "maybe"])
def test_a_right_choice_out_of_range_is_refused(cell):
    with pytest.raises(ValueError, match="is no name, number, text or letter"):
        right_choices([(["yes", "no"], cell)])


@given(
    st.lists(st.tuples(st.permutations("0123A"), st.integers(0, 4)), min_size=1, max_size=5),
    st.sampled_from(["number", "text", "letter"]),
)
def test_a_file_is_read_in_the_one_format_that_it_was_written_in_or_is_refused(rows, written):
    spelt = {"number": lambda _, i: i, "text": list.__getitem__, "letter": lambda _, i: "ABCDE"[i]}
    cells, wanted = [(x, spelt[written](x, i)) for x, i in rows], [i for _, i in rows]
    assert right_choices(cells, given=written) == wanted
    try:
        assert right_choices(cells) == wanted
    except ValueError as error:
        assert "set task.label_format=" in str(error)


def test_a_label_is_a_text_in_all_rows_or_in_none():
    digits = [*"1234"], "2"
    assert right_choices([(["stones", "meat"], "meat"), digits]) == [1, 1]
    with pytest.raises(ValueError, match="one choice as a number and another as a text"):
        right_choices([digits])
    with pytest.raises(ValueError, match="need one format"):
        right_choices([(["stones", "meat"], "meat"), (["stones", "meat"], "A")])


def test_a_row_with_too_many_choices_is_refused():
    with pytest.raises(ValueError, match="500,000 choices are over the limit of 1,000"):
        Choices().parse(["a"] * 500_000)


@pytest.mark.slow
def test_a_right_choice_out_of_range_is_reported_with_its_file_and_line(cli):
    message = cli.error("eval", *scored(cli, rows=[ROWS[0], ROWS[1] | {"label": 2}]))
    assert "test.jsonl, line 2 has the right choice '2'" in message


@pytest.mark.slow
def test_each_log_likelihood_is_the_harnesss_with_and_without_shots(cli):
    run, choices = cli.evaluate(*scored(cli)), [x["choices"] for x in ROWS]
    prompts = [f"Question: {x['text']}\nAnswer:" for x in ROWS]
    shot = {"text": "the owl eats", "choices": ["grass", "mice"], "label": 1}
    files = [
        f"data.{x}={write_rows(cli.folder / 'a.jsonl', [shot])}" for x in ("train", "validation")
    ]
    with_shot = cli.evaluate(*scored(cli, "task.shots=1", "task.template=Q: {text} -> ", *files))
    prompts += [f"Q: the owl eats ->  mice\n\nQ: {x['text']} -> " for x in ROWS]
    wanted = harness_log_likelihoods(cli.folder / "base", prompts, choices * 2)
    assert log_likelihoods(run) + log_likelihoods(with_shot) == pytest.approx(wanted, abs=1e-4)

    for name, size in ("acc", lambda text: 1), ("acc_norm", len):
        values = iter(wanted)
        by_row = [[next(values) / size(text) for text in row] for row in choices]
        hits = [x.index(max(x)) == row["label"] for x, row in zip(by_row, ROWS, strict=True)]
        assert metrics(run)[f"test/{name}"] == pytest.approx(sum(hits) / 3)


@pytest.mark.slow
def test_gpt2_on_arc_easy_has_the_harnesss_log_likelihoods(cli, hub_model, real_data):
    rows, name = records(real_data("files") / "arc_easy/test.jsonl")[:6], "openai-community/gpt2"
    columns = "data.text_column=query", "data.label_column=gold", "task.template={text}\nAnswer:"
    run = cli.evaluate(*scored(cli, *columns, rows=rows)[1:], f"pretrained={hub_model(name)}")
    prompts = [f"{x['query']}\nAnswer:" for x in rows]
    wanted = harness_log_likelihoods(name, prompts, [x["choices"] for x in rows])
    assert log_likelihoods(run) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.slow
def test_shots_come_from_train_never_show_a_row_its_answer_and_stay_in_the_checkpoint(cli):
    assert "no train split" in cli.error("eval", *scored(cli, "task.shots=1"))
    flags = "data.train=test.jsonl", "data.validation=test.jsonl", "task.shots=2", "model=hf_causal"
    run = cli.train(*scored(cli, *flags)[1:], "init_from=base", "trainer.max_epochs=1")
    model, seen = seqlab.load(run), []
    model.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].tolist()))
    for row, tested in zip(ROWS, records(run / "predictions.jsonl"), strict=True):
        (answer,) = model.predict([row])
        assert answer["log_likelihoods"] == pytest.approx(tested["log_likelihoods"], abs=1e-4)
        prompt = model.preprocessor.tokenizer.decode(seen[-1])
        assert [prompt.count(f"Question: {x['text']}") for x in ROWS] == [1, 1, 1]
    without = cli.evaluate(f"ckpt_path={best(run)}", "task.shots=0")
    assert log_likelihoods(without) != pytest.approx(log_likelihoods(run), abs=1e-2)


@pytest.mark.slow
def test_an_evaluation_draws_its_shots_from_the_training_rows_that_it_names(cli):
    others = [x | {"text": f"say {x['text']}"} for x in ROWS]
    other = f"data.train={write_rows(cli.folder / 'other.jsonl', others)}"
    flags = "data.validation=test.jsonl", "task.shots=2"
    training = "data.train=test.jsonl", "model=hf_causal", "init_from=base", "optimizer.lr=0"
    run = cli.train(*scored(cli, *flags, *training)[1:], "trainer.max_epochs=1")
    model, before = f"ckpt_path={best(run)}", pytest.approx(log_likelihoods(run), abs=1e-4)

    for typed in [other], [other, "data.seed=7"]:
        wanted = log_likelihoods(cli.evaluate(*scored(cli, *flags, *typed)))
        assert before != wanted
        assert log_likelihoods(cli.evaluate(model, *typed)) == pytest.approx(wanted, abs=1e-4)
    for typed in ["data.batch_size=1"], ["data=files", "data.test=test.jsonl"]:
        assert log_likelihoods(cli.evaluate(model, *typed)) == before


QUIZ = [["Which one barks?", "cat", "dog", "None", "1.50", "B"], ["2 + 2", "4", "5", "6", "", "A"]]
BOOLQ = [
    {"question": "is ice cold", "passage": "Ice is frozen {question}.", "answer": True},
    {"question": "is fire wet", "passage": "Fire dries things.", "answer": False},
]
BLANKS = [
    {
        "sentence": "The cat left the dog as the _ ate.",
        "option1": "cat",
        "option2": "dog",
        "answer": x,
    }
    for x in "21"
]


def references(run):
    return [x["reference"] for x in records(run / "predictions.jsonl")]


@pytest.mark.slow
def test_mmlus_csv_is_scored_by_its_texts_or_by_its_letters_as_in_the_harness(cli):
    apply_template = pytest.importorskip("lm_eval.utils").apply_template

    (cli.folder / "mmlu.csv").write_text("".join(",".join(row) + "\n" for row in QUIZ))
    flags = *scored(cli)[:3], "data.test=mmlu.csv", "data.header=[text,A,B,C,D,label]"
    texts = cli.evaluate(*flags, "data.choices_column=[A,B,C,D]")
    template = "{text}\nA. {A}\nB. {B}\nC. {C}\nD. {D}\nAnswer:"
    letters = cli.evaluate(*flags, "data.label_names=[A,B,C,D]", f"task.template='{template}'")
    assert references(texts) == references(letters) == [1, 0]

    theirs = harness_task("mmlu/default/_default_template_yaml")["doc_to_text"]
    prompts = [f"Question: {x[0]}\nAnswer:" for x in QUIZ]
    prompts += [apply_template(theirs, {"question": x[0], "choices": x[1:5]}) for x in QUIZ]
    choices = [[*filter(None, x[1:5])] for x in QUIZ] + ["ABCD"] * 2
    wanted = harness_log_likelihoods(cli.folder / "base", prompts, choices)
    assert log_likelihoods(texts) + log_likelihoods(letters) == pytest.approx(wanted, abs=1e-4)

    model, *read = flags[0], "task=multiple_choice", "input=mmlu.csv", "header=[text,A,B,C,D,label]"
    cli("predict", model, *read, "+choices_field=[A,B,C,D]", "output=predictions.jsonl")
    assert log_likelihoods(cli.folder) == pytest.approx(log_likelihoods(texts), abs=1e-4)


def harness_task(name):
    path = Path(pytest.importorskip("lm_eval").__file__).parent / "tasks" / name
    return yaml.load(path.read_text(), yaml.BaseLoader)


@pytest.mark.slow
def test_boolq_shows_its_passage_as_in_the_harness_also_in_shots_and_new_inputs(cli):
    apply_template = pytest.importorskip("lm_eval.utils").apply_template

    flags = ["data.label_column=answer", "data.label_names=[no,yes]"]
    flags += ["task.template='{passage}\nQuestion: {question}?\nAnswer:'"]
    run, theirs = (
        cli.evaluate(*scored(cli, *flags, rows=BOOLQ)),
        harness_task("super_glue/boolq/default.yaml"),
    )
    prompts = [apply_template(theirs["doc_to_text"], row) for row in BOOLQ]
    wanted = harness_log_likelihoods(cli.folder / "base", prompts, [theirs["doc_to_choice"]] * 2)
    assert references(run) == [1, 0] and log_likelihoods(run) == pytest.approx(wanted, abs=1e-4)
    assert "Fire dries" in records(run / "predictions.jsonl")[1]["text"]

    flags += [
        "data.train=test.jsonl",
        "data.validation=test.jsonl",
        "task.shots=1",
        "optimizer.lr=0",
    ]
    start = "model=hf_causal", "init_from=base", "trainer.max_epochs=1"
    run = cli.train(*scored(cli, *flags, rows=BOOLQ)[1:], *start)
    shown = [f"{prompts[1]} no\n\n{prompts[0]}", f"{prompts[0]} yes\n\n{prompts[1]}"]
    wanted = harness_log_likelihoods(cli.folder / "base", shown, [["no", "yes"]] * 2)
    again = [x for answer in seqlab.load(run).predict(BOOLQ) for x in answer["log_likelihoods"]]
    assert log_likelihoods(run) + again == pytest.approx(wanted * 2, abs=1e-4)


@pytest.mark.slow
def test_winogrande_scores_the_text_after_its_blank_as_in_the_harness(cli):
    pytest.importorskip("lm_eval")
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks.winogrande import preprocess_winogrande as theirs

    flags = "data.text_column=sentence", "data.choices_column=[option1,option2]", "task.blank=_"
    run = cli.evaluate(
        *scored(cli, *flags, "data.label_column=answer", "task.template={text}", rows=BLANKS)
    )
    pairs = [
        (x, f" {theirs.doc_to_target(row)}") for row in BLANKS for x in theirs.doc_to_choice(row)
    ]
    peer = HFLM(str(cli.folder / "base"), device="cpu", dtype="float32")
    wanted = peer.loglikelihood([Instance("loglikelihood", {}, x, 0) for x in pairs], True)
    assert references(run) == [*map(theirs.doc_to_text, BLANKS)]
    assert log_likelihoods(run) == pytest.approx([value for value, _ in wanted], abs=1e-4)


@pytest.mark.slow
def test_arcs_objects_and_labels_from_1_load_with_settings(cli):
    choices = [{"text": "cat", "label": "A"}, {"text": "dog", "label": "B"}]
    rows = [{"question": {"stem": "Which barks?", "choices": choices}, "answerKey": "B"}]
    flags = "data.text_column=question.stem", "data.choices_column=question.choices"
    run = cli.evaluate(*scored(cli, *flags, "data.label_column=answerKey", rows=rows))
    assert references(run) == [1]
    rows = [{"text": "Which barks?", "choices": ["dog", "cat", "owl"], "label": x} for x in "12"]
    for setting in "data.label_names={1:a,2:b}", "task.label_format=number_from_1":
        assert references(cli.evaluate(*scored(cli, setting, rows=rows))) == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "cause"), [("{passage} {text}", "no 'passage' column"), ("{label}", "cannot show")]
)
def test_a_placeholder_that_cannot_be_filled_is_refused(cli, template, cause):
    assert cause in cli.error("eval", *scored(cli, f"task.template='{template}'"))


def test_braces_that_name_no_column_stay_text():
    assert filled('{{a}} {"a": {a}} {}', {"a": "{a}"}) == '{a} {"a": {a}} {}'


def test_a_data_set_has_its_choices_in_columns_and_its_splits_follow_the_format_of_train():
    class Blanks(TextDataModule):
        def load(self):
            return {"test": Dataset.from_list(BLANKS[1:]), "train": Dataset.from_list(BLANKS)}

    data = Blanks("sentence", label_column="answer", choices_column=["option1", "option2"])
    data.use_fields(MultipleChoice.fields)
    (rows,) = data.split("test").chunks()
    assert (rows["choices"], rows["label"]) == ([["cat", "dog"]], [0])
