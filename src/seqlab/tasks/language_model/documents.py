"""What a language model reads: whole texts, with no special tokens yet, and their windows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from seqlab.data.batching import Batches, EpochBatches
from seqlab.data.fields import Target, Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import SPACED
from seqlab.data.wrapper import DataWrapper

BETWEEN_A_PAIR = "\n\n"


@dataclass(frozen=True)
class Document(Text):
    """Never cut. The cache also has its size in bytes. A pair is joined by a blank line."""

    is_written = is_exact = True

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> tuple[list[Any], ...]:
        joined = [x if isinstance(x, str) else BETWEEN_A_PAIR.join(filter(None, x)) for x in texts]
        prefix = preprocessor.prefix if self.role == "input" else ""
        rows, unknown = preprocessor.encode(joined, prefix, bare=True), preprocessor.unknown_ids
        known = [[x for x in ids if x not in unknown] for ids in rows] if unknown else rows
        decoded = preprocessor.tokenizer.decode_batch(known, skip_special_tokens=False)
        sizes = [_bytes_kept(prefix + x, y) for x, y in zip(joined, decoded, strict=True)]
        return rows, [False] * len(rows), sizes

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        return super().cache_types(name) | {f"{self.cache_name(name)}_bytes": pa.int32()}


def _bytes_kept(text: str, decoded: str) -> int:
    """What a tokenizer drops, such as indentation or a rare word, costs the model no bits."""
    closed_up = text
    for spaced in SPACED:
        closed_up = closed_up.replace(spaced, spaced.strip())
    if decoded in (text, closed_up):
        return len(text.encode())
    return min(len(text.encode()), len(decoded.strip().encode()))


@dataclass(frozen=True)
class Continuation(Target, Document):
    """What has to follow the text, as the answer follows an instruction."""

    optional: bool = True

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> Any:
        return Document.tokenise(self, texts, preprocessor)

    def learn(self, values: Iterable[Any]) -> bool:
        """The checkpoint then knows that its prompts end with the separator."""
        return True


@dataclass(frozen=True)
class Layout:
    """The tokens around a text, and how many the model reads at a time."""

    start: list[int]
    separator: list[int]  # between a prompt and its target
    end: int
    window: int
    starts_prompts: bool  # false for a tokenizer that adds no token of its own

    def prompt(self, text: list[int], for_target: bool) -> list[int]:
        tokens = self.start * self.starts_prompts + text + self.separator * for_target
        return tokens or self.start

    def prompt_room(self, target_length: Any) -> Any:
        """What a target leaves of the window, and at least half. Also for an array of lengths."""
        return np.maximum(self.window - target_length, max(self.window // 2, 1))

    def shortened(self, prompt: list[int], room: int, for_target: bool) -> list[int]:
        """An instruction loses its middle, since the request may stand at either end.

        A text that is to be continued keeps its start token and its end.
        """
        if len(prompt) <= room:
            return prompt
        head = room // 2 if for_target else min(len(self.start) * self.starts_prompts, room - 1)
        return prompt[:head] + prompt[head - room :]

    def windows(self, context: list[int], scored: list[int]) -> Iterator[tuple[list[int], int]]:
        """Up to `window + 1` tokens each, and the place of the first that is scored there.

        Together they score each of `scored` and the end token once. If not all fits into one, the
        first has at least half a window of `context`.
        """
        context = self.shortened(context, int(self.prompt_room(len(scored))), for_target=True)
        tokens = [*context, *scored, self.end]
        for first in range(0, len(tokens) - 1, self.window):
            yield tokens[first : first + self.window + 1], max(len(context) - first, 1)


class PackedWindows:
    """All documents joined by end tokens, and cut into windows. Only their places are in memory."""

    def __init__(self, rows: Dataset, layout: Layout) -> None:
        self.rows, self.layout = rows, layout
        # If the end token is also the start token, one stands between two documents.
        self.between = [layout.end, *(x for x in layout.start if x != layout.end)]
        sizes = rows.data.column("source_length").to_numpy().astype(np.int64) + len(self.between)
        self.starts = np.concatenate([[0], sizes.cumsum()])  # the last is the final end token's

    def __len__(self) -> int:
        return -(-int(self.starts[-1]) // self.layout.window)

    def __getitem__(self, key: tuple[int, int]) -> dict[str, list[int]]:
        first = key[1] * self.layout.window
        stop, ids = first + self.layout.window + 1, self.rows.data.column("source_ids")
        tokens: list[int] = []
        for row in range(int(self.starts.searchsorted(first, "right")) - 1, len(self.starts)):
            low, high = max(first - int(self.starts[row]), 0), stop - int(self.starts[row])
            if high <= 0:
                break
            if row == len(self.rows):
                tokens.append(self.layout.end)
                break
            skip = len(self.between)
            tokens += self.between[low:high]
            tokens += ids[row].values[max(low - skip, 0) : max(high - skip, 0)].to_pylist()
        return {"packed_ids": tokens}


class PackedData(DataWrapper):
    """Training documents are packed, unless the rows have another field, such as a target."""

    def batches(self, rows: Dataset, **order: Any) -> tuple[Any, Batches]:
        trained = {name for name, field in self.fields.items() if field.role != "group"}
        if "seed" not in order or trained - {"text", "pair"}:
            return super().batches(rows, **order)
        layout: Layout = self.collate.keywords["layout"]  # type: ignore[attr-defined]
        windows = PackedWindows(rows, layout)
        return windows, EpochBatches(len(windows), self.windows_per_batch(layout.window), **order)
