"""A corpus's embeddings, and trec_eval's scores of a ranking."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from seqlab.nn.sequences import concatenate
from seqlab.outputs.progress import counting
from seqlab.predictors.embedder import Embedder
from seqlab.tasks.metrics import ratio

DEPTH = 100  # passages that are scored for each query
DISTANCES = {"euclidean": 2, "manhattan": 1}
AT_ONCE = 1024  # passages that are tokenised at a time


class Index:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.made_from: Any = None

    def vectors_of(self, corpus: Mapping[str, str]) -> Tensor:
        """(passages, width). They are kept for as long as the corpus and the weights stay."""
        sums = torch.stack([x.float().sum() for x in self.embedder.model.parameters()]).tolist()
        if self.made_from != (corpus, sums):
            self.ids = sorted(corpus, key=lambda x: -len(corpus[x]))  # which saves padding
            self.places = {x: place for place, x in enumerate(self.ids)}
            parts, most_tokens = [], self.embedder.tokens_at_once
            with counting(len(corpus), "passage") as advance:
                for first in range(0, len(corpus), AT_ONCE):
                    texts = [corpus[x] for x in self.ids[first : first + AT_ONCE]]
                    ids, _ = self.embedder.preprocessor.sources(texts)
                    size = max(most_tokens // max(1, *map(len, ids)), 1)
                    for start in range(0, len(ids), size):
                        parts.append(self.embedder(*concatenate(ids[start : start + size])))
                        advance(len(parts[-1]))
            self.vectors = torch.cat(parts)
            self.made_from = corpus, sums
        return self.vectors


def similarities(queries: Tensor, passages: Tensor, kind: str) -> Tensor:
    """(queries, passages), by sentence-transformers' name. For the cosine, they have length 1."""
    if kind in DISTANCES:
        return -torch.cdist(queries, passages, p=DISTANCES[kind])
    return queries @ passages.T


def ranking_scores(ranked: list[str], judged: Mapping[str, Any]) -> dict[str, float]:
    """A passage whose relevance is None is taken out of the ranking."""
    gains = [max(judged.get(x, 0), 0) for x in ranked if judged.get(x, 0) is not None][:DEPTH]
    ideal = sorted((x for x in judged.values() if x and x > 0), reverse=True)
    hits = [rank for rank, gain in enumerate(gains, start=1) if gain]
    return {
        "ndcg_at_10": ratio(_discounted(gains[:10]), _discounted(ideal[:10])),
        "recall_at_100": ratio(len(hits), len(ideal)),
        "mrr_at_10": 1 / hits[0] if hits and hits[0] <= 10 else 0.0,
    }


def _discounted(gains: list[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, start=1))
