"""The DataModule for pretraining: any data set's texts, as documents to draw pairs from."""

import logging
from collections.abc import Mapping
from typing import Any

from datasets import Dataset

from seqlab.data.batching import Batches, EpochBatches
from seqlab.data.fields import Field
from seqlab.data.module import TextDataModule
from seqlab.data.splits import Split
from seqlab.data.wrapper import DataWrapper
from seqlab.errors import InputError
from seqlab.tasks.pretraining.pairs import SentencePairs
from seqlab.tasks.pretraining.spans import SPAN_FEATURES, SpanCutter

log = logging.getLogger(__name__)


class PretrainingData(DataWrapper):
    def __init__(
        self,
        source: TextDataModule,
        next_sentence: bool = True,
        line_break: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(source, **options)
        self.next_sentence, self.line_break = next_sentence, line_break
        self._spans_by_split: dict[str, Dataset] = {}
        self.fewest_held_out = 2 if next_sentence else 1

    def use_fields(self, fields: Mapping[str, Field]) -> None:
        if others := [name for name in fields if name != "text"]:
            raise InputError(
                f"A pretraining example is drawn from several documents, so it has no {others[0]} "
                "of its own: remove that field from the task."
            )
        super().use_fields(fields)

    def numbers_in_file(self, split: str) -> None:
        """None, because a pretraining example does not correspond to one row of the file."""

    def groups_of(self, split: str) -> None:
        """None, because a pretraining example may be drawn from the rows of two groups."""

    @property
    def window(self) -> int:
        if self.preprocessor.max_source_length is None:
            raise InputError("Pretraining needs a window: set max_source_length, as to 128.")
        return self.preprocessor.max_source_length

    @property
    def room(self) -> int:
        """What [CLS] and the [SEP] of each segment leave of the window."""
        if self.window < 6:
            raise InputError(
                f"max_source_length={self.window} is too short for a pair: use 6 or more."
            )
        return self.window - (3 if self.next_sentence else 2)

    def tokenised(self, name: str, keep_text: bool = True) -> Dataset:
        """The split's spans. Examples are shown as the model reads them, so no text is kept."""
        if self.preprocessor.prefix:
            raise InputError("Pretraining reads documents as they are: remove prefix=.")
        if name not in self._spans_by_split:
            cutter = SpanCutter(self.preprocessor, self.room, self.next_sentence, self.line_break)
            spans = self._spans(self.split(name), cutter)
            self._check(name, spans)
            self._spans_by_split[name] = spans
        return self._spans_by_split[name]

    def _spans(self, split: Split, cutter: SpanCutter) -> Dataset:
        def cut(chunk: dict[str, list[Any]], rows: list[int]) -> dict[str, list[Any]]:
            return cutter(split.records(chunk, first_row=rows[0])["text"])

        settings = vars(cutter) | {"preprocessor": cutter.preprocessor.key}
        return self.cache.mapped(split, cut, SPAN_FEATURES, settings, [SpanCutter])

    def _check(self, name: str, spans: Dataset) -> None:
        total = len(self.split(name).rows)
        places = spans.select_columns("place").with_format("numpy").iter(65_536)
        used = sum(int((chunk["place"] == 0).sum()) for chunk in places)
        if not used:
            raise InputError(
                f"All {total} documents of the {name} split are empty or a single token: "
                "check data.text_column."
            )
        if used == 1 and self.next_sentence:
            raise InputError(
                f"The {name} split has one document with text, and next-sentence prediction takes "
                "sentences from another: add documents, or set task.next_sentence=false."
            )
        if used < total:
            message = "%d of the %d documents in %s are empty or a single token, and are left out."
            log.warning(message, total - used, total, name)

    def batches(self, rows: Dataset, **order: Any) -> tuple[Any, Batches]:
        # Scores follow data.seed, so every run is scored on the same pairs and masks.
        seed, is_training = order.get("seed", self.seed), "seed" in order
        pairs = SentencePairs(rows, self.room, self.next_sentence, seed, is_training)
        return pairs, EpochBatches(len(rows), self.windows_per_batch(self.window), **order)
