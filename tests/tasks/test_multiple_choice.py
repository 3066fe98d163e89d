import pytest

import seqlab
from seqlab.tasks.multiple_choice.fields import Choices, RightChoice
from tests.helpers import best, metrics, records, write_rows
from tests.tiny_chat import write_chat_model

ROWS = [
    {"text": "the cat eats", "choices": ["fish", "bones, and more bones", "é"], "label": 0},
    {"text": "What does the dog eat? ", "choices": ["fish", "bones"], "label": 1},
    {"text": "1 + 1", "choices": ["1", "2", "3", "4", "55"], "label": 1},
]


def right_choice(choices, cell):
    return RightChoice().parse_in_row(
        RightChoice().parse(cell), {"choices": Choices().parse(choices)}
    )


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
        ({"text": ["yes", "no"], "label": ["1", "2"]}, "1", 0),
    ],
)
def test_the_right_choice_is_a_name_a_number_a_text_or_a_letter(choices, cell, number):
    assert right_choice(choices, cell) == number


@pytest.mark.parametrize("cell", ["2", "-1", "C", "maybe"])
def test_a_right_choice_out_of_range_is_refused(cell):
    with pytest.raises(ValueError, match="its choices are 0 to 1"):
        right_choice(["yes", "no"], cell)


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
