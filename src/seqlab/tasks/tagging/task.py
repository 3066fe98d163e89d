"""Give each word one tag, such as its part of speech or its place in a named entity."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqlab.contracts import Loss, TagsWords, Terms, Units, implements
from seqlab.data.batch import Batch
from seqlab.data.words import UNKNOWN_TAG, Tags, Words, word_offsets, words_of
from seqlab.errors import InputError
from seqlab.nn.host import mask_where, to_device, true_places
from seqlab.predictors.base import Answer
from seqlab.ranges import Probability
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.tagging.metrics import TagScores
from seqlab.tasks.tagging.spans import in_scheme_of, mark_entities, spans_of

WINDOWS_AT_ONCE = 64  # outside training; one text may have thousands


class Tagging(Task):
    """The model takes `WordWindows`, and returns logits (words, tags)."""

    fields = {"text": Words(), "label": Tags()}
    directions = dict.fromkeys(
        ["token_acc", "entity_f1", "entity_precision", "entity_recall", "f1"], "max"
    )
    loss_settings = ("label_smoothing",)

    def __init__(self, label_smoothing: Probability = 0.0, **options: Any) -> None:
        super().__init__(**options)
        if not implements(self.model, TagsWords):
            raise InputError(f"{type(self.model).__name__} is no tagger: add a model= that is one.")
        self.tags: list[str] = self.learned["label"]
        self.label_smoothing, self.has_entities = label_smoothing, mark_entities(self.tags)
        self.own_metrics, self.last_logits = [TagScores(self.tags)], LastLogits()

    def logits(self, batch: Batch) -> Tensor:
        """One row for each word of the batch's sentences, in order."""
        windows = batch.text.windows
        parts = [windows] if self.training else windows.split(WINDOWS_AT_ONCE)
        return torch.cat([self.model(part) for part in parts])[batch.text.scored].float()

    def losses(self, batch: Batch) -> Terms:
        options: Any = {"reduction": "none", "label_smoothing": self.label_smoothing}
        losses = cross_entropy(self.logits(batch), batch.label, **options)
        return {"cross_entropy": Loss(losses, per="word")}

    def units(self, batch: Batch) -> Units:
        tokens, words = len(batch.text.windows.ids), len(batch.text.scored)
        return {"example": batch.num_examples, "token": tokens, "word": words}

    def predict(self, batch: Batch) -> list[Answer]:
        logits = self.last_logits.keep(batch, self.logits(batch))
        best, answers = iter(logits.argmax(dim=-1).tolist()), []
        for value in batch.text.values:
            words = words_of(value)
            tags = [self.tags[next(best)] for _ in words]
            answer: Answer = {"words": words, "prediction": tags}
            if isinstance(value, str) and self.has_entities:
                answer["entities"] = _entities_in(value, tags)
            answers.append(answer)
        return answers

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        answers = self.answers(batch)
        logits = self.last_logits.take(batch, self.logits)
        true = [example.reference for example in batch.examples]
        if self.has_entities:
            true = [in_scheme_of(self.tags, tags) for tags in true]
        ids = torch.tensor(
            self.fields["label"].encode([*chain(*true)], self.tags), dtype=torch.long
        )
        gold = to_device(ids, logits.device)
        known = true_places(mask_where(gold, lambda x: x != UNKNOWN_TAG))
        self.update_loss(cross_entropy(logits[known], gold[known], reduction="none"))
        pairs = zip(answers, true, strict=True)
        records = self.scored(batch, [answer | {"reference": tags} for answer, tags in pairs])
        self.update_metrics(logits[known].softmax(dim=-1), gold[known], records=records)
        return records


def _entities_in(text: str, tags: list[str]) -> list[dict[str, Any]]:
    offsets, entities = word_offsets(text), []
    for kind, first, stop in spans_of(tags):
        start, end = offsets[first][0], offsets[stop - 1][1]
        entities.append({"label": kind, "text": text[start:end], "start": start, "end": end})
    return entities
