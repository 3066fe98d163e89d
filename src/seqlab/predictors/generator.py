"""Answer with the text that the beam search finds."""

import hashlib
import logging
import math
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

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

log = logging.getLogger(__name__)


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
        rows = zip(on_host(source).tolist(), on_host(mask).sum(axis=1).tolist(), strict=True)
        sources, answers = [ids[:length] for ids, length in rows], []
        seeds = [*map(self._seed_of, sources)] if self.search.do_sample else None
        with casting_weights_once():
            found = beam_search(self.decoder, source, mask, self.search, seeds)
        for ids, hypotheses in zip(sources, found, strict=True):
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
            self._count_cut(hypotheses[0].tokens)
            best, *others = (self._answer(x, ids) for x in hypotheses)
            several = self.search.num_return_sequences > 1
            answers.append(best | {"alternatives": others} if several else best)
        return answers

    def text_of(self, tokens: list[int], source: list[int]) -> str:
        return self.tokenizer.decode(tokens).strip()

    def _count_cut(self, tokens: list[int]) -> None:
        search = self.search
        is_forced = search.forced_token(len(tokens)) is not None
        has_ended = tokens[-1] in search.end_ids(self.decoder.end_id) and not is_forced
        limit = "max_length" if search.max_new_tokens is None else "max_new_tokens"
        self.cuts.add("prediction", f"search.{limit}", not has_ended, 1)

    def _seed_of(self, source: list[int]) -> int:
        """It depends on the text, and on how often that has come before, but not on its batch."""
        seed = self._drawn_seed if self.seed is None else self.seed
        key = hashlib.sha256(repr((seed, source)).encode()).digest()
        repeats = 0
        if self._seen is not None:
            repeats, self._seen[key] = self._seen[key], self._seen[key] + 1
        return (int.from_bytes(key[:8]) + repeats) % 2**63

    def _answer(self, hypothesis: Hypothesis, source: list[int]) -> Answer:
        ends = self.search.end_ids(self.decoder.end_id)
        tokens = [token for token in hypothesis.tokens if token not in ends]
        return {"prediction": self.text_of(tokens, source), "score": hypothesis.score}
