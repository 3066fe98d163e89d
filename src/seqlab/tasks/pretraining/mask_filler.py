"""Answer with the text as it was written, and the likeliest token in place of each [MASK]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.nn.sequences import Ids, pad
from seqlab.predictors.base import Answer

MASK = "[MASK]"


class BertTokens(NamedTuple):
    first: int
    separator: int
    mask: int
    special: list[int]  # these three, and the others that stand for no text

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "BertTokens":
        added = tokenizer.get_added_tokens_decoder().items()
        special = {token.content: number for number, token in added if token.special}
        names = "[CLS]", "[SEP]", MASK
        if missing := [name for name in names if name not in special]:
            raise InputError(
                f"The tokenizer lacks {', '.join(missing)}, which a masked language model needs: "
                "use tokenizer=wordpiece, or a BERT's with tokenizer=hub."
            )
        first, separator, mask = (special[name] for name in names)
        return cls(first, separator, mask, sorted(special.values()))


class Piece(NamedTuple):
    ids: list[int]
    positions: list[int]  # of the masks that are filled from it


@dataclass
class MaskFiller:
    model: nn.Module  # (ids, mask, segments, positions, wanted) -> (token logits, anything)
    tokenizer: Tokenizer
    window: int  # a longer text is not cut: it is read around its masks

    def __post_init__(self) -> None:
        self.tokens = BertTokens.of(self.tokenizer)

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str]) -> list[Answer]:
        pieces = [list(self._pieces(list(map(int, ids)))) for ids in sources]
        waiting = (piece for text in pieces for piece in text)
        found: list[Answer] = []
        while batch := list(islice(waiting, len(sources))):
            found += self._fill(batch)

        answers, remaining = [], iter(found)
        for text, own in zip(texts, pieces, strict=True):
            fills = list(islice(remaining, sum(len(piece.positions) for piece in own)))
            prediction, *rest = text.split(MASK)
            fills = fills[len(fills) - len(rest) :]  # any others belong to the prefix
            for fill, after in zip(fills, rest, strict=True):
                word = fill["token"].removeprefix("##")  # a piece of a word joins the one before
                prediction = prediction if word == fill["token"] else prediction.rstrip(" ")
                prediction += word + after
            answers.append({"prediction": prediction, "masks": fills})
        return answers

    def _pieces(self, ids: list[int]) -> Iterator[Piece]:
        first, *body, last = ids
        room = self.window - 2
        masks = [i for i, token in enumerate(body) if token == self.tokens.mask]
        while masks:
            start = max(min(masks[0] - room // 2, len(body) - room), 0)
            # A mask near the end of this piece waits for one with more text on its right.
            reach = len(body) if start + room >= len(body) else start + room - room // 4
            here = [i - start + 1 for i in masks[:room] if i < reach]
            yield Piece([first, *body[start : start + room], last], here)
            masks = masks[len(here) :]

    def _fill(self, pieces: list[Piece]) -> list[Answer]:
        device = next(self.model.parameters()).device
        ids, mask, positions, wanted = (
            x.to(device) for column in zip(*pieces, strict=True) for x in pad(column)
        )
        logits, _ = self.model(ids, mask, torch.zeros_like(ids), positions, wanted)
        probabilities, best = self._likeliest(logits.float().softmax(dim=-1))
        return [
            {"token": self.tokenizer.id_to_token(token), "probability": probability}
            for token, probability in zip(best.tolist(), probabilities.tolist(), strict=True)
        ]

    def _likeliest(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """Of the tokens that stand for text; the weights may have spare rows, too."""
        probabilities[:, self.tokens.special] = -1
        return probabilities[:, : self.tokenizer.get_vocab_size()].max(dim=-1)
