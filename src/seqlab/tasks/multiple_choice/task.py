"""A causal language model scores each choice by its likelihood, as lm-evaluation-harness does.

Each choice is an example. B is the number of rows, and C of the choices that they have together.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from seqlab.contracts import Loss, Terms, Units
from seqlab.data.batch import Batch, Example, Row
from seqlab.data.examples import Context
from seqlab.data.fields import Text
from seqlab.data.schema import Fields
from seqlab.errors import InputError
from seqlab.predictors.base import Answer
from seqlab.ranges import NonNegativeInt
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.likelihoods import check_is_causal, log_likelihoods, open_ended
from seqlab.tasks.multiple_choice.fields import Choices, LabelFormat, RightChoice
from seqlab.tasks.placeholders import (
    TEMPLATE,
    examples_with_placeholders,
    filled,
    rows_for_shots,
    with_placeholders,
)


class MultipleChoice(Task):
    fields = {"text": Text(), "label": RightChoice(), "choices": Choices()}
    directions = {"acc": "max", "acc_norm": "max"}
    fixed_settings = "template", "shots", "blank", "start_id"

    def __init__(
        self,
        template: str = TEMPLATE,
        shots: NonNegativeInt = 0,
        label_format: LabelFormat | None = None,  # which `fields_for` reads
        blank: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_is_causal(self.model)
        if shots > len(self.learned.get("training_rows", [])):
            raise InputError(
                f"task.shots={shots} needs that many rows of a training split: name one with "
                "data.train=, or lower task.shots."
            )
        self.template, self.shots, self.start_id = template, shots, self.model.start_id
        self.blank, self.last_logits = blank, LastLogits()

    @classmethod
    def fields_for(cls, settings: Mapping[str, Any]) -> Fields:
        fields, given = dict(cls.fields), settings.get("label_format")
        if given not in (None, *(known := get_args(LabelFormat))):
            raise InputError(f"task.label_format is one of {', '.join(known)}, not {given!r}.")
        if given and isinstance(label := fields["label"], RightChoice):
            fields["label"] = replace(label, given=given)
        return with_placeholders(fields, str(settings.get("template", TEMPLATE)))

    @classmethod
    def examples(cls, rows: list[Row]) -> list[Example]:
        return examples_with_placeholders(cls.fields, rows)

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def training_rows(cls, settings: Mapping[str, Any]) -> int:
        return rows_for_shots(settings)

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        template, blank = context.settings["template"], context.settings.get("blank")
        if not (choices := row["choices"] or context.learned.get("choices")):
            raise ValueError("has no choices")
        question, others = filled(template, row), context.learned.get("training_rows", [])
        shots = [
            "".join(_prompt_and_scored(text, x["choices"][x["label"]], blank))
            for x in others
            if (text := filled(template, x)) != question
        ]
        examples, texts = [], []
        for prompt, scored in (_prompt_and_scored(question, choice, blank) for choice in choices):
            prompt = "\n\n".join([*shots[: context.settings["shots"]], prompt])
            # White space at the prompt's end belongs to the choice, whose first token may have it.
            texts.append((prompt.rstrip(), prompt + scored))
        distinct = [*dict.fromkeys(text for pair in texts for text in pair)]
        ids_of = dict(zip(distinct, open_ended(distinct, context), strict=True))

        for number, (choice, pair) in enumerate(zip(choices, texts, strict=True)):
            prompt_ids, whole = (ids_of[text] for text in pair)
            count = len(whole) - len(prompt_ids)
            ids = prompt_ids + whole[len(prompt_ids) :]
            kept = ids[-1 - (context.max_source_length or len(ids)) :]  # the last is not read
            if not 0 < count < len(kept):
                raise ValueError(
                    f"has a choice of {count} tokens, which leave no room for a prompt"
                )
            example = {"text": kept, "count": count, "characters": len(choice)}
            examples.append(
                example | {"is_right": number == row.get("label"), "is_cut": kept != ids}
            )
        return examples

    def units(self, batch: Batch) -> Units:
        return {"example": len(batch.examples_per_row), "token": len(batch.text.ids)}

    def log_likelihoods(self, batch: Batch) -> Tensor:
        """(C,)."""
        return log_likelihoods(self.model, batch.text, batch.count)

    def losses(self, batch: Batch) -> Terms:
        """The choices' log-likelihoods are the logits of a classifier."""

        def by_row(values: Tensor, padding: float) -> Tensor:
            return pad_sequence([*values.split(batch.examples_per_row)], True, padding)

        logits = by_row(self.last_logits.take(batch, self.log_likelihoods), -torch.inf)
        right = by_row(batch.is_right.long(), 0).argmax(dim=1)
        return {"cross_entropy": Loss(cross_entropy(logits, right, reduction="none"))}

    def predict(self, batch: Batch) -> list[Answer]:
        values = self.last_logits.keep(batch, self.log_likelihoods(batch)).tolist()
        pairs = zip(values, batch.characters.tolist(), strict=True)
        return [{"prediction": value, "per_character": value / size} for value, size in pairs]

    def merge(self, records: list[Answer]) -> Answer:
        plain, normed = ([x[key] for x in records] for key in ("prediction", "per_character"))
        return {
            "prediction": plain.index(max(plain)),
            "prediction_norm": normed.index(max(normed)),
            "log_likelihoods": plain,
        }

    def row_scores(self, answer: Answer, reference: int) -> dict[str, float]:
        guesses = {"acc": answer["prediction"], "acc_norm": answer["prediction_norm"]}
        return {name: float(guess == reference) for name, guess in guesses.items()}


def _prompt_and_scored(question: str, choice: str, blank: str | None) -> tuple[str, str]:
    """A choice that fills a blank joins the prompt, and the rest is scored, as in WinoGrande."""
    if blank is None:
        return question, f" {choice}"
    before, _, after = question.partition(blank)
    if not after.strip():
        raise ValueError(f"has no {blank!r} with a text after it, as task.blank asks")
    return before + choice, f" {after.strip()}"
