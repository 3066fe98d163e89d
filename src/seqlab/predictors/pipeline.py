"""From a stream of texts to a stream of answers, in order and in bounded memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from seqlab.contracts import DrawsSamples, LimitsLength, ReadsPairs, implements
from seqlab.data.batching import LengthBatches
from seqlab.data.preprocess import Preprocessor, Text
from seqlab.errors import InputError
from seqlab.predictors.base import Answer, Predictor
from seqlab.predictors.embedder import Embedder

log = logging.getLogger(__name__)

WINDOW = 1024  # texts that are read, sorted by length and answered before any is handed on


class Encoded(NamedTuple):
    """A window of texts, ready for the model."""

    lengths: np.ndarray  # in tokens, shape (texts, text fields)
    cut: int  # how many texts were too long
    answer: Callable[[list[int]], list[Answer]]  # takes the indices of one batch


@dataclass
class Pipeline:
    preprocessor: Preprocessor
    predictor: Predictor
    batch_size: int | None = 32
    max_tokens: int | None = None
    pairs: bool | None = None  # whether the model reads pairs, if that is known

    def predict(self, texts: Iterable[Text]) -> list[Answer]:
        """For each text, a dict with the answer under "prediction"."""
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts: write predict([text]).")
        return list(self.stream(texts))

    def embed(self, texts: Iterable[Text]) -> torch.Tensor:
        """The mean of the encoder's last states over each text's tokens, (texts, width)."""
        if isinstance(texts, str):
            raise InputError("embed takes a list of texts: write embed([text]).")
        model, preprocessor = self.model, self.preprocessor
        embedder = Embedder(model)
        if preprocessor.max_source_length is None and implements(model, LimitsLength):
            preprocessor = replace(preprocessor, max_source_length=model.max_positions)
        pipeline = Pipeline(preprocessor, embedder, self.batch_size, self.max_tokens)
        rows = [answer["prediction"] for answer in pipeline.stream(texts)]
        return torch.stack(rows) if rows else torch.empty(0, 0)

    @cached_property
    def model(self) -> torch.nn.Module:
        return self.predictor.model

    def stream(
        self, texts: Iterable[Text], on_batch: Callable[[int], object] = lambda size: None
    ) -> Iterator[Answer]:
        self.predictor.model.eval()
        if implements(self.predictor, DrawsSamples):
            self.predictor.start_input()
        remaining, total, total_cut = iter(texts), 0, 0
        while window := list(islice(remaining, max(WINDOW, self.batch_size or 0))):
            lengths, cut, answer = self._encode(window, total)
            total, total_cut = total + len(window), total_cut + cut
            answers: dict[int, Answer] = {}
            for rows in LengthBatches(lengths, self.batch_size, self.max_tokens):
                with torch.inference_mode():
                    answers.update(zip(rows, answer(rows), strict=True))
                on_batch(len(rows))
            yield from (answers[row] for row in range(len(window)))
        if total_cut:
            limit = self.preprocessor.max_source_length
            log.warning("%d of %d texts were cut to max_source_length=%d.", total_cut, total, limit)

    def _encode(self, window: list[Any], before: int) -> Encoded:
        """`before` is the number of texts in earlier windows."""
        self._check(window, before)
        sources, cut = self.preprocessor.sources(window)
        self.preprocessor.check_lengths(
            sources, "max_source_length", lambda index: f"Text {before + index + 1}"
        )

        def answer(rows: list[int]) -> list[Answer]:
            return self.predictor([sources[i] for i in rows], [str(window[i]) for i in rows])

        return Encoded(np.array([[len(ids)] for ids in sources]), sum(cut), answer)

    def _check(self, window: list[Text], before: int) -> None:
        pairs = isinstance(window[0], tuple | list) if self.pairs is None else self.pairs
        for number, text in enumerate(window, before + 1):
            is_pair = isinstance(text, tuple | list) and len(text) == 2
            if is_pair != pairs or not all(isinstance(x, str) for x in (text if pairs else [text])):
                wanted = "a pair of strings" if pairs else "a string"
                raise InputError(f"Text {number} is {text!r:.60}, and the model reads {wanted}.")


def input_columns(data: Mapping[str, Any]) -> dict[str, bool]:
    """The fields that a predictor reads, each with whether the `data` config makes it necessary."""
    return {"text": True, "pair": bool(data.get("pair_column"))}


def reads_pairs(data: Mapping[str, Any]) -> bool | None:
    """None for a model from the hub, which has no `data` config to say."""
    return input_columns(data)["pair"] if "_target_" in data else None


def set_separator(
    model: torch.nn.Module, preprocessor: Preprocessor, data: Mapping[str, Any]
) -> None:
    if implements(model, ReadsPairs) and reads_pairs(data) is not False:
        model.separator_id = next(reversed(preprocessor.tokenizer.encode("").ids), None)
