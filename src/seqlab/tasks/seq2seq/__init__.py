"""Write a target text for each source text."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric

from seqlab.contracts import (
    FusesLoss,
    Loss,
    ShowsAttention,
    Terms,
    TracksCoverage,
    Units,
    implements,
)
from seqlab.data.batch import Example, Row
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
from seqlab.tasks.means import Mean
from seqlab.tasks.text_metrics import Bleu, Chrf, ExactMatch, Rouge, as_list
from seqlab.training.metrics import MetricsSetting, takes_several_references

METRICS: dict[str, type[Metric]] = {
    "exact_match": ExactMatch,
    "bleu": Bleu,
    "chrf": Chrf,
    "rouge": Rouge,
}


class Batch(NamedTuple):
    """A field that a subclass adds is in the batch too, under its own name."""

    source: Tensor  # (B, S)
    source_mask: Tensor  # (B, S)
    target: Tensor  # (B, T), with the end token and without the start token
    target_mask: Tensor  # (B, T)
    examples: list[Example]


class Seq2Seq(Task):
    """The model is a `Decoder` whose `forward` is teacher forcing, as in `logits` below."""

    fields = {"text": Text(), "target": Target()}
    named_metrics = METRICS
    directions = dict.fromkeys([*METRICS, *Rouge.KINDS], "max")
    loss_settings = "label_smoothing", "loss_per", "coverage_weight"

    def __init__(
        self,
        predictor: Generator,
        label_smoothing: Probability = 0.0,
        loss_per: Literal["token", "sequence"] = "token",
        metrics: MetricsSetting = ("exact_match",),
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
        self.token_loss = Mean()
        self.lead_rouge = Rouge() if lead_sentences else None

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        source = pad([row["source_ids"] for row in rows])
        target = pad([row.get("target_ids", []) for row in rows])  # rows to predict have none
        batch = Batch(*source, *target, cls.examples(rows))
        return cls.with_added_fields(batch, rows, besides=Seq2Seq.fields)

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
        self.token_loss.update(F.cross_entropy(self.logits(batch), gold, reduction="none"))
        if not (testing or self.decode_validation):
            return []

        answers = self.answers(batch)
        references = [example.reference for example in batch.examples]
        if any(len(as_list(reference)) > 1 for reference in references):
            self._check_metrics_take_several()
        self.update_metrics([answer["prediction"] for answer in answers], references)
        if self.lead_rouge is not None and testing:
            sources = (split_sentences(e.text, any_case=e.text.islower()) for e in batch.examples)
            leads = ["\n".join(sentences[: self.lead_sentences]) for sentences in sources]
            self.lead_rouge.update(leads, references)
        return answers

    def _check_metrics_take_several(self) -> None:
        for name, metric in self.metric_collection.items():
            if not takes_several_references(metric):
                raise InputError(
                    f"The metric {name} takes one reference for each text, and the data has "
                    "several: remove it from task.metrics."
                )

    def scores(self) -> dict[str, float]:
        loss = self.token_loss.compute()
        scores = {"loss": loss, "perplexity": loss.exp()}
        self.token_loss.reset()
        if self.lead_rouge is not None:
            self.lead_rouge.update([], [])  # every rank joins in, even one that has decoded nothing
            lead = self.lead_rouge.compute()
            scores |= {f"lead{self.lead_sentences}_{name}": score for name, score in lead.items()}
            self.lead_rouge.reset()
        return {name: float(score) for name, score in scores.items()} | super().scores()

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
