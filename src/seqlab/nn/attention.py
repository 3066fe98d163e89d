"""Dot-product attention over a padded source."""

from torch import Tensor


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` (B, S, H) for each query (B, Q, H), over the positions in `mask` (B, S).

    Q may stand for time steps or for beams, so beams never need their own copy of the source.
    """
    return attention_weights(queries, keys, mask) @ values  # (B, Q, H)


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    scores = queries @ keys.mT  # (B, Q, S)
    return scores.masked_fill(~mask[:, None], float("-inf")).softmax(dim=-1)
