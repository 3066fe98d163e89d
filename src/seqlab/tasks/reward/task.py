"""Score a model's answers with a function, and train it on that score.

Training is on-policy, as in nanochat: GRPO (Shao et al., 2024) without its clipping, and without
dividing by a group's deviation. B is the number of rows, S of samples for each, and N of all the
tokens in those samples.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from seqlab.contracts import Logged, Loss, Terms, Units
from seqlab.data.batch import Batch, Example, Row, Tokens
from seqlab.data.examples import Context
from seqlab.data.fields import Text, WholeRow
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Fields
from seqlab.errors import InputError
from seqlab.nn.dropout import without_dropout
from seqlab.nn.host import on_host
from seqlab.nn.sequences import concatenate
from seqlab.predictors.base import Answer
from seqlab.predictors.generator import Generator
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, PositiveInt
from seqlab.tasks.base import Task
from seqlab.tasks.chat_replies import Replies
from seqlab.tasks.chat_template import template_in
from seqlab.tasks.conversations import TextOrMessages
from seqlab.tasks.likelihoods import check_is_causal, scored_logits
from seqlab.tasks.placeholders import (
    TEMPLATE,
    examples_with_placeholders,
    rows_for_shots,
    with_placeholders,
)
from seqlab.tasks.reference import Reference
from seqlab.tasks.reward.functions import BUILT_IN, reward_function, whole_answer
from seqlab.tasks.reward.metrics import SampleScores
from seqlab.tasks.reward.prompts import Solution, prompt_ids


class Reward(Task):
    fields = {"text": Text(), "target": Solution()}
    directions = {"cut_off": "min", "no_answer": "min", "reward": "max", "majority": "max"}
    directions |= {f"pass_at_{k}": "max" for k in range(1, 2049)}
    fixed_settings = "template", "shots", "chat", "start_id", "prompt_room"
    loss_settings = ("kl_weight",)

    def __init__(
        self,
        predictor: Generator,
        preprocessor: Preprocessor,
        base_weights: Mapping[str, Tensor] | None = None,
        reward: str = "last_number",
        samples: PositiveInt = 8,
        template: str = TEMPLATE,
        shots: NonNegativeInt = 0,
        chat: bool | None = None,
        kl_weight: NonNegativeFloat = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(predictor, **options)
        check_is_causal(self.model)
        solved = [row for row in self.learned.get("training_rows", []) if "target" in row]
        if shots > len(solved):
            raise InputError(
                f"task.shots={shots} needs that many rows of a training split, with targets: name "
                "one with data.train=, or lower task.shots."
            )
        self.generator, self.preprocessor = predictor, preprocessor
        self.reward, self.samples, self.kl_weight = reward_function(reward), samples, kl_weight
        self.template, self.shots, self.start_id = template, shots, self.model.start_id
        self.chat = bool(template_in(preprocessor.hub_files)) if chat is None else chat
        self.own_metrics = [SampleScores(samples)]
        has_reference = kl_weight and base_weights is not None
        self.reference = Reference(self.model, base_weights or {}) if has_reference else None

        positions = getattr(self.model, "max_positions", None) or math.inf
        room = positions - (predictor.search.length_limit - 1)
        if room < positions / 4:
            raise InputError(
                f"The model has {positions} positions, and its answers leave too few for a prompt: "
                f"set search.max_new_tokens={positions * 3 // 4} or less."
            )
        self.prompt_room = int(min(room, preprocessor.max_source_length or 2**31))

    # From a row to its prompt

    @classmethod
    def fields_for(cls, settings: Mapping[str, Any]) -> Fields:
        fields = dict(with_placeholders(cls.fields, str(settings.get("template", TEMPLATE))))
        if type(fields.get("text")) is Text:
            fields["text"] = TextOrMessages()
        if str(settings.get("reward", "last_number")) in BUILT_IN:
            return fields
        return fields | {"target": replace(fields["target"], optional=True), "columns": WholeRow()}

    @classmethod
    def examples(cls, rows: list[Row]) -> list[Example]:
        fields = {"text": TextOrMessages(), "target": cls.fields["target"], "columns": WholeRow()}
        return examples_with_placeholders(fields, rows)

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def training_rows(cls, settings: Mapping[str, Any]) -> int:
        return rows_for_shots(settings)

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        ids, room = prompt_ids(row, context), context.settings["prompt_room"]
        cells = row.get("columns", {}) | {x: cell for x, cell in row.items() if x != "columns"}
        is_chat = context.settings["chat"] or isinstance(row.get("text"), list)
        example = {"prompt": ids[-room:], "is_cut": len(ids) > room, "is_chat": is_chat}
        return [example | {"cells": json.dumps(cells)}]

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        batch: Batch = super().collate(rows)
        return batch._replace(numbers=[int(row["row"]) for row in rows])

    # Scoring

    def rewards(self, batch: Batch, texts: list[list[str]]) -> list[list[float]]:
        """For each row's texts."""
        rows = zip(batch.numbers, batch.cells, texts, strict=True)
        return [[self._reward(x, number, cells) for x in own] for number, cells, own in rows]

    def _reward(self, text: str, number: int, cells: str) -> float:
        try:
            reward: Any = self.reward(text, json.loads(cells))
            if isinstance(reward, str) or reward is None or not math.isfinite(reward):
                raise ValueError(f"it returned {reward!r:.40}, and a finite number is needed")
        except Exception as error:
            raise InputError(
                f"task.reward failed on row {number + 1} of its split, {cells:.200}, for the text "
                f"{text!r:.100}: {error!r:.200}."
            ) from error
        return float(reward)

    def predict(self, batch: Batch) -> list[Answer]:
        """Without search.do_sample, several samples come from the model's own distribution."""
        self._stop_at_end_of_reply(batch)
        search = replace(self.generator.search, num_return_sequences=1)
        if self.samples > 1:
            search = replace(search, num_beams=1) if search.do_sample else search.plain_sampling()
        search = replace(search, num_return_sequences=self.samples)
        answer_of, answers = getattr(self.reward, "answer_of", whole_answer), []
        source, mask = batch.prompt.padded()
        for own in self.generator.samples(source, mask, search):
            texts = [sample.text for sample in own]
            cut_off = fmean(sample.is_cut for sample in own)
            found = {"samples": texts, "answers": [*map(answer_of, texts)], "cut_off": cut_off}
            answers.append({"prediction": texts[0]} | found)
        return answers

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        answers = self.answers(batch)
        rewards = self.rewards(batch, [answer["samples"] for answer in answers])
        for answer, own in zip(answers, rewards, strict=True):
            answer |= {"rewards": own, "reward": fmean(own)}
        records = self.scored(batch, answers)
        texts, references = ([x[key] for x in records] for key in ("prediction", "reference"))
        self.update_metrics(texts, references, records=records)
        return records

    def _stop_at_end_of_reply(self, batch: Batch) -> None:
        if on_host(batch.is_chat).any():
            self.generator.stop_at(Replies(self.preprocessor).end_id)

    # Training

    def add_samples(self, batch: Batch) -> Batch:
        """`rollouts` has each prompt with each of its samples, whose tokens `lengths` counts."""
        if self.samples < 2:
            raise InputError("Training compares a row's samples, so set task.samples=8 or so.")
        self._stop_at_end_of_reply(batch)
        groups = self.sample(batch.prompt, self.samples)
        prompts = batch.prompt.ids.split(batch.prompt.lengths.tolist())
        whole = [x.tolist() + y.tokens for x, own in zip(prompts, groups, strict=True) for y in own]
        rewards = self.rewards(batch, [[sample.text for sample in own] for own in groups])
        return batch._replace(
            rollouts=Tokens(*concatenate(whole)),
            lengths=torch.tensor([len(sample.tokens) for own in groups for sample in own]),
            rewards=torch.tensor(rewards, dtype=torch.float32),
        )

    def units(self, batch: Batch) -> Units:
        written = int(on_host(batch.lengths).sum())
        counts = {"example": len(batch.rewards), "token": len(batch.rollouts.ids)}
        return counts | {"sample": len(batch.lengths), "sample_token": written}

    def advantages(self, rewards: Tensor) -> Tensor:
        """(B, S), as `rewards` is. A variant overrides this, or `token_losses`."""
        return rewards - rewards.mean(dim=1, keepdim=True)

    def token_losses(self, log_probs: Tensor, advantages: Tensor, batch: Batch) -> Tensor:
        """All three are (N,). A token has the advantage of its sample."""
        return -advantages * log_probs

    def losses(self, batch: Batch) -> Terms:
        with without_dropout(self.model):  # as when the samples were drawn
            log_probs, distributions = self._log_probs(self.model, batch)
            kl = self._kl(log_probs, batch) if self.kl_weight else None
        parts = distributions.detach().split(64)  # which bounds the memory
        entropy = torch.cat([-(x.exp() * x).sum(dim=-1) for x in parts])
        advantages = self.advantages(batch.rewards).flatten()
        by_token = advantages.repeat_interleave(batch.lengths, output_size=len(log_probs))
        terms: dict[str, Loss | Logged] = {
            "policy": Loss(self.token_losses(log_probs, by_token, batch), per="sample_token"),
            "reward": Logged(batch.rewards.flatten(), per="sample"),
            "length": Logged(batch.lengths, per="sample"),
            "entropy": Logged(entropy, per="sample_token"),
            "no_signal": Logged((batch.rewards == batch.rewards[:, :1]).all(dim=1)),
        }
        return terms if kl is None else terms | {"kl": Loss(kl, "sample_token", self.kl_weight)}

    def _log_probs(self, model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of the samples' tokens (N,), and of the whole vocabulary at each (N, vocabulary)."""
        logits, tokens, _ = scored_logits(model, batch.rollouts, batch.lengths)
        every = logits.float().log_softmax(dim=-1)
        return every.gather(1, tokens[:, None])[:, 0], every

    def _kl(self, log_probs: Tensor, batch: Batch) -> Tensor:
        """Schulman's k3 estimate for each token, as in GRPO."""
        if self.reference is None:
            raise InputError("task.kl_weight needs the model that the run started from.")
        gap = self._log_probs(self.reference, batch)[0] - log_probs
        return gap.exp() - gap - 1
