"""Beam search with a T5 of random weights, on any device: seqlab beside transformers.

It needs no network. Both get the same weights and random sources, take turns, and write exactly
`--new-tokens` tokens for each, so that they do equal work.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
import transformers

from benchmarks.measure import print_table
from seqlab.interop.t5 import from_transformers
from seqlab.nn.precision import for_inference
from seqlab.nn.sequences import pad
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from seqlab.settings.instantiate import instantiate

T5_BASE = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}


def seconds_of(search: Callable[[], list[list[int]]]) -> float:
    start = time.perf_counter()
    search()  # which returns lists, and so waits for the device
    return time.perf_counter() - start


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    config = transformers.T5Config(**T5_BASE, decoder_start_token_id=0)
    theirs = transformers.T5ForConditionalGeneration(config).eval()
    translated = from_transformers(config.to_dict(), theirs.state_dict())
    ours = instantiate(translated.architecture, "model")
    ours.load_state_dict(translated.weights)
    for_inference(ours, torch.device(args.device), "32-true")
    theirs.to(args.device)
    length = args.new_tokens + 1
    options: dict[str, Any] = {
        "num_beams": 4,
        "min_length": length,
        "max_length": length,
        "no_repeat_ngram_size": 3,
    }

    def row(size: int) -> list[object]:
        sources = [torch.randint(2, 32_000, (n,)) for n in torch.randint(256, 513, (size,))]
        ids, mask = (x.to(args.device) for x in pad(sources))
        searches = [
            lambda: theirs.generate(ids, attention_mask=mask.long(), **options)[:, 1:].tolist(),
            lambda: [x.tokens for (x,) in beam_search(ours, ids, mask, SearchOptions(**options))],
        ]
        identical = sum(map(list.__eq__, *(search() for search in searches)))  # also the warm-up
        rounds = [[seconds_of(search) for search in searches] for _ in range(args.rounds)]
        peer, own = map(median, zip(*rounds, strict=True))
        return [size, f"{peer:.2f}", f"{own:.2f}", f"{peer / own:.2f}", f"{identical} of {size}"]

    columns = ["Batch", "transformers, seconds", "seqlab, seconds", "Speed", "Identical"]
    print_table(columns, map(row, args.batch_sizes))


if __name__ == "__main__":
    main()
