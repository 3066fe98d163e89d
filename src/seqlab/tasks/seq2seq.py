"""Write a target text for each source text."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from torch import Tensor
from torch.nn import functional as F
from torchmetrics import MeanMetric, Metric, MetricCollection

from seqlab.nn.sequences import pad
from seqlab.predictors.base import Answer
from seqlab.predictors.generator import Generator
from seqlab.sentences import split_sentences
from seqlab.tasks.base import Example, Row, Task
from seqlab.tasks.text_metrics import Bleu, ExactMatch, Rouge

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
        self.token_loss = MeanMetric(nan_strategy="disable", sync_on_compute=False)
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
        previous = F.pad(batch.target[:, :-1], (1, 0), value=self.generator.decoder.start_id)
        return self.model(batch.source, batch.source_mask, previous, batch.target_mask)

    def loss(self, batch: Batch) -> Tensor:
        gold = batch.target[batch.target_mask]
        mean = F.cross_entropy(self.logits(batch), gold, label_smoothing=self.label_smoothing)
        return mean if self.loss_per == "token" else mean * len(gold) / len(batch.target)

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
            if metric is not None and metric.update_called:
                scores |= {prefix + name: score for name, score in metric.compute().items()}
                metric.reset()
        return {name: float(score) for name, score in scores.items()}
