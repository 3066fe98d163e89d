"""Tokens that may not come next."""

from torch import Tensor

from seqlab.errors import InputError
from seqlab.search.options import SearchOptions


def ban_tokens(scores: Tensor, tokens: Tensor, end_id: int, options: SearchOptions) -> None:
    """Set `scores` (B, K, V) to -inf, in place, where a token may not follow `tokens` (B, K, T).

    A forced token overrules the bans, and scores 0.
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
        scores[..., end_id] = float("-inf")
    if 0 < n <= length:
        ngrams = tokens.unfold(-1, n, 1)  # (B, K, T - n + 1, n)
        suffix = tokens[..., None, length - n + 1 :]  # (B, K, 1, n - 1)
        text, beam, position = (ngrams[..., :-1] == suffix).all(dim=-1).nonzero(as_tuple=True)
        scores[text, beam, ngrams[text, beam, position, -1]] = float("-inf")
