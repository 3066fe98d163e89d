"""Summarise articles with T5: seqlab beside transformers and CTranslate2.

Each engine runs at each batch size in a process of its own, on the same token ids, longest first,
and on the same number of threads. Loading and one short warm-up text are not timed. The first
table has each engine at its fastest batch size; the second has every run.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.articles import add_article_options, read_articles
from benchmarks.machine import Peaks, measure_peaks
from benchmarks.measure import KEEP_MEMORY, in_own_process, megabytes, print_table, reset_peak
from benchmarks.t5_engines import END, ENGINES, MAX_SOURCE_LENGTH, WORK, convert_for_ctranslate2
from benchmarks.t5_limit import least_seconds

Run = dict[str, Any]


def measure(engine: str, model: str, batch_size: int, threads: int, scratch: str) -> Run:
    sources = json.loads((Path(scratch) / "sources.json").read_bytes())
    search = ENGINES[engine](model, threads, Path(scratch))
    search([[*sources[0][:8], END]])  # also pages in any weights that were only mapped
    WORK.clear()
    loaded, start, outputs = reset_peak(), time.perf_counter(), []
    for first in range(0, len(sources), batch_size):
        outputs += search(sources[first : first + batch_size])
    run = {
        "seconds": time.perf_counter() - start,
        "loaded": loaded,
        "above": megabytes("VmHWM") - loaded,
        "outputs": [ids[: ids.index(END)] if END in ids else ids for ids in outputs],
    }
    # Several times, since a slow spell of the machine would flatter our share of the limit.
    return run | {"work": WORK, "peaks": [measure_peaks() for _ in range(4 if WORK else 0)]}


def run_all(args: argparse.Namespace, sources: list[list[int]]) -> dict[str, dict[int, Run]]:
    runs: dict[str, dict[int, Run]] = {engine: {} for engine in args.engines}
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "sources.json").write_text(json.dumps(sources))
        if any(engine.startswith("ctranslate2") for engine in runs):
            convert_for_ctranslate2(args.model, Path(scratch))
        # The engines take turns, so that a slow spell of the machine does not fall on one alone.
        for size in args.batch_sizes:
            for engine in runs:
                job = json.dumps([engine, args.model, size, args.threads, scratch])
                run = in_own_process("benchmarks.t5_search", "--worker", job, **KEEP_MEMORY)
                print(f"{engine}, batch {size}: {run['seconds']:.1f} s", file=sys.stderr)
                runs[engine][size] = run
    return runs


def compare(args: argparse.Namespace) -> None:
    from tokenizers import Tokenizer

    from seqlab.data.preprocess import Preprocessor
    from seqlab.interop.folder import read_pretrained
    from seqlab.tasks.text_metrics import Rouge

    tokenizer = Tokenizer.from_str(read_pretrained(args.model).blueprint.tokenizer)
    articles, references = read_articles(args.articles, args.count)
    sources, _ = Preprocessor(tokenizer, args.prefix, MAX_SOURCE_LENGTH).sources(articles)
    order = sorted(range(len(sources)), key=lambda i: -len(sources[i]))
    runs = run_all(args, [sources[i] for i in order])

    def rouge(run: Run) -> list[str]:
        if not references:
            return []
        rouge = Rouge()
        rouge.update(tokenizer.decode_batch(run["outputs"]), [references[i] for i in order])
        scores = rouge.compute()
        return [" / ".join(f"{scores[f'rouge{kind}']:.1f}" for kind in ("1", "2", "Lsum"))]

    best = {name: min(by.items(), key=lambda x: x[1]["seconds"]) for name, by in runs.items()}
    _, peer = best[args.engines[0]]
    columns = ["Engine", "Best batch", "Seconds", "Speed", "Identical", "Loaded MB"]
    print_table(
        columns + (["ROUGE-1 / 2 / Lsum"] if references else []),
        (
            [
                name,
                size,
                f"{run['seconds']:.1f}",
                f"{peer['seconds'] / run['seconds']:.2f}",
                f"{sum(map(list.__eq__, run['outputs'], peer['outputs']))} of {len(sources)}",
                f"{run['loaded']:.0f}",
                *rouge(run),
            ]
            for name, (size, run) in best.items()
        ),
    )
    if "seqlab" in best:
        _, own = best["seqlab"]
        measured = (peaks for run in runs["seqlab"].values() for peaks in run["peaks"])
        flops, size = map(max, zip(*measured, strict=True))
        limit = least_seconds(own["work"], Peaks(flops, size))
        print(
            f"\nAt its peaks of {flops / 1e9:.0f} GFLOP/s and {size / 1e9:.0f} GB/s, the exact "
            f"search would take {limit:.1f} s. seqlab reaches "
            f"{limit / own['seconds']:.0%} of that speed."
        )
    print()
    print_table(
        ["Seconds, peak MB above loaded", *(f"Batch {size}" for size in args.batch_sizes)],
        (
            [name, *(f"{run['seconds']:.1f}, {run['above']:.0f}" for run in by_size.values())]
            for name, by_size in runs.items()
        ),
    )


def main() -> None:
    if sys.argv[1:2] == ["--worker"]:
        print("\n" + json.dumps(measure(*json.loads(sys.argv[2]))))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    add_article_options(parser, count=32)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[2, 4, 8, 16, 32])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=list(ENGINES)[:4],
        help="speed and outputs are compared with the first's",
    )
    compare(parser.parse_args())


if __name__ == "__main__":
    main()
