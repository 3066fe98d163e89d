"""Where the exact T5 search spends its time on a CPU, beside the limit of `t5_limit` for each part.

It searches one batch, with the settings of `t5_search`.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from benchmarks import t5_engines
from benchmarks.articles import add_article_options, read_articles
from benchmarks.machine import Peaks, measure_peaks
from benchmarks.measure import KEEP_MEMORY, in_own_process, print_table
from seqlab.data.preprocess import Preprocessor
from seqlab.interop.folder import read_pretrained
from seqlab.models import t5
from seqlab.nn.linear import PackedLinear

Cost = tuple[str, float, float]  # a part's name, and a call's operations and bytes


def of_product(output: Any, layer: Any, x: Any) -> Cost:
    weights = x.size(1) * output.size(1)
    for most in 16, 32, 64:  # the decoder has a row for each beam of each unfinished text
        if len(x) <= most:
            return f"Decoder's products, up to {most} rows", 2 * len(x) * weights, 4 * weights
    return "Encoder's products", 2 * len(x) * weights, 0


def of_encoder_attention(output: Any, qkv: Any, lengths: list[int], **_: Any) -> Cost:
    return "Encoder's attention", 4 * sum(n * n for n in lengths) * output[0].numel(), 0


def of_source_attention(output: Any, q: Any, sources: list[Any], **_: Any) -> Cost:
    cached = sum(x.numel() for x in sources)
    return "Attention to the sources", 2 * len(q) // len(sources) * cached, 4 * cached


def of_beam_attention(*args: Any, **options: Any) -> Cost:
    return "Attention to the beams' past", 0, 0


def profile(args: argparse.Namespace) -> dict[str, Any]:
    calls: list[tuple[float, Cost]] = []

    def watch(owner: Any, name: str, cost: Callable[..., Cost]) -> None:
        def timed(*args: Any, **options: Any) -> Any:
            start, output = time.perf_counter(), function(*args, **options)
            calls.append((time.perf_counter() - start, cost(output, *args, **options)))
            return output

        function = getattr(owner, name)
        setattr(owner, name, timed)

    peaks = Peaks(*map(max, zip(*(measure_peaks() for _ in range(4)), strict=True)))
    watch(PackedLinear, "forward", of_product)
    watch(t5, "within_texts", of_encoder_attention)
    watch(t5, "to_sources", of_source_attention)
    watch(t5, "within_beams", of_beam_attention)
    tokenizer = Tokenizer.from_str(read_pretrained(args.model).blueprint.tokenizer)
    articles, _ = read_articles(args.articles, args.count)
    sources, _ = Preprocessor(tokenizer, "", t5_engines.MAX_SOURCE_LENGTH).sources(articles)
    search = t5_engines.ENGINES["seqlab"](args.model, len(os.sched_getaffinity(0)), Path())
    search([[*sources[0][:8], t5_engines.END]])
    calls.clear()
    start = time.perf_counter()
    search(sorted(sources, key=len, reverse=True))
    total = time.perf_counter() - start

    seconds, least = Counter[str](), Counter[str]()
    for taken, (name, operations, size) in calls:
        seconds.update({name: taken})
        least.update({name: peaks.seconds(operations, size)})
    rows = [[name, x, least[name]] for name, x in seconds.most_common()]
    rows += [["Norms, sums, copies and the search itself", total - seconds.total(), 0]]
    return {"rows": [*rows, ["All", total, least.total()]], "peaks": peaks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_article_options(parser, count=16)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print("\n" + json.dumps(profile(args)))
        return

    found = in_own_process("benchmarks.t5_profile", "--worker", *sys.argv[1:], **KEEP_MEMORY)
    print_table(
        ["Part", "Seconds", "At the limit", "Share of the limit's speed"],
        (
            [name, f"{x:.1f}", f"{least:.1f}", f"{least / x:.0%}"]
            for name, x, least in found["rows"]
        ),
    )
    print(
        "\nThe peaks are {:.0f} GFLOP/s and {:.0f} GB/s.".format(*(x / 1e9 for x in found["peaks"]))
    )


if __name__ == "__main__":
    main()
