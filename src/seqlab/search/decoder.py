"""What a model provides to be searched, and how the search moves its tensors about.

B is the number of texts, K of beams, S the source length and V the vocabulary size.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import torch
from torch import Tensor


class Decoder(Protocol):
    """Memory and state are tensors, or (named) tuples and lists of them, or a `Cache`."""

    start_id: int
    end_id: int

    def encode(self, source: Tensor, mask: Tensor) -> Any:
        """Read-only memory (B, ...) for ids and mask (B, S). The beams of a text share it."""

    def init_state(self, memory: Any, num_beams: int, max_length: int) -> Any:
        """Per-beam state (B, K, ...) before the first token, with room for `max_length`."""

    def step(self, tokens: Tensor, memory: Any, state: Any) -> tuple[Tensor, Any]:
        """Feed tokens (B, K, N); return the logits after the last (B, K, V) and the new state.

        N is 1 with `use_cache`. Without it, `tokens` is the whole prefix and `state` is fresh.
        """


class Cache(Protocol):
    """Memory or state that rearranges itself, because copying all of it would be slow."""

    def keep_texts(self, rows: Tensor) -> Self: ...

    def follow_beams(self, parents: Tensor) -> Self: ...


def keep_texts(tree: Any, rows: Tensor) -> Any:
    """Keep the texts numbered in `rows`, which ascend."""
    return _map(tree, lambda x: x[rows], lambda cache: cache.keep_texts(rows))


def follow_beams(tree: Any, parents: Tensor) -> Any:
    """Give beam k of text b what belonged to beam `parents[b, k]`."""
    texts = torch.arange(len(parents), device=parents.device)[:, None]
    return _map(tree, lambda x: x[texts, parents], lambda cache: cache.follow_beams(parents))


def _map(tree: Any, on_tensor: Callable[[Tensor], Tensor], on_cache: Callable[[Cache], Any]) -> Any:
    if isinstance(tree, Tensor):
        return on_tensor(tree)
    if isinstance(tree, tuple | list):
        rebuild = getattr(tree, "_make", type(tree))
        return rebuild(_map(branch, on_tensor, on_cache) for branch in tree)
    return None if tree is None else on_cache(tree)
