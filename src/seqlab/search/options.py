"""The search's settings, with the names and meanings they have in transformers' `generate`."""

from dataclasses import dataclass, fields
from typing import Literal

from seqlab.errors import InputError, require_positive
from seqlab.ranges import NonNegativeInt

# Far above what people use. The search holds num_beams times max_length tokens for each text.
MOST_BEAMS, MOST_LENGTH, MOST_TOKENS = 2048, 32_768, 2**18
MOST_PENALTY = 10  # people use 0 to 3; a far higher power of the length overflows float32


@dataclass(frozen=True)
class SearchOptions:
    num_beams: int = 1
    min_length: NonNegativeInt = 0  # both lengths count the start token
    max_length: int = 128
    no_repeat_ngram_size: int = 0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    num_return_sequences: int = 1
    use_cache: bool = True
    forced_bos_token_id: NonNegativeInt | None = None  # the first token after the start token
    forced_eos_token_id: NonNegativeInt | None = None  # the last of a text that reaches max_length

    def __post_init__(self) -> None:
        require_positive(num_beams=self.num_beams, num_return_sequences=self.num_return_sequences)
        self._check_limits()
        if self.max_length < 2:
            raise InputError(
                f"max_length counts the start token: make it at least 2, not {self.max_length}."
            )
        if self.min_length > self.max_length:
            raise InputError(
                f"min_length ({self.min_length}) is above max_length ({self.max_length}): "
                "lower the first or raise the second."
            )
        if self.num_return_sequences > self.num_beams:
            raise InputError(
                f"num_return_sequences ({self.num_return_sequences}) is above num_beams "
                f"({self.num_beams}): ask for fewer sequences or more beams."
            )
        if self.no_repeat_ngram_size < 0:
            raise InputError("no_repeat_ngram_size cannot be negative; 0 turns the ban off.")
        if not isinstance(self.early_stopping, bool) and self.early_stopping != "never":
            raise InputError(
                f"early_stopping is true, false or never, not {self.early_stopping!r}."
            )

    def _check_limits(self) -> None:
        sizes = {
            "num_beams": (self.num_beams, MOST_BEAMS),
            "max_length": (self.max_length, MOST_LENGTH),
            "num_beams times max_length": (self.num_beams * self.max_length, MOST_TOKENS),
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
        if length == self.max_length - 1 and self.forced_eos_token_id is not None:
            return self.forced_eos_token_id
        return self.forced_bos_token_id if length == 1 else None


SEARCH = [field.name for field in fields(SearchOptions)]
