"""Compute the start that several texts have in common once, and compute no padding.

In a causal model, a token's state depends only on the tokens up to it. So texts that start alike,
such as a question with each of its choices, have equal states there. A node is one such state.
B is the number of texts, T their padded length, and N the number of nodes.
"""

from typing import NamedTuple

import numpy as np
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
    """Of the tokens in `ids` (B, T) that the `wanted` positions (B, T) depend on."""
    grid, is_wanted = on_host(ids), on_host(wanted)
    ends = (is_wanted * np.arange(grid.shape[1])).max(axis=1) + 1
    texts = [row[:end].tolist() for row, end in zip(grid, ends, strict=True)]
    nodes, places = np.zeros((len(texts), ends.max()), dtype=np.int64), list[int]()

    # In sorted order, no earlier text shares a longer start with a text than the previous one.
    previous = None
    for row in sorted(range(len(texts)), key=texts.__getitem__):
        shared, end, first = 0, ends[row], row * nodes.shape[1]
        if previous is not None:
            both = min(end, ends[previous])
            shared = (grid[row, :both] == grid[previous, :both]).cumprod().sum()
            nodes[row, :shared] = nodes[previous, :shared]
        nodes[row, shared:end] = len(places) + np.arange(end - shared)
        places += range(first + shared, first + end)
        previous = row

    parts = nodes, places, nodes[is_wanted[:, : nodes.shape[1]]]
    return PrefixTree(*(to_device(torch.as_tensor(x), ids.device) for x in parts))
