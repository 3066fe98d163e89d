"""Answer a question with a span of its context (Devlin et al., 2019).

A long context is read in overlapping windows, each with the question. W is the number of windows
in a batch, and S their length. A window without the answer has to point at its first token.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from seqlab.contracts import FindsSpans, Loss, ReadsPairs, Terms, Units, implements
from seqlab.data.batch import Batch, Example, Row
from seqlab.data.examples import Context
from seqlab.data.fields import Text
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.host import on_host
from seqlab.predictors.base import Answer
from seqlab.ranges import NonNegativeInt, PositiveInt
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.question_answering.answers import Answers, squad_scores
from seqlab.tasks.question_answering.windows import windows_of

AT_ONCE = 128  # windows that are scored at a time, since one context may have thousands


class QuestionAnswering(Task):
    """The model's `forward(ids, lengths)` gives logits (W, S, 2), of a span's start and its end."""

    fields = {"question": Text(), "context": Text(), "answers": Answers()}
    directions = {"exact_match": "max", "f1": "max"}
    fixed_settings = ("overlap",)

    def __init__(
        self,
        preprocessor: Preprocessor,
        overlap: NonNegativeInt = 128,
        max_answer_length: PositiveInt = 30,
        no_answer: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not implements(self.model, FindsSpans):
            raise InputError(f"{type(self.model).__name__} finds no spans: add model=hf_spans.")
        if implements(self.model, ReadsPairs):
            self.model.separator_id = next(reversed(preprocessor.special_ids[1]), None)
        self.overlap, self.max_answer_length = overlap, max_answer_length
        self.no_answer = self.learned.get("answers") if no_answer is None else no_answer
        self.last_logits = LastLogits()

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {"num_classes": 2}

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        return windows_of(row, context)

    @classmethod
    def examples(cls, rows: list[Row]) -> list[Example]:
        found = super().examples(rows)
        if "answers" not in rows[0]:
            return found
        return [x._replace(reference=[answer["text"] for answer in x.reference]) for x in found]

    def units(self, batch: Batch) -> Units:
        return {"example": batch.num_examples, "token": len(batch.text.ids)}

    def logits(self, batch: Batch) -> Tensor:
        ids, real = batch.text.padded()
        if self.training or len(ids) <= AT_ONCE:
            logits = self.model(*batch.text)
        else:
            parts = zip(ids.split(AT_ONCE), real.split(AT_ONCE), strict=True)
            found = (self.model(x[mask], mask.sum(dim=1)) for x, mask in parts)
            logits = torch.cat([pad(x, (0, 0, 0, ids.size(1) - x.size(1))) for x in found])
        return logits.float().masked_fill(~real[..., None], -torch.inf)

    def losses(self, batch: Batch) -> Terms:
        logits = self.last_logits.take(batch, self.logits)
        # As rows of a matrix: with a third dimension, CUDA has no deterministic kernel.
        span = torch.stack([batch.first, batch.last], dim=1).flatten()
        return {"cross_entropy": Loss(cross_entropy(logits.mT.flatten(0, 1), span))}

    def predict(self, batch: Batch) -> list[Answer]:
        """Each window's best span. Its score is the sum of the logits of its start and its end."""
        first, last = self.last_logits.keep(batch, self.logits(batch)).unbind(dim=-1)  # (W, S)
        empty = (first[:, 0] + last[:, 0]).tolist()
        (starts, real), (stops, _) = batch.starts.padded(), batch.stops.padded()
        first, last = (x.masked_fill(~real | (starts < 0), -torch.inf) for x in (first, last))
        most = self.max_answer_length
        following = pad(last, (0, most - 1), value=-torch.inf).unfold(1, most, 1)
        scores, best = (first[..., None] + following).flatten(1).max(dim=1)  # of (W, S * most)
        place = (best // most)[:, None]
        spans = torch.cat(
            [starts.gather(1, place), stops.gather(1, place + best[:, None] % most)], 1
        )
        offsets = on_host(batch.offset).tolist()
        found = zip(batch.context, offsets, spans.clamp(min=0).tolist(), strict=True)
        answers = [_without_spaces(text[a:b], offset + a) for text, offset, (a, b) in found]
        rated = zip(answers, scores.tolist(), empty, strict=True)
        return [x | {"score": score, "no_answer_score": none} for x, score, none in rated]

    def merge(self, records: list[Answer]) -> Answer:
        """The answer is empty only if every window scores "no answer" above the best span."""
        none = min(record["no_answer_score"] for record in records)
        best = max(records, key=lambda record: record["score"]) | {"no_answer_score": none}
        if (self.no_answer and none > best["score"]) or not best["prediction"]:
            return best | {"prediction": "", "start": None, "end": None, "score": none}
        return best

    def row_scores(self, answer: Answer, reference: list[str]) -> dict[str, float]:
        if not reference and self.no_answer is None:
            raise InputError(
                "Some questions have no answer: set task.no_answer=true if the model was trained "
                "on such questions, as on SQuAD 2.0, and otherwise false."
            )
        return squad_scores(answer["prediction"], reference)


def _without_spaces(span: str, start: int) -> Answer:
    """Some tokenizers count the space before a word as a part of it."""
    start += len(span) - len(span.lstrip())
    return {"prediction": span.strip(), "start": start, "end": start + len(span.strip())}
