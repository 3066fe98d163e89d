"""A trie over the texts of a batch, so that a prefix that they share is computed once.

In a causal model, a token's state depends only on the tokens up to it. So texts that start alike,
such as a question with each of its choices, have equal states there. A node is one such state.
B is the number of texts, T their padded length, and N the number of nodes.
"""

from itertools import takewhile
from operator import eq
from typing import NamedTuple

import torch
from torch import Tensor

from seqlab.nn.host import on_host, to_device, uncompiled


class PrefixTree(NamedTuple):
    nodes: Tensor  # (B, T), the node at each position; 0 after a text's last wanted position
    places: Tensor  # (N,), for each node, one of its places in the flattened grid
    wanted: Tensor  # the nodes at the wanted positions, text by text

    @property
    def positions(self) -> Tensor:
        """(N,), each node's position in its texts."""
        return self.places % self.nodes.size(1)

    def pack(self, grid: Tensor) -> Tensor:
        """From (B, T, ...) to (N, ...)."""
        return grid.flatten(0, 1).index_select(0, self.places)

    def pad(self, packed: Tensor) -> Tensor:
        """From (N, ...) to (B, T, ...)."""
        return packed.index_select(0, self.nodes.flatten()).unflatten(0, self.nodes.shape)


@uncompiled
def prefix_tree(ids: Tensor, wanted: Tensor) -> PrefixTree:
    """The trie of the tokens in `ids` (B, T) that the `wanted` positions (B, T) depend on."""
    is_wanted = torch.tensor(on_host(wanted))
    ends = ((is_wanted * torch.arange(ids.size(1))).amax(dim=1) + 1).tolist()
    texts = [row[:end].tolist() for row, end in zip(on_host(ids), ends, strict=True)]
    nodes, places = torch.zeros(len(texts), max(ends), dtype=torch.long), list[int]()

    # In sorted order, no earlier text shares a longer prefix with a text than the previous one.
    previous, path = list[int](), list[int]()
    for row in sorted(range(len(texts)), key=texts.__getitem__):
        text, first = texts[row], row * nodes.size(1)
        shared = sum(takewhile(bool, map(eq, text, previous)))
        path[shared:] = range(len(places), len(places) + len(text) - shared)
        places += range(first + shared, first + len(text))
        nodes[row, : len(text)], previous = torch.tensor(path), text

    parts = nodes, torch.tensor(places), nodes[is_wanted[:, : nodes.size(1)]]
    return PrefixTree(*(to_device(x, ids.device) for x in parts))
