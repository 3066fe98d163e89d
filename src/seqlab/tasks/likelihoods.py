"""How likely a causal language model finds the text that follows a prompt."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqlab.contracts import ContinuesSource, implements
from seqlab.data.batch import Tokens
from seqlab.data.examples import Context
from seqlab.errors import InputError
from seqlab.nn.host import on_host, to_device
from seqlab.nn.sequences import to_grid


def check_is_causal(model: Any) -> None:
    if not implements(model, ContinuesSource):
        raise InputError(
            f"{type(model).__name__} is no language model: add model=hf_causal or gpt."
        )


def open_ended(texts: Sequence[str], context: Context) -> list[list[int]]:
    """With the prefix, and without an end token. The first text is the prompt of the others.

    As in task=language_model, they have a start token if the tokenizer adds any token of its own.
    """
    opening, closing = context.preprocessor.special_ids
    rows = context.preprocessor.encode(texts, context.prefix, bare=True)
    start = opening or ([context.settings["start_id"]] if closing or not rows[0] else [])
    return [start + ids for ids in rows]


def log_likelihoods(model: Any, texts: Tokens, counts: Tensor) -> Tensor:
    """For each of B texts, the summed log-probability of its last `counts` (B,) tokens."""
    logits, gold, wanted = scored_logits(model, texts, counts)
    losses = cross_entropy(logits.float(), gold, reduction="none")
    return -losses.new_zeros(wanted.shape).masked_scatter(wanted, losses).sum(dim=1)


def scored_logits(model: Any, texts: Tokens, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the N last tokens: their logits (N, vocabulary), their ids (N,), and their places."""
    # The grids are made on the host, so that the model can read them there without waiting.
    flat, lengths, scored = (torch.tensor(on_host(x)) for x in (*texts, counts))
    grid, real = to_grid(flat, lengths)
    is_scored = real[:, 1:] & (torch.arange(1, grid.size(1)) >= (lengths - scored)[:, None])
    made = grid[:, :-1], is_scored, grid[:, 1:][is_scored]
    ids, wanted, gold = (to_device(x, counts.device) for x in made)
    return model(ids, wanted), gold, wanted
