"""Load into a model those of another model's weights that fit it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torch import Tensor

Weights = Mapping[str, Tensor]


class Match(NamedTuple):
    loaded: dict[str, Tensor]  # under the new model's names
    fresh: list[str]  # of the new model
    unused: list[str]  # of the source
    reshaped: list[str]  # those of `fresh` that the source has in another shape


def match_weights(
    own: Weights, source: Weights, reset: tuple[str, ...] = (), spare: Weights | None = None
) -> Match:
    """By name and shape. Names that start with one of `reset` are left out.

    The source may sit at another depth, as when `blocks.0.up` has become `encoder.blocks.0.up`.
    Its `spare` weights are taken only under the very names that they have.
    """
    old, new = _best_prefixes(own, source)
    renamed = {x: new + x.removeprefix(old) if x.startswith(old) else x for x in source}
    spare = {x: tensor for x, tensor in (spare or {}).items() if x not in renamed.values()}
    source, renamed = {**source, **spare}, renamed | {x: x for x in spare}
    present = {x: name for x, name in renamed.items() if name in own}
    reshaped = [name for x, name in present.items() if own[name].shape != source[x].shape]
    used = {
        x: name for x, name in present.items() if not (name in reshaped or name.startswith(reset))
    }
    loaded = {name: source[x] for x, name in used.items()}
    fresh, unused = [x for x in own if x not in loaded], [x for x in source if x not in used]
    return Match(loaded, fresh, unused, reshaped)


def module_names(names: Iterable[str]) -> str:
    """For the log: a layer's weight and bias are listed once."""
    return ", ".join(dict.fromkeys(x.removesuffix(".weight").removesuffix(".bias") for x in names))


def _best_prefixes(own: Weights, source: Weights) -> tuple[str, str]:
    """The prefix to drop and the one to add under which most tensors fit. Equal names win a tie."""
    by_suffix: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for name, tensor in own.items():
        for prefix in _prefixes(name):
            by_suffix.setdefault((name.removeprefix(prefix), tensor.shape), []).append(prefix)
    votes = Counter({("", ""): 0})
    for name, tensor in source.items():
        for old in _prefixes(name):
            votes.update(
                (old, x) for x in by_suffix.get((name.removeprefix(old), tensor.shape), [])
            )
    best = max(votes, key=lambda pair: (votes[pair], -len("".join(pair))))
    # A few tensors of unrelated models can agree by chance.
    return best if 2 * votes[best] > len(source) else ("", "")


def _prefixes(name: str) -> list[str]:
    """Of up to three modules, and never so long that only "weight" or "bias" is left."""
    parts = name.split(".")
    return ["".join(f"{x}." for x in parts[:n]) for n in range(min(max(len(parts) - 1, 1), 4))]
