"""A trie over the texts of a batch, so that a prefix that they share is computed once.

In a causal model, a token's state depends only on the tokens up to it. So texts that start alike,
such as a question with each of its choices, have equal states there. A node is one such state.
B is the number of texts, T their padded length, and N the number of nodes.
"""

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
    tokens, is_wanted = on_host(ids), on_host(wanted)
    ends = ((ids.size(1) - is_wanted[:, ::-1].argmax(axis=1)) * is_wanted.any(axis=1)).clip(1)
    texts = [row[:end] for row, end in zip(tokens, ends, strict=True)]
    nodes, places = torch.zeros(len(texts), int(ends.max()), dtype=torch.long), list[Tensor]()

    # In sorted order, no earlier text shares a longer prefix with a text than the previous one.
    # Big-endian bytes sort as the numbers do.
    previous, count = 0, 0
    for row in sorted(range(len(texts)), key=lambda row: texts[row].astype(">u4").tobytes()):
        length, both = len(texts[row]), min(len(texts[row]), len(texts[previous])) if count else 0
        differing = (texts[row][:both] != texts[previous][:both]).nonzero()[0]
        shared = int(differing[0]) if len(differing) else both
        nodes[row, :shared] = nodes[previous, :shared]
        nodes[row, shared:length] = torch.arange(count, count + length - shared)
        places.append(torch.arange(shared, length) + row * nodes.size(1))
        previous, count = row, count + length - shared

    at_wanted = torch.from_numpy(nodes.numpy()[is_wanted[:, : nodes.size(1)]])
    parts = nodes, torch.cat(places), at_wanted
    return PrefixTree(*(to_device(x, ids.device) for x in parts))
