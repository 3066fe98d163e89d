"""Predict hidden tokens, and whether a second segment follows the first (Devlin et al., 2019).

In place of the latter, a model can predict all of a text's tokens from one vector, without their
order (Ma et al., 2024). That teaches the vector what the text is about.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from seqlab.contracts import Logged, Loss, PredictsBag, Terms, Units, implements
from seqlab.data.batch import Batch, Row
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.cross_entropy import losses_and_guesses
from seqlab.nn.host import mask_where, on_host, real_rows
from seqlab.nn.packing import Packing
from seqlab.predictors.base import Answer
from seqlab.ranges import NonNegativeFloat
from seqlab.tasks.base import Task
from seqlab.tasks.means import Mean
from seqlab.tasks.pretraining.mask_filler import MASK, MaskFiller
from seqlab.tasks.pretraining.masking import Masker, original_ids
from seqlab.training.accumulation import MicroBatch


class Outcome(NamedTuple):
    """One head's results, for each of the things that it predicted."""

    losses: Tensor
    guesses: Tensor
    gold: Tensor
    weights: Tensor

    @classmethod
    def of(cls, logits: Tensor, gold: Tensor, weights: Tensor) -> "Outcome":
        return cls(*losses_and_guesses(logits, gold), gold, weights)

    def figures(self) -> dict[str, Tensor]:
        return {"loss": self.losses, "acc": (self.guesses == self.gold).float()}

    def mean(self, values: Tensor) -> Tensor:
        """Zero when nothing was predicted."""
        return (values * self.weights).sum() / self.weights.sum().clamp(min=1e-9)


class BagOutcome(Outcome):
    """For each real token of each text. A text has only one guess, so accuracy says nothing."""

    @classmethod
    def of_texts(cls, logits: Tensor, batch: Batch) -> "BagOutcome":
        ids = original_ids(batch)
        losses = -logits.float().log_softmax(dim=-1).gather(1, ids)
        guesses = logits.argmax(dim=-1, keepdim=True).expand_as(ids)
        grids = losses, guesses, ids, torch.ones_like(losses)
        return cls(*(real_rows(grid, batch.mask) for grid in grids))

    def figures(self) -> dict[str, Tensor]:
        return {"loss": self.losses}


UNITS = {"mlm": "masked_token", "nsp": "example", "bag": "token"}  # that each head's loss is over


class UnigramEntropy(Metric):
    """The least loss on these tokens that any guess without their context could reach."""

    counts: Tensor

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(vocab_size, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, ids: Tensor) -> None:
        self.counts.index_add_(0, ids, torch.ones_like(ids))  # `bincount` would wait for a GPU

    def compute(self) -> Tensor:
        return torch.special.entr(self.counts / self.counts.sum().clamp(min=1)).sum()


class Pretraining(Task):
    """`task.metrics` get the predicted and the true ids of the masked tokens."""

    directions = {"mlm_acc": "max", "nsp_acc": "max"}
    shared_settings = "next_sentence", "bag_weight"
    fixed_settings = "next_sentence", "frequency_bias"
    loss_settings = "whole_words", "initial_mask_rate"

    def __init__(
        self,
        predictor: MaskFiller,
        next_sentence: bool = True,
        mask_rate: float = 0.15,
        frequency_bias: bool = False,
        whole_words: bool = False,
        initial_mask_rate: float | None = None,
        bag_weight: NonNegativeFloat = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(predictor, **options)
        self.tokenizer, self.next_sentence = predictor.tokenizer, next_sentence
        self.filler, self.frequency_bias = predictor, frequency_bias
        self.masker = Masker(
            predictor.tokenizer, predictor.window, mask_rate, whole_words, initial_mask_rate
        )
        if bag_weight and not (implements(self.model, PredictsBag) and self.model.predicts_bag):
            raise InputError(
                f"{type(self.model).__name__} has no head for a text's bag of tokens: "
                "set task.bag_weight=0, or use model=modern."
            )
        self._bag_weight = bag_weight
        names = ["mlm_loss", "mlm_acc", "hidden_loss"]
        if next_sentence:
            names += ["nsp_loss", "nsp_acc"]
        if bag_weight:
            names.append("bag_loss")
        self.means: Any = nn.ModuleDict({name: Mean() for name in names})
        self.unigram_entropy = UnigramEntropy(self.tokenizer.get_vocab_size())

    @property
    def collator(self) -> Masker:
        return self.masker

    def init_from_data(self, batches: Iterable[Batch]) -> None:
        """Start the output bias at the log frequencies, so the encoder need not learn them."""
        if self.frequency_bias:
            bias = self.model.get_parameter("token_bias")
            counts = torch.ones(len(bias))
            for batch in islice(batches, 200):
                counts += batch.ids[batch.mask].bincount(minlength=len(bias))
            counts[self.masker.tokens.special] = 1
            bias.detach().copy_((counts / counts.sum()).log())

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Lower a training batch's masking rate, linearly from the first step to the last."""
        if isinstance(batch, MicroBatch) and (initial := self.masker.initial_rate) is not None:
            if math.isinf(steps := self.progress.total_steps(self.trainer)):
                raise InputError(
                    "task.initial_mask_rate falls over the run, and this run has no end: "
                    "set trainer.max_steps or trainer.max_epochs."
                )
            done = min(self.global_step / max(steps - 1, 1), 1)
            rate = initial + done * (self.masker.rate - initial)
            batch = batch.changed(lambda masked: self.masker.thinned(masked, rate))
        return super().on_before_batch_transfer(batch, dataloader_idx)

    def outcomes(self, batch: Batch) -> dict[str, Outcome]:
        wanted = _used_slots(batch)
        inputs = batch.ids, batch.mask, batch.segments, batch.masked_positions, wanted
        token_logits, text_logits = self.model(*inputs)
        pack = Packing(wanted).pack
        heads = {
            "mlm": Outcome.of(token_logits, pack(batch.masked_ids), pack(batch.masked_weights))
        }
        if self.next_sentence:
            ones = batch.masked_weights.new_ones(len(batch.ids))
            heads["nsp"] = Outcome.of(text_logits, batch.is_random, ones)
        if self._bag_weight:
            heads["bag"] = BagOutcome.of_texts(text_logits, batch)
        return heads

    def losses(self, batch: Batch) -> Terms:
        terms: dict[str, Loss | Logged] = {}
        for head, outcome in self.outcomes(batch).items():
            unit, figures = UNITS.get(head, "example"), outcome.figures()
            weight = self._bag_weight if head == "bag" else 1.0
            terms[f"{head}_loss"] = Loss(outcome.mean(figures["loss"]), unit, weight)
            if "acc" in figures:
                terms[f"{head}_acc"] = Logged(outcome.mean(figures["acc"]), unit)
        if self.masker.initial_rate is not None:
            terms["masked_share"] = Logged(batch.masked_weights.sum() / batch.mask.sum(), "token")
        return terms

    def units(self, batch: Batch) -> Units:
        tokens, masked = int(on_host(batch.mask).sum()), float(on_host(batch.masked_weights).sum())
        return {"example": len(batch.ids), "token": tokens, "masked_token": masked}

    def input_preprocessor(self, usual: Preprocessor) -> Preprocessor:
        """A new input has its own masks, and is read around them however long it is."""
        return replace(usual, max_source_length=None, markers=(MASK,))

    def collate_inputs(self, rows: list[Row]) -> Any:
        return self.collate(rows)

    def predict(self, batch: Any) -> list[Answer]:
        """For `collate_inputs`. The scores are of masks that the task draws itself."""
        sources = batch.text.ids.cpu().split(batch.text.lengths.tolist())
        return self.filler(sources, [example.text for example in batch.examples])

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        heads = self.outcomes(batch)
        for head, outcome in heads.items():
            for name, values in outcome.figures().items():
                self.means[f"{head}_{name}"].update(values)
        # A fifth of the predicted tokens are not hidden, and copying those needs no context.
        mlm, slots = heads["mlm"], Packing(_used_slots(batch))
        hidden = slots.pack(batch.ids.gather(1, batch.masked_positions)) == self.masker.tokens.mask
        self.means["hidden_loss"].update(mlm.losses, hidden)
        self.unigram_entropy.update(mlm.gold)
        self.update_metrics(mlm.guesses, mlm.gold)
        if self.is_fitting() and type(self).evaluate is Pretraining.evaluate:
            return []  # nothing would read them
        return self._answers(batch, slots.pad(mlm.guesses))

    def scores(self) -> dict[str, float]:
        scores = {name: float(x.compute()) for name, x in self.means.items()}
        scores["unigram_entropy"] = float(self.unigram_entropy.compute())
        for metric in *self.means.values(), self.unigram_entropy:
            metric.reset()
        others = scores.get("nsp_loss", 0.0) + self._bag_weight * scores.get("bag_loss", 0.0)
        return {"loss": scores["mlm_loss"] + others} | scores | super().scores()

    def _answers(self, batch: Batch, guesses: Tensor) -> list[Answer]:
        """Each example as the model read it, with the true and the predicted tokens in order."""
        rows = zip(on_host(batch.ids), on_host(batch.mask), strict=True)
        texts = [ids[real].tolist() for ids, real in rows]
        decoded = self.tokenizer.decode_batch(texts, skip_special_tokens=False)
        records, slots = [{"text": text} for text in decoded], on_host(batch.masked_weights) > 0
        for key, ids in ("reference", batch.masked_ids), ("prediction", guesses):
            for record, row, used in zip(records, on_host(ids), slots, strict=True):
                tokens = map(self.tokenizer.id_to_token, row[used].tolist())
                record[key] = " ".join(token or "[UNK]" for token in tokens)
        return records


def _used_slots(batch: Batch) -> Tensor:
    return mask_where(batch.masked_weights, lambda weights: weights > 0)
