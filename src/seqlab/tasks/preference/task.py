"""Direct preference optimisation (Rafailov et al., 2023). B is the number of rows.

A reply's reward is beta times the log of how much likelier it is than under the reference model,
which is the model that the run started from.
"""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pyarrow import compute
from torch import Tensor
from torch.nn.functional import logsigmoid

from seqlab.contracts import Logged, Loss, Terms, Units
from seqlab.data.batch import Batch, Tokens
from seqlab.data.examples import EXAMPLES, Context
from seqlab.data.fields import Pair
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Fields
from seqlab.errors import InputError
from seqlab.nn.dropout import without_dropout
from seqlab.nn.host import cat_on_host
from seqlab.outputs.cuts import Cuts
from seqlab.predictors.base import Answer
from seqlab.predictors.generator import Generator
from seqlab.ranges import PositiveFloat
from seqlab.tasks.base import Task
from seqlab.tasks.chat_replies import Replies, exported_chat_files
from seqlab.tasks.conversations import reasoning_and_answer, with_reasoning_apart
from seqlab.tasks.likelihoods import check_is_causal, log_likelihoods
from seqlab.tasks.metrics import RowMeans
from seqlab.tasks.preference.encoding import encode_row
from seqlab.tasks.preference.fields import Prompt, Reply
from seqlab.tasks.reference import Reference

log = logging.getLogger(__name__)


class Preference(Task):
    fields = {
        "prompt": Prompt(),
        "pair": Pair(follows="prompt"),
        "chosen": Reply(),
        "rejected": Reply(),
    }
    directions = {"reward_acc": "max", "reward_margin": "max"}
    fixed_settings = "chat", "separator", "start_id", "end_id", "beta"

    def __init__(
        self,
        predictor: Generator,
        preprocessor: Preprocessor,
        base_weights: Mapping[str, Tensor] | None = None,
        beta: PositiveFloat = 0.1,
        chat: bool = False,
        separator: str = "",
        **options: Any,
    ) -> None:
        super().__init__(predictor, **options)
        check_is_causal(self.model)
        positions = getattr(self.model, "max_positions", None) or math.inf
        room = positions - (preprocessor.max_source_length or 0) // 2  # the rest is the prompt's
        if predictor.search.length_limit - 1 > room:
            raise InputError(f"The test's replies may not fit: set search.max_new_tokens={room}.")
        self.generator, self.preprocessor, self.beta = predictor, preprocessor, beta
        self.chat, self.separator = chat or bool(self.learned.get("chosen")), separator
        self.start_id, self.end_id = predictor.decoder.start_id, predictor.decoder.end_id
        self.own_metrics = [RowMeans("reward_acc", "reward_margin", "loss")]
        self.reference = None if base_weights is None else Reference(self.model, base_weights)

    @classmethod
    def fields_for(cls, settings: Mapping[str, Any]) -> Fields:
        if not (settings.get("chat") and isinstance(prompt := cls.fields["prompt"], Prompt)):
            return cls.fields
        return {**cls.fields, "prompt": replace(prompt, chat=True)}

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def exported_files(cls, config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
        with suppress(ValueError):  # then the template has no end token, and the run had texts
            return exported_chat_files(config, files)
        return {}

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        return [encode_row(row, context)]

    def count_cuts(self, rows: Any) -> Cuts:
        cuts = super().count_cuts(rows)
        marked = compute.match_substring(rows.data[EXAMPLES], '"is_cut_to_a_tie": true')
        if ties := compute.sum(marked).as_py():
            log.warning(
                "The cut to max_source_length has made the two replies equal in %d of %d rows, "
                "which then teach nothing and count as misses: raise max_source_length.",
                *(ties, len(rows)),
            )
        return cuts

    def units(self, batch: Batch) -> Units:
        tokens = len(batch.chosen.ids) + len(batch.rejected.ids)
        return {"example": batch.num_examples, "token": tokens}

    def log_ratio_gaps(self, batch: Batch) -> Tensor:
        """(B,): log p - log p_reference of the chosen reply, minus that of the rejected one."""
        # In one call, so that the model can compute each prompt once for its two replies.
        texts = Tokens(*map(cat_on_host, batch.chosen, batch.rejected))
        counts = cat_on_host(batch.chosen_length, batch.rejected_length)

        def gaps(model: Any) -> Tensor:
            chosen, rejected = log_likelihoods(model, texts, counts).chunk(2)
            return chosen - rejected

        if self.reference is None:
            raise InputError(
                "Rewards compare a model with the one that it started from, and this one names "
                "none: score a checkpoint of task=preference, or of a run with adapter=."
            )
        with without_dropout(self.model):  # which would be noise in the difference
            before = gaps(self.reference)
            return (gaps(self.model) - before).masked_fill(batch.is_tie, 0)  # whatever the rounding

    def pair_losses(self, gaps: Tensor, batch: Batch) -> Tensor:
        """(B,). A variant of DPO overrides this."""
        return -logsigmoid(self.beta * gaps)

    def losses(self, batch: Batch) -> Terms:
        gaps = self.log_ratio_gaps(batch)
        figures = {"reward_acc": Logged(gaps > 0), "reward_margin": Logged(self.beta * gaps)}
        return {"preference": Loss(self.pair_losses(gaps, batch))} | figures

    def predict(self, batch: Batch) -> list[Answer]:
        """The reply that the model writes itself."""
        if not any(batch.is_chat.tolist()):
            return self.generator.answers(*batch.prompt.padded())
        self.generator.stop_at(Replies(self.preprocessor).end_id)
        return [*map(with_reasoning_apart, self.generator.answers(*batch.prompt.padded()))]

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        """The loss is plain DPO, whichever variant is trained, so that methods compare."""
        margins = self.beta * self.log_ratio_gaps(batch)
        answers = self.answers(batch) if testing else [{} for _ in margins]
        losses = (-logsigmoid(margins)).tolist()
        for answer, margin, loss in zip(answers, margins.tolist(), losses, strict=True):
            answer |= {"loss": loss, "reward_margin": margin, "reward_acc": float(margin > 0)}
        records = self.scored(batch, answers)
        if testing:
            references = [Reply().texts(x.reference)[-1] for x in batch.examples]
            if any(batch.is_chat.tolist()):
                references = [reasoning_and_answer(text)[1] for text in references]
            self.update_metrics([answer["prediction"] for answer in answers], references)
        return records
