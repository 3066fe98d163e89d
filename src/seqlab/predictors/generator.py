"""Answer with the text that the beam search finds."""

import hashlib
import logging
import math
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from tokenizers import Tokenizer
from torch import Tensor, nn

from seqlab.errors import DIVERGED, InputError
from seqlab.nn.host import on_host
from seqlab.nn.mixed import casting_weights_once
from seqlab.nn.sequences import Ids, pad
from seqlab.outputs.cuts import Cuts
from seqlab.predictors.base import Answer
from seqlab.search.beam import Hypothesis, beam_search
from seqlab.search.decoder import Decoder
from seqlab.search.options import SearchOptions
from seqlab.search.sampling import TRAINING_DRAWS
from seqlab.search.stops import until_stop

log = logging.getLogger(__name__)


class Sample(NamedTuple):
    tokens: list[int]  # all that were written, with the end token or those of a stop string
    text: str  # without those
    score: float
    is_cut: bool  # by the limit on its length


@dataclass
class Generator:
    model: nn.Module  # also a `Decoder`
    tokenizer: Tokenizer
    search: SearchOptions
    seed: int | None = field(default=None, kw_only=True)  # for sampling
    cuts: Cuts = field(default_factory=Cuts, init=False)
    _drawn_seed: int | None = field(default=None, init=False)
    _seen: Counter[bytes] | None = field(default=None, init=False)

    def start_input(self) -> None:
        """From here on, a text that comes again gets another sample."""
        self._seen = Counter()
        if self.search.do_sample and self.seed is None:
            self._drawn_seed = secrets.randbelow(2**32)
            log.info("seed=%d", self._drawn_seed)

    def stop_at(self, token: int) -> None:
        """Have one more token end a text, such as that which ends a reply in a chat."""
        if token not in (ends := self.search.end_ids(self.decoder.end_id)):
            self.search = replace(self.search, eos_token_id=[*ends, token])

    @property
    def decoder(self) -> Decoder:
        return cast(Decoder, self.model)

    def __call__(self, sources: Sequence[Ids]) -> list[Answer]:
        device = next(self.model.parameters()).device
        return self.answers(*(x.to(device) for x in pad(sources)))

    def answers(self, source: Tensor, mask: Tensor) -> list[Answer]:
        answers: list[Answer] = []
        for samples in self.samples(source, mask, self.search):
            limit = "max_length" if self.search.max_new_tokens is None else "max_new_tokens"
            self.cuts.add("prediction", f"search.{limit}", samples[0].is_cut, 1)
            best, *others = ({"prediction": x.text, "score": x.score} for x in samples)
            several = self.search.num_return_sequences > 1
            answers.append(best | {"alternatives": others} if several else best)
        return answers

    def samples(self, source: Tensor, mask: Tensor, search: SearchOptions) -> list[list[Sample]]:
        """For each row of `source`, all that `search` returns."""
        rows = zip(on_host(source).tolist(), on_host(mask).sum(axis=1).tolist(), strict=True)
        sources = [ids[:length] for ids, length in rows]
        seeds = [*map(self._seed_of, sources)] if search.do_sample else None
        with casting_weights_once():
            found = beam_search(
                self.decoder, source, mask, search, seeds, self._text_with_special_tokens
            )
        for hypotheses in found:
            if not hypotheses:
                raise InputError(
                    "The search's settings ban every token that could come next: lower "
                    "search.min_length, or raise search.no_repeat_ngram_size."
                )
            if math.isnan(hypotheses[0].score):
                raise InputError(
                    f"{DIVERGED}, or the precision is too narrow for this model: its logits are "
                    "not finite. Use a wider precision, or train with a lower optimizer.lr."
                )
        pairs = zip(sources, found, strict=True)
        return [[self._sample(x, ids, search) for x in hypotheses] for ids, hypotheses in pairs]

    def text_of(self, tokens: list[int], source: list[int]) -> str:
        return until_stop(self.tokenizer.decode(tokens), self.search.stop).strip()

    def _text_with_special_tokens(self, tokens: list[int]) -> str:
        """A stop string may be a special token."""
        return self.tokenizer.decode(tokens, skip_special_tokens=False)

    def _seed_of(self, source: list[int]) -> int:
        """It depends on the text, and on how often that has come before, but not on its batch."""
        seed = self._drawn_seed if self.seed is None else self.seed
        place, seen = TRAINING_DRAWS.get() or ((), self._seen)
        key = hashlib.sha256(repr((seed, source, *place)).encode()).digest()
        repeats = 0
        if seen is not None:
            repeats, seen[key] = seen[key], seen[key] + 1
        return (int.from_bytes(key[:8]) + repeats) % 2**63

    def _sample(self, hypothesis: Hypothesis, source: list[int], search: SearchOptions) -> Sample:
        tokens, ends = hypothesis.tokens, search.end_ids(self.decoder.end_id)
        has_ended = tokens[-1] in ends and search.forced_token(len(tokens)) is None
        has_ended = has_ended or any(
            x in self._text_with_special_tokens(tokens) for x in search.stop or ()
        )
        text = self.text_of([token for token in tokens if token not in ends], source)
        return Sample(tokens, until_stop(text, search.stop), hypothesis.score, not has_ended)
