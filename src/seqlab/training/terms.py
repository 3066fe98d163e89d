"""Check the terms that a task's `losses` returns, add them up, and average them over a split."""

from collections import defaultdict
from typing import Any

from torch import Tensor

from seqlab.contracts import Logged, Loss, Terms, Units
from seqlab.errors import InputError

TOTAL = "loss"  # the name under which the weighted sum is logged


def reduced(terms: Terms, units: Units | None = None) -> dict[str, Loss | Logged]:
    """Each term with its mean as its value. `units` are the batch's, if they are known."""
    if not any(isinstance(term, Loss) for term in terms.values()):
        raise InputError(
            'losses() has no Loss to train: return one, as in {"error": Loss(errors)}.'
        )
    if TOTAL in terms and len(terms) > 1:
        raise InputError(f"{TOTAL!r} is the name of the sum of all terms: rename that term.")
    return {name: _reduced(name, term, units) for name, term in terms.items()}


def _reduced(name: str, term: Loss | Logged, units: Units | None) -> Loss | Logged:
    if not isinstance(term, Loss | Logged):
        raise InputError(
            f"The term {name!r} is a {type(term).__name__}: wrap it in Loss(...) to train it, or "
            "in Logged(...) to only log it."
        )
    if units is not None and term.per not in units:
        raise InputError(
            f"The term {name!r} is a mean per {term.per!r}, and units() counts only "
            f"{', '.join(units)}: choose one of those, or add it there."
        )
    if term.value.ndim == 0:
        return term
    count = term.value.numel()
    if units is not None and count != units[term.per]:
        raise InputError(
            f"The term {name!r} has the shape {tuple(term.value.shape)}, and the batch has "
            f"{units[term.per]:g} of the unit {term.per!r}: return one value for each, or set per=."
        )
    return term._replace(value=term.value.float().sum() / max(count, 1))


def weighted_sum(terms: Terms, by_unit: Units | None = None) -> Tensor:
    """Of reduced terms. `by_unit` is a further factor for each unit."""
    factors = by_unit or defaultdict(lambda: 1.0)
    trained = [term for term in terms.values() if isinstance(term, Loss)]
    first, *others = (term.value * (term.weight * factors[term.per]) for term in trained)
    return sum(others, first)


def batch_loss(task: Any, batch: Any) -> Tensor:
    """The weighted sum of the terms of this batch alone, as for a training loop of your own."""
    return weighted_sum(reduced(task.losses(task.add_samples(batch))))


def check_gradients_flow(terms: Terms) -> None:
    for name, term in terms.items():
        is_constant = isinstance(term, Loss) and term.weight and not term.value.requires_grad
        if is_constant and term.value != 0:  # a batch may have nothing for a term to act on
            raise InputError(
                f"The term {name!r} has no gradient, so it would not be trained: compute it from "
                "parameters that are not frozen, without detach(), or return it as Logged(...)."
            )
