"""Classifiers that ignore word order, or all but a few words of it. No padding is involved.

B is the number of texts, N of their tokens together, and C of classes.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from seqlab.errors import InputError, require_positive
from seqlab.ranges import NonNegativeFloat, PositiveFloat, Probability


class BagOfWords(nn.Module):
    """The sum of a text's embeddings, then dense layers, with a tanh before each."""

    def __init__(
        self,
        vocab_size: int,
        num_classes: int,
        embedding_size: int = 128,
        hidden_sizes: Sequence[int] = (128, 96),
        init_scale: NonNegativeFloat = 0.01,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        require_positive(embedding_size=embedding_size, hidden_sizes=min(hidden_sizes, default=1))
        self.embedding = nn.EmbeddingBag(vocab_size, embedding_size, mode="sum", sparse=sparse)
        # Hundreds of embeddings are summed; at the usual scale the tanh would start out flat.
        nn.init.uniform_(self.embedding.weight, -init_scale, init_scale)
        self.layers = nn.Sequential()
        width = embedding_size
        for size in (*hidden_sizes, num_classes):
            self.layers.extend([nn.Tanh(), nn.Linear(width, size)])
            width = size
        self.label_head = (f"layers.{len(self.layers) - 1}.",)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.layers(self.embedding(ids, offsets=lengths.cumsum(0) - lengths))  # (B, C)


class BagOfNgrams(nn.Module):
    """A linear model over hashed n-grams, each scaled by its naive-Bayes log-count ratio.

    After Wang and Manning (2012), "Baselines and Bigrams", with a ratio for each class against
    the rest. An n-gram counts once in a text, however often it occurs.
    """

    ratios: Tensor

    def __init__(
        self,
        num_classes: int,
        order: int = 3,
        buckets: int = 2**22,
        smoothing: PositiveFloat = 1.0,
        dropout: Probability = 0.0,
        sparse: bool = True,
    ) -> None:
        super().__init__()
        require_positive(order=order, buckets=buckets)
        if smoothing <= 0:
            raise InputError(f"smoothing must be above 0, not {smoothing}.")
        self.order, self.buckets, self.smoothing = order, buckets, smoothing
        self.weights = nn.Embedding.from_pretrained(
            torch.zeros(buckets, num_classes), freeze=False, sparse=sparse
        )
        self.bias = nn.Parameter(torch.zeros(num_classes))
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("ratios", torch.ones(buckets, num_classes))

    def features(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct (text, bucket) pairs of a batch, as two flat tensors."""
        prime, multiplier = 2**31 - 1, 1_000_003  # their products stay within int64
        text = torch.repeat_interleave(lengths, output_size=len(ids))  # (N,)
        hashes, keys = torch.zeros_like(ids), list[Tensor]()
        for n in range(self.order):
            # Position i takes in token i + n, and now stands for the n + 1 tokens from i on.
            count = len(ids[n:])
            hashes = (hashes[:count] + ids[n:] + 1) * multiplier % prime
            key = text[n:] * self.buckets + hashes % self.buckets
            # An n-gram that spans two texts gets the key of its last token, which `unique` then
            # drops as a repeat. Indexing with a mask would wait for a GPU.
            keys.append(key.where(text[:count] == text[n:], keys[0][n:]) if n else key)
        distinct = torch.cat(keys).unique()
        return distinct // self.buckets, distinct % self.buckets

    @torch.no_grad()
    def count(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> None:
        """Set the ratios from the training data's (ids, lengths, labels).

        `labels` is (B,), or 0s and 1s (B, C) if a text can have several.
        """
        counts = torch.zeros_like(self.ratios)  # (buckets, C)
        totals = torch.zeros_like(counts[:, :1])
        for ids, lengths, labels in batches:
            text, bucket = self.features(ids, lengths)
            if labels.ndim == 1:
                counts.index_put_((bucket, labels[text]), counts.new_ones(()), accumulate=True)
            else:
                counts.index_add_(0, bucket, labels[text].to(counts))
            totals.index_put_((bucket,), counts.new_ones(()), accumulate=True)
        inside = counts + self.smoothing
        outside = totals - counts + self.smoothing
        self.ratios = (inside / inside.sum(dim=0)).log() - (outside / outside.sum(dim=0)).log()

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        text, bucket = self.features(ids, lengths)
        votes = self.weights(bucket) * self.dropout(self.ratios[bucket])  # (features, C)
        return self.bias.expand(len(lengths), -1).index_add(0, text, votes)  # (B, C)
