"""Write a target text for each source text."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F

from seqlab.contracts import (
    FusesLoss,
    Loss,
    ShowsAttention,
    Terms,
    TracksCoverage,
    Units,
    implements,
)
from seqlab.data.batch import Batch, Row
from seqlab.data.fields import Target, Text
from seqlab.data.sentences import split_sentences
from seqlab.errors import InputError
from seqlab.nn.host import on_host, real_rows
from seqlab.nn.sequences import pad
from seqlab.outputs.pictures import heatmap
from seqlab.predictors.base import Answer
from seqlab.predictors.generator import Generator
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, Probability
from seqlab.tasks.base import Task
from seqlab.tasks.text_metrics import TEXT_DIRECTIONS, TEXT_METRICS, Rouge


class Seq2Seq(Task):
    """The model is a `Decoder` whose `forward` is teacher forcing, as in `logits` below."""

    fields = {"text": Text(), "target": Target()}
    named_metrics, directions = TEXT_METRICS, TEXT_DIRECTIONS
    loss_settings = "label_smoothing", "loss_per", "coverage_weight"

    def __init__(
        self,
        predictor: Generator,
        label_smoothing: Probability = 0.0,
        loss_per: Literal["token", "sequence"] = "token",
        metrics: Any = ("exact_match",),
        decode_validation: bool = True,
        lead_sentences: NonNegativeInt = 0,
        coverage_weight: NonNegativeFloat = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(predictor, metrics=metrics, **options)
        if coverage_weight and not implements(self.model, TracksCoverage):
            raise InputError(
                f"{type(self.model).__name__} has no logits_and_coverage(), so it has no coverage "
                "loss: set task.coverage_weight=0."
            )
        self._coverage_weight = coverage_weight
        self.generator = predictor
        self.label_smoothing, self.loss_per = label_smoothing, loss_per
        self.decode_validation, self.lead_sentences = decode_validation, lead_sentences
        self.lead_rouge = Rouge() if lead_sentences else None

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        """With `source` (B, S), `target` (B, T), which has an end token, and a mask for each."""
        batch: Batch = super().collate(rows)
        batch.source, batch.source_mask = batch.text.padded()
        target = batch.target.padded() if hasattr(batch, "target") else pad([[]] * len(rows))
        batch.target, batch.target_mask = target  # which is empty in rows to predict
        return batch

    def logits(self, batch: Batch) -> Tensor:
        """(N, vocabulary), for the N real target tokens: padding never reaches the head."""
        return self.model(*self._model_inputs(batch))

    def _model_inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The source and its mask, then each target token's predecessor and their mask."""
        return batch.source, batch.source_mask, self._previous(batch), batch.target_mask

    def _previous(self, batch: Batch) -> Tensor:
        return F.pad(batch.target[:, :-1], (1, 0), value=self.generator.decoder.start_id)

    def losses(self, batch: Batch) -> Terms:
        gold = real_rows(batch.target, batch.target_mask)
        model: Any = self.model
        has_own_logits, terms = type(self).logits is not Seq2Seq.logits, {}
        if self._coverage_weight:
            logits, coverage = model.logits_and_coverage(*self._model_inputs(batch))
            logits = self.logits(batch) if has_own_logits else logits
            terms["coverage"] = self._term(coverage.mean(), batch, self._coverage_weight)
        elif implements(self.model, FusesLoss) and not has_own_logits:
            mean = model(*self._model_inputs(batch), gold, self.label_smoothing)
            return {"cross_entropy": self._term(mean, batch)}
        else:
            logits = self.logits(batch)
        mean = F.cross_entropy(logits, gold, label_smoothing=self.label_smoothing)
        return {"cross_entropy": self._term(mean, batch)} | terms

    def _term(self, mean: Tensor, batch: Batch, weight: float = 1.0) -> Loss:
        """From a mean over the batch's target tokens, the term that `loss_per` asks for."""
        if self.loss_per == "token":
            return Loss(mean, "target_token", weight)
        tokens = int(on_host(batch.target_mask).sum())
        return Loss(mean * tokens / len(batch.target), "example", weight)

    def units(self, batch: Batch) -> Units:
        sources, targets = (int(on_host(x).sum()) for x in (batch.source_mask, batch.target_mask))
        return {"example": len(batch.target), "token": sources + targets, "target_token": targets}

    def predict(self, batch: Batch) -> list[Answer]:
        return self.generator.answers(batch.source, batch.source_mask)

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        gold = real_rows(batch.target, batch.target_mask)
        self.update_loss(F.cross_entropy(self.logits(batch), gold, reduction="none"))
        if not (testing or self.decode_validation):
            return []

        records = self.scored(batch, self.answers(batch))
        references = [record["reference"] for record in records]
        self.update_metrics([x["prediction"] for x in records], references, records=records)
        if self.lead_rouge is not None and testing:
            sources = (split_sentences(e.text, any_case=e.text.islower()) for e in batch.examples)
            leads = ["\n".join(sentences[: self.lead_sentences]) for sentences in sources]
            self.lead_rouge.update(leads, references)
        return records

    def scores(self) -> dict[str, float]:
        scores = super().scores()
        loss = {"loss": scores["loss"], "perplexity": float(torch.tensor(scores["loss"]).exp())}
        if self.lead_rouge is not None:
            lead = self.lead_rouge.compute()
            scores |= {f"lead{self.lead_sentences}_{name}": score for name, score in lead.items()}
            self.lead_rouge.reset()
        return loss | scores

    def pictures(self, records: Iterable[Answer], batch: Batch) -> dict[str, Figure]:
        """Where a model with an `attention` method looks, as it reads the batch's first target."""
        if not implements(self.model, ShowsAttention):
            return {}
        source, real = batch.source[0, batch.source_mask[0]], batch.target_mask[0]
        weights = self.model.attention(source, self._previous(batch)[0, real])
        if weights is None:
            return {}
        name = self.generator.tokenizer.id_to_token
        sides = ([name(i) or "" for i in x.tolist()] for x in (batch.target[0, real], source))
        rows, columns = sides
        return {"attention": heatmap(weights.float().cpu(), rows, columns, "target", "source")}
