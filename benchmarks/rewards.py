"""Three uses of SmolLM2-135M-Instruct on GSM8K, each beside its peer.

`score` writes a greedy answer after five fixed shots, against lm-evaluation-harness. `sample` draws
8 answers for each question, against transformers' generate. `train` takes steps of GRPO, against
trl. A checksum of the texts, or their mean length, shows that both sides did the same work.
"""

import argparse
import gzip
import json
import zlib
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.contest import OUR_IMPORTS, Contestant, absolute, command, contest, write_rows

MODEL, TEMPLATE = "HuggingFaceTB/SmolLM2-135M-Instruct", "Question: {}\nAnswer:"
SHOTS, SAMPLES = 5, 8
COLUMNS = "data=files", "data.text_column=question", "data.target_column=answer"


def rows_of(args: argparse.Namespace, split: str, count: int) -> list[Any]:
    lines = gzip.decompress((args.folder / f"{split}.jsonl.gz").read_bytes()).splitlines()
    return [*map(json.loads, lines[:count])]


def checksum(texts: list[str]) -> dict[str, float]:
    return {"checksum of the texts": zlib.crc32(json.dumps([x.strip() for x in texts]).encode())}


def harness_scores(args: argparse.Namespace) -> dict[str, float]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    shots = rows_of(args, "train", SHOTS)
    shots = [shots[i] for i in np.random.default_rng(0).permutation(SHOTS)]  # as we draw them
    start = "".join(f"{TEMPLATE.format(x['question'])} {x['answer']}\n\n" for x in shots)
    options = {"until": ["Question:"], "do_sample": False, "max_gen_toks": args.tokens}
    requests = [
        Instance("generate_until", {}, (start + TEMPLATE.format(row["question"]), options), i)
        for i, row in enumerate(rows_of(args, "test", args.rows))
    ]
    model = HFLM(MODEL, device="cpu", dtype="float32", batch_size=args.peer_batch_size)
    return checksum(model.generate_until(requests))


def evaluated(args: argparse.Namespace, *settings: str) -> list[Any]:
    test = write_rows("test.jsonl", rows_of(args, "test", args.rows))
    settings += f"data.test={test}", f"search.max_new_tokens={args.tokens}", "seed=0"
    command("eval", f"pretrained={MODEL}", "task=reward", *COLUMNS, *settings)
    return [*map(json.loads, Path("run/predictions.jsonl").read_text().splitlines())]


def we_score(args: argparse.Namespace) -> dict[str, float]:
    shots = write_rows("shots.jsonl", rows_of(args, "train", SHOTS))
    settings = f"data.train={shots}", f"data.validation={shots}", f"task.shots={SHOTS}"
    settings += "task.samples=1", "task.chat=false", "search.stop=[Question:]"
    return checksum([x["prediction"] for x in evaluated(args, *settings)])


def conversations(args: argparse.Namespace, split: str) -> list[Any]:
    rows = rows_of(args, split, args.rows)
    return [[{"role": "user", "content": TEMPLATE.format(row["question"])}] for row in rows]


def peer_samples(args: argparse.Namespace) -> dict[str, float]:
    import transformers

    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    prompts = tokenizer.apply_chat_template(
        conversations(args, "test"), add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    options = {"do_sample": True, "top_k": 0, "num_return_sequences": SAMPLES}
    found = model.generate(**prompts, **options, max_new_tokens=args.tokens)
    texts = tokenizer.batch_decode(
        found[:, prompts["input_ids"].size(1) :], skip_special_tokens=True
    )
    return {"characters": fmean(map(len, texts))}


def we_sample(args: argparse.Namespace) -> dict[str, float]:
    records = evaluated(args, f"task.samples={SAMPLES}")
    return {"characters": fmean(len(text) for x in records for text in x["samples"])}


def share_of_digits(text: str, row: Any = None) -> float:
    """The model rarely solves a question, and a step without a signal would prove little."""
    return sum(map(str.isdigit, text)) / max(len(text), 1)


def peer_trains(args: argparse.Namespace) -> dict[str, float]:
    import datasets
    import transformers
    import trl

    def reward(completions: list[Any], **columns: Any) -> list[float]:
        return [share_of_digits(x[0]["content"]) for x in completions]

    config = trl.GRPOConfig(
        per_device_train_batch_size=args.batch_size * SAMPLES,
        num_generations=SAMPLES,
        max_completion_length=args.tokens,
        **{"beta": 0.0, "loss_type": "dapo", "scale_rewards": "none", "learning_rate": 1e-6},
        **{"gradient_checkpointing": False, "optim": "adamw_torch_fused", "num_train_epochs": 1},
        **{"use_cpu": True, "bf16": False, "save_strategy": "no", "report_to": "none"},
        logging_steps=1,
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    rows = datasets.Dataset.from_dict({"prompt": conversations(args, "train")})
    (trainer := trl.GRPOTrainer(model, reward, config, train_dataset=rows)).train()
    name, logs = "completions/mean_length", trainer.state.log_history
    return {"tokens of a sample": fmean(x[name] for x in logs if name in x)}


def we_train(args: argparse.Namespace) -> dict[str, float]:
    from seqlab.reports.summary import read_history

    rows = write_rows("rows.jsonl", rows_of(args, "train", args.rows))
    command(
        "train",
        *("model=hf_causal", f"init_from={MODEL}", "task=reward", *COLUMNS, "seed=0"),
        *(f"data.train={rows}", f"data.validation={rows}", f"data.batch_size={args.batch_size}"),
        *("task.reward=benchmarks.rewards.share_of_digits", f"task.samples={SAMPLES}"),
        *(f"search.max_new_tokens={args.tokens}", "optimizer.lr=1e-6", "trainer.max_epochs=1"),
        *("test=false", "trainer.limit_val_batches=0", "trainer.log_every_n_steps=1"),
        *("callbacks.last_checkpoint=null", "callbacks.best_checkpoint=null"),  # as trl saves none
    )
    return {"tokens of a sample": fmean(read_history(absolute("run"))["train/length"].values())}


OURS = (*OUR_IMPORTS, "benchmarks.rewards")
CONTESTS = {
    "score": {
        "harness": Contestant(harness_scores, ("lm_eval.models.huggingface",)),
        "seqlab": Contestant(we_score, OURS),
    },
    "sample": {
        "generate": Contestant(peer_samples, ("transformers.modeling_utils",)),
        "seqlab": Contestant(we_sample, OURS),
    },
    "train": {
        "trl": Contestant(peer_trains, ("trl.trainer.grpo_trainer",)),
        "seqlab": Contestant(we_train, OURS),
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=CONTESTS)
    parser.add_argument("folder", type=absolute, help="with train.jsonl.gz and test.jsonl.gz")
    parser.add_argument("--rows", type=int, default=8, help="questions")
    parser.add_argument("--tokens", type=int, default=256, help="new ones, at most")
    parser.add_argument("--batch-size", type=int, default=2, help="questions of a training step")
    parser.add_argument("--peer-batch-size", type=int, default=16, help="of the harness")
    contest("benchmarks.rewards", parser, CONTESTS[parser.parse_known_args()[0].work])
