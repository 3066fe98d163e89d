"""A causal language model scores each choice by its likelihood, as lm-evaluation-harness does.

Each choice is an example. B is the number of rows, and C of the choices that they have together.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from seqlab.contracts import Loss, Terms, Units
from seqlab.data.batch import Batch
from seqlab.data.examples import Context
from seqlab.data.fields import Text
from seqlab.errors import InputError
from seqlab.predictors.base import Answer
from seqlab.ranges import NonNegativeInt
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.likelihoods import check_is_causal, log_likelihoods, open_ended
from seqlab.tasks.multiple_choice.fields import Choices, RightChoice


class MultipleChoice(Task):
    fields = {"text": Text(), "label": RightChoice(), "choices": Choices()}
    directions = {"acc": "max", "acc_norm": "max"}
    fixed_settings = "template", "shots", "start_id"

    def __init__(
        self, template: str = "Question: {text}\nAnswer:", shots: NonNegativeInt = 0, **options: Any
    ) -> None:
        super().__init__(**options)
        check_is_causal(self.model)
        if "{text}" not in template:
            raise InputError("task.template has no place for the question: add {text} to it.")
        if shots > len(self.learned.get("training_rows", [])):
            raise InputError(
                f"task.shots={shots} needs that many rows of a training split: name one with "
                "data.train=, or lower task.shots."
            )
        self.template, self.shots, self.start_id = template, shots, self.model.start_id
        self.last_logits = LastLogits()

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def training_rows(cls, settings: Mapping[str, Any]) -> int:
        """One more than `shots`: a row that is itself among them gets the others as its shots."""
        return settings["shots"] + 1 if settings.get("shots") else 0

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        def question(of: Mapping[str, Any]) -> str:
            return str(context.settings["template"]).replace("{text}", of["text"])

        others = [x for x in context.learned.get("training_rows", []) if x["text"] != row["text"]]
        shots = [f"{question(x)} {x['choices'][x['label']]}" for x in others]
        prompt = "\n\n".join([*shots[: context.settings["shots"]], question(row)])
        # White space at the prompt's end belongs to the choice, whose first token may include it.
        texts = [prompt.rstrip(), *(f"{prompt} {choice}" for choice in row["choices"])]
        prompt_ids, *wholes = open_ended(texts, context)

        examples = []
        for number, (choice, whole) in enumerate(zip(row["choices"], wholes, strict=True)):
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
