"""Answer with the text that the beam search finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from tokenizers import Tokenizer
from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.nn.sequences import Ids, pad
from seqlab.predictors.base import Answer
from seqlab.search.beam import Hypothesis, beam_search
from seqlab.search.decoder import Decoder
from seqlab.search.options import SearchOptions


@dataclass
class Generator:
    model: nn.Module  # also a `Decoder`
    tokenizer: Tokenizer
    search: SearchOptions

    @property
    def decoder(self) -> Decoder:
        return cast(Decoder, self.model)

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str] = ()) -> list[Answer]:
        device = next(self.model.parameters()).device
        return self.answers(*(x.to(device) for x in pad(sources)))

    def answers(self, source: Tensor, mask: Tensor) -> list[Answer]:
        answers = []
        for hypotheses in beam_search(self.decoder, source, mask, self.search):
            if not hypotheses:
                raise InputError(
                    "The search's settings ban every token that could come next: lower "
                    "search.min_length, or raise search.no_repeat_ngram_size."
                )
            best, *others = map(self._answer, hypotheses)
            several = self.search.num_return_sequences > 1
            answers.append(best | {"alternatives": others} if several else best)
        return answers

    def _answer(self, hypothesis: Hypothesis) -> Answer:
        tokens = [token for token in hypothesis.tokens if token != self.decoder.end_id]
        return {"prediction": self.tokenizer.decode(tokens).strip(), "score": hypothesis.score}
