"""What a task gets from the DataLoader."""

from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from seqlab.nn.sequences import to_grid

Row = dict[str, Any]  # one row of an encoded split


class Tokens(NamedTuple):
    """A batch of texts, without padding. A classifier is called as `model(*tokens)`."""

    ids: Tensor  # all texts concatenated, shape (total_tokens,)
    lengths: Tensor  # (batch,)

    def padded(self) -> tuple[Tensor, Tensor]:
        """The ids, and a mask that is false on padding. Both are (batch, longest)."""
        return to_grid(self.ids, self.lengths)


class Example(NamedTuple):
    """A row as people read it. Validation and test batches have these, and training's do not."""

    row: int
    text: str  # the input columns, with a tab between them
    reference: Any


class Batch(SimpleNamespace):
    """Each field under its name, as in `batch.text`, plus `num_examples` and `examples`.

    Were it a tuple or a dict, Lightning would round its numbers under `precision=bf16-true`.
    """

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"The batch has no {name!r}, only {', '.join(vars(self))}. Fields with "
            'role="training" are missing when scoring, and prediction has only the inputs.'
        )

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return self._map(lambda x: x.to(*args, **{"non_blocking": x.is_pinned()} | kwargs))

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def _map(self, change: Any) -> Self:
        """A tensor that the batch has under two names is copied once."""
        change = cache(change)
        parts = {
            # The examples hold no tensor, and searching them would take longer than the copies.
            name: part if name == "examples" else apply_to_collection(part, Tensor, change)
            for name, part in vars(self).items()
        }
        return type(self)(**parts)
