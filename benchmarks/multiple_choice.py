"""Score ARC-Easy with a language model: seqlab-eval against lm-evaluation-harness.

Every question gets the same shots, as with the harness's `first_n` sampler. They are the file's
last rows. The harness gets its requests ready-made, and sorts them by length.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contest import Contestant, absolute, command, contest, write_rows

TEMPLATE = "{text}\nAnswer:"  # the file's questions start with "Question: "


def questions_and_shots(args: argparse.Namespace) -> tuple[list[Any], list[Any]]:
    rows = [json.loads(line) for line in args.file.read_text().splitlines()]
    end = len(rows) - args.shots
    return rows[: end : args.every], rows[end:]


def scores(rows: list[Any], values: list[float]) -> dict[str, float]:
    by_row = np.split(np.array(values), np.cumsum([len(row["choices"]) for row in rows])[:-1])
    hits = [x.argmax() == row["gold"] for x, row in zip(by_row, rows, strict=True)]
    return {"acc": float(np.mean(hits)), "mean log-likelihood": float(np.mean(values))}


def harness(args: argparse.Namespace) -> dict[str, float]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    rows, shots = questions_and_shots(args)
    shots = [shots[i] for i in np.random.default_rng(0).permutation(len(shots))]  # as we draw them
    start = "".join(
        f"{TEMPLATE.format(text=x['query'])} {x['choices'][x['gold']]}\n\n" for x in shots
    )
    pairs = [
        (start + TEMPLATE.format(text=row["query"]), f" {choice}")
        for row in rows
        for choice in row["choices"]
    ]
    requests = [Instance("loglikelihood", {}, pair, i) for i, pair in enumerate(pairs)]
    model = HFLM(args.model, device="cpu", dtype="float32", batch_size=args.peer_batch_size)
    return scores(rows, [value for value, _ in model.loglikelihood(requests)])


def ours(args: argparse.Namespace) -> dict[str, float]:
    rows, shots = questions_and_shots(args)
    files = {"test": rows} | ({"train": shots, "validation": shots} if shots else {})
    command(
        "eval",
        *(f"pretrained={args.model}", "task=multiple_choice", f"task.template={TEMPLATE}"),
        *("data=files", "data.text_column=query", "data.label_column=gold"),
        *(f"task.shots={args.shots}", f"data.batch_size={args.batch_size}"),
        *(f"data.{name}={write_rows(f'{name}.jsonl', x)}" for name, x in files.items()),
    )
    records = map(json.loads, Path("run/predictions.jsonl").read_text().splitlines())
    return scores(rows, [x for record in records for x in record["log_likelihoods"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=absolute, help="JSON Lines, with query, choices and gold")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--shots", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="score every nth question")
    parser.add_argument("--batch-size", type=int, default=16, help="questions")
    parser.add_argument("--peer-batch-size", type=int, default=16, help="choices")
    peer = Contestant(harness, ("lm_eval.models.huggingface",))
    contest("benchmarks.multiple_choice", parser, {"harness": peer, "seqlab": Contestant(ours)})
