"""Have a plain module's `setup` give the same rows in every stage, process and later command.

Lightning calls it for each stage, and `seqlab-eval` calls it again. What it draws at random is
either the same each time, or new in each stage:

    train, val, test = random_split(rows, ...)      has to get the random numbers of the fit again
    if stage == "test": test = torch.randn(...)     must not, or it would repeat the training rows

The first kind uses up exactly as many random numbers as the fit did, which tells the two apart.
"""

import zlib
from copy import copy
from typing import Any

import torch
from lightning.pytorch.utilities.model_helpers import is_overridden

from seqlab.training import randomness

_STREAM = 2**31  # no rank's number, so that the data is drawn unlike any weights or dropout
_CPU = torch.device("cpu")


def seed_for_setup(seed: int) -> int:
    return randomness.derived_seed(seed, _STREAM)


def repeat_draws_in_setup(owner: Any, seed: int | None) -> None:
    """For the DataModule or the module that has the loaders. None takes the present state."""
    if is_overridden("setup", owner):
        owner.setup = _SeededSetup(owner, seed)


class _SeededSetup:
    """A class, since ddp_spawn pickles it with its owner."""

    def __init__(self, owner: Any, seed: int | None) -> None:
        self.owner, self.seed, self.first_state = owner, seed, randomness.capture(_CPU)
        self.drawn_in_fit: str | None = None
        self.set_in_fit: dict[str, Any] | None = None  # the owner's attributes

    def __call__(self, stage: str = "fit") -> None:
        before = self._attributes()
        drawn = self._call_setup(stage, self.seed)
        if stage == "fit":
            self.drawn_in_fit, after = drawn, self._attributes()
            self.set_in_fit = {x: y for x, y in after.items() if not _is_same(before.get(x), y)}
        elif drawn and self.set_in_fit is None:  # a process that has not trained
            self._reset(before)
            self("fit")
            self(stage)
        elif drawn and self.drawn_in_fit and drawn != self.drawn_in_fit:
            self._reset(before)
            name = str(getattr(stage, "value", stage)).encode()
            self._call_setup(stage, randomness.derived_seed(self.seed or 0, zlib.crc32(name)))
            self._keep_what_fit_has_set()

    def _call_setup(self, stage: str, seed: int | None) -> str | None:
        """Returns the state in which it leaves the generators, or None if it draws nothing."""
        trainer = getattr(self.owner, "_trainer", None) or vars(self.owner).get("trainer")
        device = trainer.strategy.root_device if trainer else _CPU
        outside = randomness.capture(device)
        if seed is None:
            randomness.restore(self.first_state, _CPU)
        else:
            randomness.seed_all(seed)
        start = _random_state()
        try:
            type(self.owner).setup(self.owner, stage=stage)
            return None if (end := _random_state()) == start else end
        finally:
            randomness.restore(outside, device)

    def _attributes(self) -> dict[str, Any]:
        found = vars(self.owner).items()
        return {name: copy(x) if type(x) in (dict, list) else x for name, x in found}

    def _reset(self, attributes: dict[str, Any]) -> None:
        vars(self.owner).clear()
        vars(self.owner).update(attributes)

    def _keep_what_fit_has_set(self) -> None:
        """Such as the validation rows, which have to stay those that chose the checkpoint."""
        present = vars(self.owner)
        for name, value in (self.set_in_fit or {}).items():
            are_dicts = type(value) is dict and type(present.get(name)) is dict
            if are_dicts:  # as {"train": rows, "test": None}, whose None has been filled since
                value = present[name] | {key: x for key, x in value.items() if x is not None}
            present[name] = value


def _is_same(old: Any, new: Any) -> bool:
    """Whether they are one object, or lists or dictionaries of the same objects."""
    if type(old) is type(new) is dict:
        return old.keys() == new.keys() and all(old[key] is new[key] for key in old)
    if type(old) is type(new) is list:
        return [*map(id, old)] == [*map(id, new)]
    return old is new


def _random_state() -> str:
    state = randomness.capture(_CPU)
    return repr((state["python"], state["numpy"], state["cpu"].numpy().tobytes()))
