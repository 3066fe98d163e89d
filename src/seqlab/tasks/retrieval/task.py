"""Embed queries and passages so that a query is nearest to its own (Karpukhin et al., 2020).

Training contrasts each relevant passage with all other passages of the step's batches on all ranks.
Scoring ranks a whole corpus. B is the number of queries in a batch, and P of their passages.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from xxhash import xxh3_64_intdigest

from seqlab.contracts import Loss, Terms, Units
from seqlab.data.batch import Batch
from seqlab.data.examples import Context
from seqlab.data.fields import Text
from seqlab.data.preprocess import Preprocessor
from seqlab.nn.host import on_host, true_places
from seqlab.predictors.base import Answer
from seqlab.predictors.embedder import Embedder, Embedding
from seqlab.ranges import PositiveFloat
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.retrieval.data import Judgements, Passages, read_corpus
from seqlab.tasks.retrieval.ranking import DEPTH, Index, ranking_scores, similarities
from seqlab.tasks.retrieval.sentence_files import own_prefixes, own_similarity, sentence_files
from seqlab.training.ranks import from_all_ranks


class Retrieval(Task):
    fields = {
        "query": Text(),
        "judgements": Judgements(optional=True),
        "positive": Passages(role="reference"),
        "negative": Passages(role="training", optional=True),
    }
    directions = dict.fromkeys(["ndcg_at_10", "recall_at_100", "mrr_at_10"], "max")
    fixed_settings = "query_prefix", "passage_prefix", "preprocessors", "temperature"
    pretrained_as = "seqlab.models.hf.HfEncoder"

    def __init__(
        self,
        preprocessor: Preprocessor,
        embedding: Embedding,
        temperature: PositiveFloat = 0.05,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
        corpus: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.temperature, self.corpus = temperature, read_corpus(corpus) if corpus else None
        prefixes = own_prefixes(preprocessor.hub_files, query_prefix, passage_prefix)
        self.query_prefix, self.passage_prefix = prefixes
        self.similarity = own_similarity(preprocessor.hub_files)
        embedding = replace(embedding, normalise=embedding.normalise or self.similarity == "cosine")
        usual = (replace(preprocessor, prefix=preprocessor.prefix + x) for x in prefixes)
        self.preprocessors = [embedding.preprocessor(x, self.model) for x in usual]
        embedders = (Embedder(self.model, embedding, x) for x in self.preprocessors)
        self.queries, self.passages = embedders
        self.index, self.last_logits = Index(self.passages), LastLogits()

    @classmethod
    def exported_files(cls, config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
        return sentence_files(config, files)

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        """The row's passages are concatenated. A key is equal for equal texts."""
        for_queries, for_passages = context.settings["preprocessors"]
        positives, negatives = row.get("positive", []), row.get("negative", [])
        (query,), (is_cut,) = for_queries.sources([row["query"]])
        passages, are_cut = for_passages.sources(positives + negatives)
        example = {
            "query": query,
            "query_key": _key(row["query"]),
            "passages": [token for ids in passages for token in ids],
            "sizes": [len(ids) for ids in passages],
            "keys": [_key(text) for text in positives + negatives],
            "is_relevant": [1] * len(positives) + [0] * len(negatives),
            "is_cut": is_cut or any(are_cut),
        }
        return [example]

    def units(self, batch: Batch) -> Units:
        tokens = len(batch.query.ids) + len(batch.passages.ids)
        pairs = int(on_host(batch.is_relevant.ids).sum())
        return {"example": batch.num_examples, "token": tokens, "pair": pairs}

    def losses(self, batch: Batch) -> Terms:
        owners = torch.repeat_interleave(batch.keys.lengths, output_size=len(batch.keys.ids))
        keys = torch.stack([batch.query_key[owners], batch.keys.ids, batch.is_relevant.ids], dim=1)
        vectors = self.passages(batch.passages.ids, batch.sizes.ids)  # (P, width)
        vectors, keys = self._with_other_ranks(vectors, keys)
        gold = true_places(batch.is_relevant.ids)

        # Another passage that is relevant to the query, or a copy of this one, is no negative.
        query, passage, is_relevant = keys.T
        answers_query = (query[gold, None] == query) & is_relevant.bool()
        hidden = answers_query.float() @ (passage[:, None] == passage).float() > 0
        hidden = hidden.scatter(1, gold[:, None], False)
        logits = self.logits(batch, vectors)[owners[gold]].masked_fill(hidden, -torch.inf)
        return {"contrastive": Loss(F.cross_entropy(logits, gold, reduction="none"), per="pair")}

    def _with_other_ranks(self, *tensors: Tensor) -> list[Tensor]:
        """This rank's rows come first. Gradients flow back to the rank that embedded a passage."""
        sizes = from_all_ranks(0 if self.accumulation.is_filler else len(tensors[0]))
        if len(sizes) == 1:
            return list(tensors)
        padded = [F.pad(own, (0, 0, 0, max(sizes) - len(own))) for own in tensors]
        sizes[self.global_rank], joined = 0, []
        for own, by_rank in zip(tensors, self.all_gather(padded, sync_grads=True), strict=True):
            joined.append(torch.cat([own, *(x[:n] for x, n in zip(by_rank, sizes, strict=True))]))
        return joined

    def logits(self, batch: Batch, passages: Tensor) -> Tensor:
        """(B, passages). In float32, since half precision would tie scores that differ."""
        queries = self.queries(*batch.query)
        with torch.autocast(queries.device.type, enabled=False):
            # A vector that is truncated to `width` no longer has the length 1.
            if self.similarity == "cosine" and self.queries.embedding.width:
                queries, passages = F.normalize(queries), F.normalize(passages)
            return similarities(queries, passages, self.similarity) / self.temperature

    def predict(self, batch: Batch) -> list[Answer]:
        """The ids of the nearest passages or, without a corpus, the query's embedding."""
        if (corpus := getattr(batch, "corpus", self.corpus)) is None:
            return [{"prediction": x} for x in self.queries(*batch.query).tolist()]
        logits = self.last_logits.keep(batch, self.logits(batch, self.index.vectors_of(corpus)))
        best = logits.topk(min(DEPTH + 1, len(corpus))).indices.tolist()
        ranked = ([self.index.ids[i] for i in row] for row in best)
        return [{"prediction": ids, "passage": corpus[ids[0]]} for ids in ranked]

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        """The loss is the cross-entropy of a query's relevant passages among the whole corpus."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        batch.corpus, references = data.corpus_and_judgements(batch.examples)
        answers, vectors = self.answers(batch), self.index.vectors_of(batch.corpus)
        logits = self.last_logits.take(batch, lambda x: self.logits(x, vectors))
        for answer, judged, row in zip(answers, references, logits.cpu(), strict=True):
            present = {self.index.places[x]: y for x, y in judged.items() if x in batch.corpus}
            row[[place for place, x in present.items() if x is None]] = -torch.inf
            answer["reference"] = judged
            if relevant := [place for place, x in present.items() if (x or 0) > 0]:
                answer["loss"] = float(-row.log_softmax(dim=0)[relevant].mean())
        return self.scored(batch, answers)

    def row_scores(self, answer: Answer, reference: Any) -> dict[str, float]:
        loss = {"loss": answer["loss"]} if "loss" in answer else {}
        return ranking_scores(answer["prediction"], reference) | loss


def _key(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) // 2  # which fits an int64
