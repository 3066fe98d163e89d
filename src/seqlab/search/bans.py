"""Tokens that may not come next, or are made less likely."""

import torch
from torch import Tensor

from seqlab.errors import InputError
from seqlab.search.options import SearchOptions

PADDING = -1  # before a short prompt


def ban_tokens(
    scores: Tensor,
    tokens: Tensor,
    end_id: int,
    options: SearchOptions,
    history: Tensor | None = None,
) -> None:
    """Set `scores` (B, K, V) to -inf, in place, where a token may not follow `tokens` (B, K, T).

    A forced token overrules the bans, and scores 0.
    N-grams are looked for in `history`, which is the prompt followed by `tokens`.
    """
    length, n = tokens.size(-1), options.no_repeat_ngram_size
    if (forced := options.forced_token(length)) is not None:
        if not 0 <= forced < scores.size(-1):
            raise InputError(
                f"The forced token {forced} is not among the model's {scores.size(-1)}: fix "
                "search.forced_bos_token_id or search.forced_eos_token_id."
            )
        scores.fill_(float("-inf"))[..., forced] = 0.0
        return
    if length < options.min_length:
        for token in options.end_ids(end_id):
            scores[..., token] = float("-inf")
    history = tokens if history is None else history
    if 0 < n <= history.size(-1):
        ngrams = history.unfold(-1, n, 1)  # (B, K, T - n + 1, n)
        suffix = history[..., None, history.size(-1) - n + 1 :]  # (B, K, 1, n - 1)
        repeats = (ngrams[..., :-1] == suffix).all(dim=-1) & (ngrams[..., 0] != PADDING)
        # Adding 0 for all other n-grams spares a GPU from telling the host which ones repeat.
        bans = torch.where(repeats, float("-inf"), 0.0).to(scores.dtype)
        scores.scatter_add_(-1, ngrams[..., -1].clamp(min=0), bans)


def penalised(scores: Tensor, history: Tensor, penalty: float) -> Tensor:
    """Lower the score of each token that has occurred, by a factor (Keskar et al., 2019)."""
    if penalty == 1:
        return scores
    seen = torch.where(history == PADDING, history[..., -1:], history)
    old = scores.gather(-1, seen)
    return scores.scatter(-1, seen, torch.where(old < 0, old * penalty, old / penalty))
