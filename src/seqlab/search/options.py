"""The search's settings, with the names and meanings they have in transformers' `generate`."""

import logging
from dataclasses import dataclass, fields
from typing import Literal

from seqlab.errors import InputError, require_positive
from seqlab.ranges import NonNegativeInt, PositiveFloat, PositiveInt, Probability

log = logging.getLogger(__name__)

# Far above what people use. The search holds num_beams times max_length tokens for each text.
MOST_BEAMS, MOST_LENGTH, MOST_TOKENS = 2048, 32_768, 2**18
SAMPLING = "temperature", "top_k", "top_p"
MOST_PENALTY = 10  # people use 0 to 3; a far higher power of the length overflows float32


@dataclass(frozen=True)
class SearchOptions:
    num_beams: int = 1
    min_length: NonNegativeInt = 0  # both lengths count the start token, or a prompt, as one
    max_length: int = 128
    no_repeat_ngram_size: int = 0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    num_return_sequences: int = 1
    use_cache: bool = True
    forced_bos_token_id: NonNegativeInt | None = None  # the first token after the start token
    forced_eos_token_id: NonNegativeInt | None = None  # the last of a text that reaches max_length
    max_new_tokens: PositiveInt | None = None  # takes the place of max_length
    repetition_penalty: PositiveFloat = 1.0
    do_sample: bool = False
    temperature: PositiveFloat = 1.0
    top_k: NonNegativeInt | None = 50  # 0 or None keeps all tokens
    top_p: Probability = 1.0
    eos_token_id: list[NonNegativeInt] | None = None  # all end tokens; by default the model's one
    stop: list[str] | None = None  # a text ends before the first of these strings
    unsupported: list[str] | None = None  # what a hub model asks for, and this search cannot do

    def end_ids(self, models_own: int) -> list[int]:
        return self.eos_token_id or [models_own]

    def plain_sampling(self) -> "SearchOptions":
        """Sampling from the model's own distribution. Only what ends a text is kept."""
        kept = "max_length", "max_new_tokens", "eos_token_id", "stop", "use_cache"
        return SearchOptions(**{x: getattr(self, x) for x in kept}, do_sample=True, top_k=None)

    @property
    def length_limit(self) -> int:
        """The most tokens of a hypothesis, with its start token."""
        return self.max_length if self.max_new_tokens is None else self.max_new_tokens + 1

    @property
    def _limit_name(self) -> str:
        return "max_length" if self.max_new_tokens is None else "max_new_tokens + 1"

    @property
    def width(self) -> int:
        """How many hypotheses of a text are under way at once."""
        return max(self.num_beams, self.num_return_sequences)

    def __post_init__(self) -> None:
        require_positive(num_beams=self.num_beams, num_return_sequences=self.num_return_sequences)
        self._check_limits()
        self._check_sampling()
        name = self._limit_name
        if self.length_limit < 2:
            raise InputError(
                f"{name} counts the start token: make it at least 2, not {self.length_limit}."
            )
        if self.min_length > self.length_limit:
            raise InputError(
                f"min_length ({self.min_length}) is above {name} ({self.length_limit}): "
                "lower the first or raise the second."
            )
        if self.num_return_sequences > self.num_beams and (
            self.num_beams > 1 or not self.do_sample
        ):
            raise InputError(
                f"num_return_sequences ({self.num_return_sequences}) is above num_beams "
                f"({self.num_beams}): ask for fewer sequences or more beams."
            )
        if "" in (self.stop or ()):
            raise InputError("search.stop has an empty string, which would end every text at once.")
        if self.no_repeat_ngram_size < 0:
            raise InputError("no_repeat_ngram_size cannot be negative; 0 turns the ban off.")
        if not isinstance(self.early_stopping, bool) and self.early_stopping != "never":
            raise InputError(
                f"early_stopping is true, false or never, not {self.early_stopping!r}."
            )

    def _check_sampling(self) -> None:
        changed = [x for x in SAMPLING if getattr(self, x) != getattr(SearchOptions, x)]
        if changed and not self.do_sample:
            log.warning("search.%s has no effect without search.do_sample=true.", changed[0])

    def _check_limits(self) -> None:
        wide = "num_beams" if self.width == self.num_beams else "num_return_sequences"
        long = self._limit_name
        sizes = {
            wide: (self.width, MOST_BEAMS),
            long: (self.length_limit, MOST_LENGTH),
            f"{wide} times {long}": (self.width * self.length_limit, MOST_TOKENS),
        }
        for name, (size, limit) in sizes.items():
            if size > limit:
                raise InputError(f"{name} is {size:,}, and the limit is {limit:,}: lower it.")
        if not abs(self.length_penalty) <= MOST_PENALTY:  # or NaN
            raise InputError(
                f"length_penalty lies between -{MOST_PENALTY} and {MOST_PENALTY}, "
                f"not at {self.length_penalty}."
            )

    def forced_token(self, length: int) -> int | None:
        """The only token that may follow `length` tokens, if there is one."""
        if length == self.length_limit - 1 and self.forced_eos_token_id is not None:
            return self.forced_eos_token_id
        return self.forced_bos_token_id if length == 1 else None


SEARCH = [field.name for field in fields(SearchOptions) if field.name != "unsupported"]
