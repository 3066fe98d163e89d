"""Draw the next token at random, from the distribution that transformers' `generate` draws from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqlab.search.options import SearchOptions

BLOCK, MOST_IN_ONE_STEP = 256, 4096  # tokens


class TrainingDraws(NamedTuple):
    place: tuple[object, ...]  # of the batch in the run
    seen: Counter[bytes]  # how often each prompt has been sampled for this batch


TRAINING_DRAWS = ContextVar[TrainingDraws | None]("training_draws", default=None)


@contextmanager
def drawing_for(*place: object) -> Iterator[None]:
    """Samples follow from this place in a run, so they differ by step, and repeat at a resume."""
    earlier = TRAINING_DRAWS.set(TrainingDraws(place, Counter()))
    try:
        yield
    finally:
        TRAINING_DRAWS.reset(earlier)


def narrowed(scores: Tensor, options: SearchOptions) -> Tensor:
    """Temperature, then top-k, then top-p, for `scores` (..., V). A dropped token scores -inf."""
    # A beam needs one token besides the end tokens.
    fewest = 1 if options.num_beams == 1 else 1 + len(options.eos_token_id or [0])
    scores = scores if options.temperature == 1 else scores / options.temperature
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
    The generators are the CPU's, so the device does not matter either.
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def draw(self, scores: Tensor, texts: Sequence[int], count: int) -> Tensor:
        """(rows, count) places in `scores` (rows, V), whose row i belongs to the text `texts[i]`.

        Noise for a large vocabulary takes long. So one token is drawn in two steps: a block of
        tokens by its total probability, and then a token within that block.
        """
        if count > 1 or scores.size(1) <= MOST_IN_ONE_STEP:
            return self.added_to(scores, texts).topk(count).indices
        blocks = F.pad(scores, (0, -scores.size(1) % BLOCK), value=-torch.inf).unflatten(
            1, (-1, BLOCK)
        )
        block = self.added_to(blocks.logsumexp(dim=2), texts).argmax(dim=1, keepdim=True)
        within = blocks.gather(1, block[..., None].expand(-1, 1, BLOCK))[:, 0]
        return block * BLOCK + self.added_to(within, texts).argmax(dim=1, keepdim=True)

    def added_to(self, scores: Tensor, texts: Sequence[int]) -> Tensor:
        uniform = torch.empty(scores.shape, dtype=torch.float64)  # float32 would cut off the tail
        for row, text in zip(uniform, texts, strict=True):
            row.uniform_(generator=self.generators[text])
        gumbel = uniform.log_().neg_().log_().to(scores.dtype)
        return scores - gumbel.to(scores.device, non_blocking=scores.is_cuda)
