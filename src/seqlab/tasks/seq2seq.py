"""Write a target text for each source text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric, MetricCollection

from seqlab.data.sentences import split_sentences
from seqlab.nn.sequences import pad
from seqlab.outputs.pictures import heatmap
from seqlab.predictors.base import Answer
from seqlab.predictors.generator import Generator
from seqlab.tasks.base import Example, Row, Task
from seqlab.tasks.means import Mean
from seqlab.tasks.text_metrics import Bleu, ExactMatch, Rouge
from seqlab.training.accumulation import Counts

METRICS: dict[str, type[Metric]] = {"exact_match": ExactMatch, "bleu": Bleu, "rouge": Rouge}


class Batch(NamedTuple):
    source: Tensor  # (B, S)
    source_mask: Tensor  # (B, S)
    target: Tensor  # (B, T), with the end token and without the start token
    target_mask: Tensor  # (B, T)
    examples: list[Example]


class Seq2Seq(Task):
    """The model is a `Decoder` whose `forward` is teacher forcing, as in `logits` below."""

    learns_from = "target"

    def __init__(
        self,
        predictor: Generator,
        label_smoothing: float = 0.0,
        loss_per: Literal["token", "sequence"] = "token",
        metrics: Sequence[Literal["exact_match", "bleu", "rouge"]] = ("exact_match",),
        decode_validation: bool = True,
        lead_sentences: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(predictor, **options)
        self.generator = predictor
        self.label_smoothing, self.loss_per = label_smoothing, loss_per
        self.decode_validation, self.lead_sentences = decode_validation, lead_sentences
        self.token_loss = Mean()
        self.text_metrics = MetricCollection(
            {name: METRICS[name]() for name in metrics}, compute_groups=False
        )
        self.lead_rouge = Rouge() if lead_sentences else None

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        source, target = (pad([row[side] for row in rows]) for side in ("source_ids", "target_ids"))
        return Batch(*source, *target, cls.examples(rows))

    def logits(self, batch: Batch) -> Tensor:
        """(N, vocabulary), for the N real target tokens: padding never reaches the head."""
        return self.model(batch.source, batch.source_mask, self._previous(batch), batch.target_mask)

    def _previous(self, batch: Batch) -> Tensor:
        return F.pad(batch.target[:, :-1], (1, 0), value=self.generator.decoder.start_id)

    def loss(self, batch: Batch) -> Tensor:
        gold = batch.target[batch.target_mask]
        mean = F.cross_entropy(self.logits(batch), gold, label_smoothing=self.label_smoothing)
        return mean if self.loss_per == "token" else mean * len(gold) / len(batch.target)

    def counts(self, batch: Batch) -> Counts:
        sources, targets = int(batch.source_mask.sum()), int(batch.target_mask.sum())
        averaged = targets if self.loss_per == "token" else len(batch.target)
        return {"tokens": sources + targets, "loss": averaged}

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        gold = batch.target[batch.target_mask]
        self.token_loss.update(F.cross_entropy(self.logits(batch), gold, reduction="none"))
        if not (testing or self.decode_validation):
            return []

        answers = self.generator.answers(batch.source, batch.source_mask)
        references = [example.reference for example in batch.examples]
        self.text_metrics.update([answer["prediction"] for answer in answers], references)
        if self.lead_rouge is not None and testing:
            leads = [split_sentences(e.text)[: self.lead_sentences] for e in batch.examples]
            self.lead_rouge.update(["\n".join(lead) for lead in leads], references)
        return answers

    def scores(self) -> dict[str, float]:
        loss = self.token_loss.compute()
        scores = {"loss": loss, "perplexity": loss.exp()}
        self.token_loss.reset()
        named = [("", metric) for metric in self.text_metrics.values()]
        for prefix, metric in [*named, (f"lead{self.lead_sentences}_", self.lead_rouge)]:
            if metric is not None:
                metric.update([], [])  # every rank joins in, even one that has decoded nothing
                scores |= {prefix + name: score for name, score in metric.compute().items()}
                metric.reset()
        return {name: float(score) for name, score in scores.items()}

    def pictures(self, records: Iterable[Answer], batch: Batch) -> dict[str, Figure]:
        """Where a model with an `attention` method looks, as it reads the batch's first target."""
        if not hasattr(self.model, "attention"):
            return {}
        source, real = batch.source[0, batch.source_mask[0]], batch.target_mask[0]
        weights = self.model.attention(source, self._previous(batch)[0, real])  # type: ignore[operator]
        if weights is None:
            return {}
        name = self.generator.tokenizer.id_to_token
        sides = ([name(i) or "" for i in x.tolist()] for x in (batch.target[0, real], source))
        rows, columns = sides
        return {"attention": heatmap(weights.float().cpu(), rows, columns, "target", "source")}
