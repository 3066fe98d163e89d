"""What each toy experiment has to do, from the command line to its last file."""

import signal
from typing import NamedTuple

import pytest
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import seqlab
from seqlab.data.batch import Batch
from seqlab.training.accumulation import MicroBatch
from tests import stand_in_device as device
from tests.conftest import ROOT
from tests.helpers import DDP, assert_same_run, best, last, metrics, records, stored, write_rows
from tests.processes import Killer, launch
from tests.test_stand_in_device import TINY, on_device, process  # noqa: F401

pytestmark = pytest.mark.slow


class Toy(NamedTuple):
    score: str
    reaches: float  # at least this, or for a loss at most
    dropout: str = ""  # settings that make a resume depend on the random state
    no_dropout: str = ""  # settings under which two processes draw nothing
    training: str = ""  # a shorter run, where the whole one takes long


STILL_ENCODER = (
    "+model.config_overrides.hidden_dropout_prob=0 "
    "+model.config_overrides.attention_probs_dropout_prob=0"
)
TOYS = {
    "toy_bow": Toy("acc", 0.95),
    "toy_bert": Toy("hidden_loss", 2.5),
    "toy_chat": Toy("exact_match", 0.85),
    "toy_gpt": Toy("loss", 0.8, dropout="model.dropout=0.1 max_source_length=32"),
    "toy_lora": Toy("acc", 0.85),
    "toy_multilabel": Toy("micro_f1", 0.85),
    "toy_multiple_choice": Toy("acc", 0.85),
    "toy_preference": Toy("reward_acc", 0.85),
    "toy_question_answering": Toy("f1", 0.85, no_dropout=STILL_ENCODER),
    "toy_regression": Toy("pearson", 0.85),
    "toy_retrieval": Toy("ndcg_at_10", 0.85, no_dropout=STILL_ENCODER),
    "toy_reward": Toy("reward", 0.85, dropout="model.dropout=0.1 task.kl_weight=0.1"),
    "toy_seq2seq": Toy("exact_match", 0.95, dropout="model.dropout=0.2"),
    "toy_t5": Toy("loss", 1.5, training="trainer.max_epochs=1 data.eval_size=20"),
    "toy_tagging": Toy("entity_f1", 0.85),
    "toy_transformer": Toy("loss", 1.5, training="trainer.max_epochs=1 data.eval_size=20"),
}
# BERT's masks and the other toys' dropout differ by rank. test_accumulation.py has their gradients.
SAME_ON_TWO_PROCESSES = ["toy_chat", "toy_lora", "toy_multiple_choice", "toy_preference"]
SAME_ON_TWO_PROCESSES += ["toy_question_answering", "toy_retrieval", "toy_reward"]
SHORT = ["seed=0", "data.train_size=40", "data.eval_size=9", "data.batch_size=4"]
SHORT += ["trainer.max_epochs=2", "trainer.enable_progress_bar=false", "search.max_length=12"]
each_toy = pytest.mark.parametrize("toy", TOYS)


@pytest.fixture(autouse=True)
def hf_extra():
    pytest.importorskip("peft")


@pytest.fixture
def whole_run(trained, toy):
    return trained(f"experiment={toy}", "seed=0", *TOYS[toy].training.split())


def inputs_of(run):
    fields = seqlab.load(run).fields
    tested = records(run / "predictions.jsonl")
    cells = ([x["words"]] if "words" in x else x["text"].split("\t") for x in tested)
    return [dict(zip(fields, row, strict=True)) for row in cells]


def test_the_table_has_each_toy_experiment():
    assert {path.stem for path in ROOT.glob("configs/experiment/toy_*")} <= TOYS.keys()


@each_toy
def test_it_learns(whole_run, toy):
    name, bound = TOYS[toy][:2]
    score = metrics(whole_run)[f"test/{name}"]
    assert score < bound if name.endswith("loss") else score > bound


@each_toy
def test_the_command_and_load_predict_what_the_test_did(cli, whole_run, toy):
    tested, rows, task = records(whole_run / "predictions.jsonl"), inputs_of(whole_run), {}
    if toy == "toy_retrieval":
        passages = {int(x["prediction"][0]): x["passage"] for x in tested}
        texts = [{"text": text} for _, text in sorted(passages.items())]
        task = {"corpus": str(write_rows(cli.folder / "corpus.jsonl", texts))}
    if toy in ("toy_bert", "toy_gpt"):  # their tests score texts, and do not predict from them
        tested, rows = None, rows[:8]
    files = f"input={write_rows(cli.folder / 'in.jsonl', rows)}", "output=out.jsonl"
    settings = (f"+task.{key}={value}" for key, value in task.items())
    cli("predict", f"ckpt_path={best(whole_run)}", *files, *settings, "seed=0")
    model = seqlab.load(whole_run, seed=0, **{"task": task} if task else {})
    found = records(cli.folder / "out.jsonl"), model.predict(rows)
    wanted = [x["prediction"] for x in tested or found[0]]
    wanted = pytest.approx(wanted, abs=1e-5) if isinstance(wanted[0], float) else wanted
    assert all([x["prediction"] for x in answers] == wanted for answers in found)


@each_toy
def test_a_killed_run_resumes_exactly(cli, trained, toy):
    recipe = f"experiment={toy}", *SHORT, *TOYS[toy].dropout.split(), "save_every_n_steps=1"
    recipe += ("trainer.accumulate_grad_batches=3", "trainer.log_every_n_steps=1")
    whole = trained(*recipe)
    killer = Killer(
        "on_train_batch_end", stored(whole, "last")["progress"]["position"]["total"] - 2
    )
    workers = "data.num_workers=2"  # which have read ahead by then
    codes = launch(cli.folder, *recipe, workers, "hydra.run.dir=cut", killer=killer)
    assert codes == [-signal.SIGKILL]
    cut = cli.folder / "cut"
    assert 0 < stored(cut, "last")["global_step"] < stored(whole, "last")["global_step"]
    assert_same_run(cli.train(f"ckpt_path={last(cut)}", "data.num_workers=0"), whole)


@pytest.mark.parametrize("toy", SAME_ON_TWO_PROCESSES)
def test_two_processes_end_with_the_weights_and_the_scores_of_one(cli, toy):
    recipe = f"experiment={toy}", *SHORT, *TOYS[toy].no_dropout.split()
    recipe += "optimizer=sgd", "optimizer.lr=0.01"
    of_two, of_one = "data.batch_size=4", "trainer.accumulate_grad_batches=2"
    if toy == "toy_retrieval":  # accumulating would not share the negatives
        of_two, of_one = "data.batch_size=20", "data.batch_size=40"
    assert launch(cli.folder, *recipe, of_two, *DDP, "hydra.run.dir=two", ranks=2) == [0, 0]
    one, two = cli.train(*recipe, of_one), cli.folder / "two"
    weights = [stored(run, "last")["state_dict"] for run in (two, one)]
    assert_close(*weights, rtol=0, atol=1e-5)
    assert metrics(two) == pytest.approx(metrics(one), abs=1e-4)


@pytest.mark.parametrize("toy", SAME_ON_TWO_PROCESSES)
def test_the_report_tests_over_rows_and_lists_mistakes(cli, trained, whole_run, run_report, toy):
    poor = trained(f"experiment={toy}", "seed=0", "trainer.max_steps=1")
    metric = f"test/{TOYS[toy].score}"
    options = "--baseline", "trainer.max_steps=1", "--metrics", metric, "--errors", 2
    shown = run_report(poor, whole_run, "--curves", cli.folder / "a.png", *options)
    assert f"{metric}: paired bootstrap over the rows" in shown and "<0.001 *" in shown
    assert "mistakes in" in shown and "the worst of 0 " not in shown.partition("mistakes in")[0]


HALF = [(toy, precision) for toy in TOYS for precision in ("bf16-mixed", "bf16-true")]
HALF += [(toy, "16-mixed") for toy in ("toy_gpt", "toy_multilabel", "toy_tagging")]


@pytest.mark.parametrize(("toy", "precision"), HALF)
def test_half_precision_scores_as_float32_does(cli, trained, toy, precision):
    recipe = f"experiment={toy}", *SHORT, "trainer.max_steps=8", "trainer.limit_val_batches=1"
    half, full = cli.train(*recipe, f"trainer.precision={precision}"), trained(*recipe)
    assert metrics(half)["test/loss"] == pytest.approx(metrics(full)["test/loss"], rel=0.1)


def train_resume_and_predict(cli, recipe):
    flags = recipe, *TINY, *device.TRAINER, "schedule=constant", "trainer.max_steps=-1"
    flags += "trainer.limit_train_batches=2", "trainer.limit_val_batches=1", "test_before=false"
    half, whole = cli.train(*flags, "test=false"), cli.train(*flags, "trainer.max_epochs=2")
    more = "trainer.max_epochs=2", "test=true", "trust_checkpoint=true"
    resumed = cli.train(f"ckpt_path={last(half)}", *more)
    on_cpu = cli.evaluate(f"ckpt_path={best(whole)}", "trainer=cpu")

    models = [seqlab.load(whole, device=name, num_beams=2) for name in (device.NAME, "cpu")]
    assert not next(models[0].model.parameters()).is_cpu
    rows = inputs_of(whole)
    return whole, resumed, on_cpu, [[x["prediction"] for x in y.predict(rows)] for y in models]


@pytest.mark.parametrize("recipe", [*(f"experiment={toy}" for toy in TOYS), "model=hf_causal"])
def test_it_trains_resumes_and_predicts_on_another_device(on_device, recipe):  # noqa: F811
    whole, resumed, on_cpu, predictions = on_device(train_resume_and_predict, recipe)
    assert_same_run(resumed, whole)
    scores = {key: x for key, x in metrics(on_cpu).items() if key.startswith("test/")}
    assert scores and scores == pytest.approx({x: metrics(whole)[x] for x in scores}, abs=1e-4)
    ours, cpus = map(tree_leaves, predictions)
    assert ours and ours == pytest.approx(cpus, abs=1e-4)


@each_toy
def test_its_task_gets_the_one_kind_of_batch(cli, monkeypatch, toy):
    kinds = set()

    def fit(trainer, task, datamodule, **options):
        loaders = datamodule.train_dataloader(), datamodule.val_dataloader()
        for first in (next(iter(loader)) for loader in loaders):
            kinds.add(type(first.batch if isinstance(first, MicroBatch) else first))
        raise KeyboardInterrupt

    monkeypatch.setattr("lightning.Trainer.fit", fit)
    with pytest.raises(SystemExit):
        cli.train(f"experiment={toy}", *SHORT)
    assert kinds == {Batch}
