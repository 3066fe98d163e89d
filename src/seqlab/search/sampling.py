"""Draw the next token at random, from the distribution that transformers' `generate` draws from."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqlab.search.options import SearchOptions


def narrowed(scores: Tensor, options: SearchOptions) -> Tensor:
    """Temperature, then top-k, then top-p, for `scores` (..., V). A dropped token scores -inf."""
    # A beam needs one token besides the end tokens.
    fewest = 1 if options.num_beams == 1 else 1 + len(options.eos_token_id or [0])
    scores = scores / options.temperature
    if options.top_k and options.top_k < scores.size(-1):
        lowest = scores.topk(max(options.top_k, fewest)).values[..., -1:]
        scores = scores.masked_fill(scores < lowest, -torch.inf)
    if options.top_p < 1:  # keep the likeliest tokens that together reach top_p
        ascending, order = scores.sort()
        in_the_tail = ascending.softmax(dim=-1).cumsum(dim=-1) <= 1 - options.top_p
        in_the_tail[..., -fewest:] = False
        scores = scores.masked_fill(in_the_tail.scatter(-1, order, in_the_tail), -torch.inf)
    return scores


class Noise:
    """The k highest of scores plus Gumbel noise are k draws from their softmax, without
    replacement (Kool et al., 2019). Each text has its own generator, so its batch does not matter.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self.generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]

    def added_to(self, scores: Tensor, texts: Sequence[int]) -> Tensor:
        """Row i of `scores` belongs to the text `texts[i]`."""
        uniform = torch.empty_like(scores, dtype=torch.float64)  # float32 would cut off the tail
        for row, text in zip(uniform, texts, strict=True):
            row.uniform_(generator=self.generators[text])
        return scores - uniform.log_().neg_().log_().to(scores.dtype)
