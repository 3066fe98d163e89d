import gzip
import json
import math
from collections import Counter
from itertools import combinations

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import seqlab
from seqlab.contracts import Loss
from seqlab.data.fields import Text
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns
from seqlab.tasks.base import Task
from seqlab.tasks.reward import Reward
from seqlab.tasks.reward.functions import exact, last_number, number_at_the_end
from seqlab.tasks.reward.metrics import SampleScores, majority
from tests.helpers import (
    ONE_STEP,
    assert_same_gradients,
    best,
    conversation,
    gradients,
    logged,
    metrics,
    records,
    write_rows,
    write_splits,
)
from tests.tiny_chat import PEER, transformers, write_chat_model

ROWS = [{"text": x, "target": "1"} for x in ("the cat eats", "the dog", "Answer: fish, and bones")]
SEEN = []


def by_length(text, row):
    SEEN.append((text, row))
    return len(text) % 3 / 2


def broken(text, row):
    return {"the dog": math.nan}[row["text"]] if "dog" in row["text"] else 1


def raising(text, row):
    return row["missing"] if "dog" in row["text"] else 1


@pytest.fixture
def seen():
    SEEN.clear()
    return SEEN


def recipe(cli, rows=ROWS, reward="by_length"):
    folder, path = cli.folder / "base", write_rows(cli.folder / "rows.jsonl", rows)
    files = (f"data.{split}={path}" for split in ("train", "validation", "test"))
    start = f"init_from={folder if folder.exists() else write_chat_model(folder)}", "seed=0"
    task = "task=reward", f"task.reward={__name__}.{reward}", "task.samples=4"
    return "model=hf_causal", "data=files", *files, *start, *task, "search.max_new_tokens=6"


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("It costs $1,200.50.", "1200.5"),
        ("16-3", "3"),
        ("so it is -3", "-3"),
        ("a loss of -$20", "-20"),
        ("1,2,3", "3"),
        ("about .5", "0.5"),
        ("100", "100"),
        ("007.00", "7"),
        ("<think>4</think>no idea", None),
    ],
)
def test_the_last_number_has_one_spelling(text, number):
    assert number_at_the_end(text) == number


def test_the_built_in_rewards_take_any_of_several_targets():
    assert exact(" b\n", {"target": ["a", "b"]}) == 1 > exact("B", {"target": "b"})
    assert last_number("1,000 eggs", {"target": "#### 1000"}) == 1
    with pytest.raises(ValueError, match="has no answer"):
        last_number("no number", {"target": "none here"})


def test_last_number_gives_the_verdicts_of_gsm8ks_authors(real_data):
    with gzip.open(real_data("files/gsm8k") / "example_model_solutions.jsonl.gz") as file:
        rows = [*map(json.loads, file)]
    scores, right = SampleScores(4), Counter()
    for row in rows:
        solved = {name: x for name, x in row.items() if isinstance(x, dict)}
        found = [
            last_number(x["solution"], {"target": row["ground_truth"]}) for x in solved.values()
        ]
        assert found == [x["is_correct"] for x in solved.values()], row
        right.update(dict(zip(solved, found, strict=True)))
        scores.add([{"rewards": found, "answers": ["any"] * 4, "cut_off": 0}])
    assert [*right.values()] == [286, 515, 458, 742]
    assert scores.compute()["pass_at_4"] == pytest.approx(887 / 1319)


@given(st.lists(st.sampled_from([0.0, 1.0]), min_size=1, max_size=7))
def test_pass_at_k_is_the_mean_over_all_sets_of_k_samples(rewards):
    scores = SampleScores(len(rewards))
    scores.add([{"rewards": rewards, "answers": [*map(str, rewards)], "cut_off": 0}])
    for k in scores.sizes:
        sets = [max(x) for x in combinations(rewards, k)]
        assert scores.compute()[f"pass_at_{k}"] == pytest.approx(sum(sets) / len(sets))


def test_the_majority_ignores_missing_answers_and_divides_a_tie():
    assert majority([None, None, None, "4", "4", "5"], [0, 0, 0, 1, 1, 0]) == 1
    assert majority(["4", "5"], [1, 0]) == 0.5 and majority([None], [0]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("chat", [False, True])
def test_the_gradient_is_that_of_trls_grpo_on_the_same_rollouts(cli, monkeypatch, chat):
    trl, rollouts, sample = pytest.importorskip("trl"), {}, Reward.sample

    def noting(task, prompts, count):
        groups = sample(task, prompts, count)
        for ids, own in zip(prompts.ids.split(prompts.lengths.tolist()), groups, strict=True):
            rollouts[tuple(ids.tolist())] = [x.tokens for x in own]
        return groups

    monkeypatch.setattr(Reward, "sample", noting)
    flags = f"task.chat={chat}", "task.template={text}", "search.stop=[e]"
    run = cli.train(*recipe(cli), *flags, *ONE_STEP)
    assert len({len(x) for own in rollouts.values() for x in own}) > 1

    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "base")

    class Peer(trl.GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *args, **kwargs):
            return [rollouts[tuple(ids)].pop() for ids in prompt_ids], None, None

    def reward(completion_ids, **columns):
        texts = tokenizer.batch_decode(completion_ids, skip_special_tokens=True)
        return [by_length(text.partition("e")[0].strip(), {}) for text in texts]

    options = PEER | {"per_device_train_batch_size": 12, "num_generations": 4, "beta": 0.0}
    prompts = [conversation(x["text"]) if chat else x["text"] for x in ROWS]
    peer = Peer(
        transformers.AutoModelForCausalLM.from_pretrained(cli.folder / "base"),
        reward,
        trl.GRPOConfig(cli.folder / "peer", loss_type="dapo", scale_rewards="none", **options),
        train_dataset=Dataset.from_dict({"prompt": prompts}),
        processing_class=tokenizer,
    )
    peer.model.train()
    peer.current_gradient_accumulation_steps = 1
    inputs = peer._prepare_inputs(next(iter(peer.get_train_dataloader())))
    peer.compute_loss(peer.model, inputs).backward()
    wanted = {i: x.grad for i, x in enumerate(peer.model.parameters())}
    assert max(x.abs().max() for x in wanted.values()) > 0.01
    assert_close(gradients(run), wanted, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_rollouts_come_from_the_model_itself_and_differ_in_each_epoch(cli, seen):
    def rollouts(*flags):
        seen.clear()
        still = "optimizer.lr=0", "trainer.limit_val_batches=0", "test=false"
        run = cli.train(*recipe(cli), *still, "trainer.max_epochs=2", *flags)
        return run, [text for text, _ in seen]

    _, plain = rollouts()
    assert len(plain) == 24 and not set(plain[:12]) & set(plain[12:])
    narrowed = "search.do_sample=true", "search.top_k=1", "search.repetition_penalty=9"
    dropout = "+model.config_overrides.attention_dropout=0.5"
    run, others = rollouts(*narrowed, dropout, "task.kl_weight=1", "trainer.log_every_n_steps=1")
    assert others == plain and logged(run, "train/kl") == [0, 0]
    assert all(0 < x < math.log(290) for x in logged(run, "train/entropy"))
    assert logged(run, "train/reward")[0] == pytest.approx(sum(len(x) % 3 for x in plain[:12]) / 24)


@pytest.mark.slow
@pytest.mark.parametrize("adapter", [[], ["adapter=lora"]], ids=["whole", "lora"])
def test_the_loss_is_a_mean_over_the_tokens_of_a_whole_step(cli, monkeypatch, adapter):
    monkeypatch.setattr("seqlab.predictors.generator.Generator._seed_of", lambda _, x: sum(x))
    flags = *recipe(cli), *ONE_STEP, "search.stop=[e]", "task.kl_weight=0.1", *adapter
    parts = cli.train(*flags, "data.batch_size=2", "trainer.accumulate_grad_batches=2")
    assert_same_gradients(parts, cli.train(*flags))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "hub"])
def test_a_reward_gets_all_columns_of_its_row(cli, seen, kind):
    rows = [{"question": f"the cat {i}", "limit": i, "note": "a, b"} for i in range(3)]
    path = cli.folder / f"rows.{kind}"
    data = ["data=files", f"data.test={path}"]
    if kind == "hub":
        data = [
            "data=hub",
            "data.name=any",
            f"data.path={write_splits(path, test=Dataset.from_list(rows).to_dict())}",
        ]
    else:
        getattr(Dataset.from_list(rows), f"to_{kind.removesuffix('l')}")(path)
    model = f"pretrained={write_chat_model(cli.folder / 'base')}"
    task = "task=reward", f"task.reward={__name__}.by_length", "task.samples=6"
    run = cli.evaluate(model, *task, *data, "data.text_column=question", "search.max_new_tokens=3")
    wanted = rows[1] | {"text": "the cat 1", "limit": "1" if kind == "csv" else 1}
    assert wanted in [row for _, row in seen]
    found = records(run / "predictions.jsonl")
    assert [x["rewards"] for x in found] == [
        [by_length(y, {}) for y in x["samples"]] for x in found
    ]
    assert metrics(run)["test/reward"] == pytest.approx(sum(sum(x["rewards"]) for x in found) / 18)
    assert "test/pass_at_1" not in metrics(run) and metrics(run)["test/cut_off"] > 0.5


def test_a_tables_whole_row_has_no_padded_or_unnamed_column(tmp_path):
    (tmp_path / "a.csv").write_text("text,limit ,\nhello,3,\n")
    whole = Column(["columns"], "", optional=True, whole_row=True)
    columns = {"text": Column(["text"], ""), "columns": whole}
    ((_, cells),) = read_columns(tmp_path / "a.csv", columns, Settings())
    assert json.loads(cells["columns"]) == {"text": "hello", "limit": "3"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reward", "flag", "words"),
    [
        ("broken", "test=true", 'row 2 of its split, {"text": "the dog"'),
        ("raising", "test=true", "KeyError('missing')"),
        ("absent", "test=true", "is no function"),
        ("by_length", "task.samples=1", "compares a row's samples"),
        ("by_length", "task.shots=9", "needs that many rows"),
    ],
)
def test_a_fault_stops_the_run_in_one_line(cli, reward, flag, words):
    assert words in cli.error("train", *recipe(cli, reward=reward), flag)


@pytest.mark.slow
def test_a_checkpoints_reward_has_to_be_trusted(cli):
    (cli.folder / "conf/experiment").mkdir(parents=True)
    (cli.folder / "conf/own_rewards.py").write_text("def one(text, row):\n    return 1\n")
    flags = *recipe(cli), "task.reward=own_rewards.one", "trainer.max_steps=1"
    checkpoint = f"ckpt_path={best(cli.train('--config-dir', 'conf', *flags))}"
    assert metrics(cli.evaluate("--config-dir", "conf", checkpoint))["test/pass_at_4"] == 1
    assert "task.reward='own_rewards.one'" in cli.error("eval", checkpoint)

    stored = torch.load(path := checkpoint.partition("=")[2])
    (key,) = [key for key, x in stored.items() if isinstance(x, dict) and "config" in x]
    stored[key]["config"]["task"]["reward"] = "os:system"
    torch.save(stored, path)
    assert "trust_checkpoint=true" in cli.error("eval", "--config-dir", "conf", checkpoint)
    with pytest.raises(seqlab.errors.InputError, match="trust_checkpoint"):
        seqlab.load(path)


@pytest.mark.slow
@pytest.mark.parametrize("chat", [False, True])
def test_the_shots_come_first_as_text_or_as_turns(cli, monkeypatch, chat):
    prompts, predict = [], Reward.predict

    def noting(task, batch):
        ids = batch.prompt.ids.split(batch.prompt.lengths.tolist())
        prompts.extend(task.generator.tokenizer.decode(x.tolist(), False) for x in ids)
        return predict(task, batch)

    monkeypatch.setattr(Reward, "predict", noting)
    rows = [{"text": "a", "target": 1}, {"text": "b", "target": 2}]
    flags = "task.reward=exact", "task.shots=1", "trainer.max_steps=1"
    cli.train(*recipe(cli, rows), *flags, *([] if chat else ["task.chat=false"]))
    turns = "<|im_start|>user\nQuestion: {}\nAnswer:<|im_end|>\n<|im_start|>assistant\n{}"
    as_turns = turns.format("b", "2<|im_end|>\n") + turns.format("a", "")
    assert (as_turns if chat else "Question: b\nAnswer: 2\n\nQuestion: a\nAnswer:") in prompts


class SelfTraining(Task):
    """A task of a user's, which calls `predict` while it trains."""

    fields, drawn = {"text": Text()}, []

    @classmethod
    def model_sizes(cls, learned):
        return {}

    def predict(self, batch):
        return self.given_predictor.answers(*batch.text.padded())

    def losses(self, batch):
        if self.training:
            self.drawn += [x["prediction"] for x in self.predict(batch) + self.predict(batch)]
        return {"size": Loss(self.model.norm.weight.sum())}


@pytest.mark.slow
def test_predict_within_losses_draws_anew_in_each_call_and_epoch(cli):
    (cli.folder / "conf/task").mkdir(parents=True)
    predictor = "predictor: {_target_: seqlab.predictors.generator.Generator}"
    (cli.folder / "conf/task/own.yaml").write_text(
        f"defaults: [/data@_global_.data: toy_legs]\n_target_: {__name__}.SelfTraining\n{predictor}"
    )
    flags = "model=gpt", "task=own", "data.train_size=4", "data.eval_size=2", "seed=0"
    flags += "search.do_sample=true", "search.max_length=9", "search.min_length=9"
    cli.train("--config-dir", "conf", *flags, "trainer.max_epochs=2", "optimizer.lr=0")
    assert len(set(SelfTraining.drawn)) == len(SelfTraining.drawn) == 16
