import pytest

import seqlab
from seqlab.errors import InputError
from tests.conftest import SMALL
from tests.families import needs
from tests.helpers import best, last, metrics, records


@needs("bow")
def test_training_from_python_is_the_commands(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    config = seqlab.compose(*SMALL, "model=bow", "prefix=${a} ")
    config.optimizer.lr, config.monitor = 0.01, "val/acc"
    result = seqlab.train(config)
    command = cli.train_briefly("model=bow", "prefix=${a} ", "optimizer.lr=0.01", "monitor=val/acc")
    assert result.metrics == metrics(command)
    assert result.folder.parent == cli.folder / "logs/train/runs" != seqlab.train(config).folder

    more = seqlab.compose(f"ckpt_path={last(result.folder)}", "trainer.max_epochs=2")
    assert list(seqlab.train(more, "more").history["val/loss"]) == [1, 3]


@pytest.mark.parametrize("name", ["bow_run", "lstm_run"])
def test_a_loaded_run_repeats_its_predictions(request, name):
    run = request.getfixturevalue(name)
    tested = records(run / "predictions.jsonl")[:9]
    for model in seqlab.load(run), seqlab.load(best(run), batch_size=2):
        answers = model.predict([record["text"] for record in tested])
        assert [x["prediction"] for x in answers] == [x["prediction"] for x in tested]
    assert model.predict([]) == []


def test_load_takes_a_hub_name_and_its_settings(hub_model):
    model = seqlab.load(
        hub_model("google-t5/t5-small"), prefix="translate English to German: ", num_beams=2
    )
    assert model.predict(["Good morning."])[0]["prediction"] == "Guten Morgen."


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ("a text", "list of texts"),
        (["a", None], "Input 2 has nothing"),
        ([("a", "b")], "reads text"),
    ],
)
def test_predict_refuses_inputs_that_are_no_texts(bow_run, texts, cause):
    with pytest.raises(InputError, match=cause):
        seqlab.load(bow_run).predict(texts)


def test_load_and_compose_name_a_bad_setting():
    with pytest.raises(InputError, match="no setting batchsize"):
        seqlab.load("best.ckpt", batchsize=2)
    with pytest.raises(InputError, match="no checkpoint file"):
        seqlab.load("nowhere.ckpt")
    with pytest.raises(InputError, match=r"did you mean trainer\.max_epochs"):
        seqlab.compose("trainer.max_epoch=1")
