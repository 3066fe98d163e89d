"""What a task returns to be trained, and every optional hook that a model can have.

A model need not inherit from these protocols: having the attribute or the method is enough.
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeGuard, TypeVar

from torch import Tensor, nn

Direction = Literal["min", "max"]  # whether a figure is better when it is lower or higher
Units = dict[str, float]  # how many of each thing a batch holds, as in {"example": 8, "token": 93}


class Loss(NamedTuple):
    """One term of the loss. It is trained as a mean over the whole optimizer step.

    `value` is the batch's mean, or a tensor with one loss for each unit. `per` names that unit,
    from the task's `units`. The term is logged before it is multiplied by `weight`.
    """

    value: Tensor
    per: str = "example"
    weight: float = 1.0


class Logged(NamedTuple):
    """A figure that `losses` returns only to have it logged, such as the batch's accuracy."""

    value: Tensor
    per: str = "example"


Terms = Mapping[str, Loss | Logged]


class TextClassifier(Protocol):
    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Logits (batch, classes). `ids` is all texts concatenated, and `lengths` is (batch,)."""


class LimitsLength(Protocol):
    """Texts are cut to this many tokens, and a higher `max_source_length` is refused."""

    max_positions: int | None


class WritesTokens(Protocol):
    """A decoder. Its memory grows with the product of two lengths, so huge rows are refused."""

    end_id: int


class ContinuesSource(Protocol):
    """A decoder without an encoder. The search takes each source's last token for its start token,
    and gives `encode` the rest, padded on the left.
    """

    continues_source: bool


class FusesLoss(Protocol):
    """Given the true tokens too, its `forward` returns the mean cross-entropy in place of logits.

    A language model gets `gold` after its usual arguments, and an encoder-decoder gets `gold` and
    `label_smoothing`.
    """

    takes_gold: bool


class PredictsBag(Protocol):
    """A masked language model whose second output is logits (B, vocabulary) for whole texts."""

    predicts_bag: bool


class TagsWords(Protocol):
    """Its `forward` takes `WordWindows`, and returns logits (words, tags)."""

    tags_words: bool


class FindsSpans(Protocol):
    """Its `forward(ids, lengths)` returns logits (B, S, 2), of a span's start and of its end."""

    finds_spans: bool


class HasPaddedPath(Protocol):
    """Set to the run's `padded`. The model asks `is_padded` which of its two paths to take."""

    padded: bool | None


def is_padded(model: object, x: Tensor) -> bool:
    """A GPU is fastest with few large operations, and a CPU when it spends no work on padding."""
    chosen = getattr(model, "padded", None)
    return chosen if isinstance(chosen, bool) else not x.is_cpu


class Encodes(Protocol):
    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """For `embed`: the last layer's states (B, S, H), and the mask of real tokens (B, S)."""


class HasLabelHead(Protocol):
    """Parameter-name prefixes, as ("classifier.",), that `init_from=` resets for new labels."""

    label_head: Sequence[str]


class ReadsPairs(Protocol):
    """Set to the id of the token between two texts, when the data has pairs."""

    separator_id: int | None


class Shardable(Protocol):
    def shard_units(self) -> list[nn.Module]:
        """For FSDP2: the submodules to gather one at a time, in the order of their use."""


class RecomputesBlocks(Protocol):
    def recompute_blocks(self) -> None:
        """For `gradient_checkpointing`, if its blocks are not the members of its ModuleLists."""


class HoldsBfloat16(Protocol):
    def hold_in_bfloat16(self, weights: Mapping[str, Tensor]) -> None:
        """Before these weights are loaded, which will stay frozen, under bfloat16."""


class CountsFeatures(Protocol):
    def count(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> None:
        """A new classifier reads the training data's (ids, lengths, labels) before it trains."""


class ShowsAttention(Protocol):
    def attention(self, source: Tensor, previous: Tensor) -> Tensor | None:
        """For attention.png: weights (T, S), for one source (S,) and its decoder inputs (T,)."""


class TracksCoverage(Protocol):
    def logits_and_coverage(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What a decoder's `forward` returns, and each of those N tokens' coverage loss (N,)."""


class CountsCuts(Protocol):
    """For a predictor, not a model: a `Cuts` from outputs/cuts.py, of what it has shortened."""

    cuts: Any


class DrawsSamples(Protocol):
    def start_input(self) -> None:
        """For a predictor, not a model: a new file or list of texts begins."""


Hook = TypeVar("Hook")


def implements(model: object, protocol: type[Hook]) -> TypeGuard[Hook]:
    """Stricter than `hasattr`: a layer named `attention` is not the `attention` hook."""
    attributes = inspect.get_annotations(protocol)
    methods = {name: x for name, x in vars(protocol).items() if name[0] != "_" and callable(x)}
    return all(_has_value(model, name) for name in attributes) and all(
        _has_method(model, name, declared) for name, declared in methods.items()
    )


def _has_value(model: object, name: str) -> bool:
    return hasattr(model, name) and not callable(getattr(model, name))


def _has_method(model: object, name: str, declared: Any) -> bool:
    method = getattr(model, name, None)
    if not inspect.isroutine(method):
        return False
    try:
        inspect.signature(method).bind(*list(inspect.signature(declared).parameters)[1:])
    except TypeError:  # a helper of the same name, such as attention(query, key, value)
        return False
    return True
