"""Random state: the global generators, the user's own, and what a DataModule draws in `setup`.

Each state is made of plain values and tensors, which a checkpoint can hold.
"""

import random
import zlib
from copy import copy
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning_utilities import apply_to_collection
from torch import Tensor

_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random
_OPAQUE = Tensor, np.ndarray, type, ModuleType, FunctionType, Trainer, random.SystemRandom
MOST_ITEMS = 256  # a longer list holds the data's rows, and is not searched
MOST_OBJECTS = 100_000

_STREAM = 2**31  # no rank's number, so that the data is drawn unlike any weights or dropout
_CPU = torch.device("cpu")


def capture(device: torch.device) -> dict[str, Any]:
    name, keys, *rest = np.random.get_state()
    state = {
        "python": random.getstate(),
        "numpy": (name, np.asarray(keys).tolist(), *rest),
        "cpu": torch.get_rng_state(),
    }
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def restore(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


def branch(seed: int, rank: int) -> None:
    """Give a rank streams of its own, or all ranks would drop out the same units."""
    seed_all(derived_seed(seed, rank))


def derived_seed(seed: int, number: int) -> int:
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0])


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def find_generators(roots: dict[str, Any]) -> dict[str, Any]:
    """The random generators within these objects, by a path such as train.0.sampler.generator."""
    found, seen, waiting = {}, set[int](), list(roots.items())
    for path, node in waiting:  # which grows on the way, so the shortest path names a generator
        if id(node) in seen or isinstance(node, _OPAQUE) or len(seen) > MOST_OBJECTS:
            continue
        seen.add(id(node))
        if isinstance(node, _GENERATORS):
            found[path] = node
        elif isinstance(node, list | tuple | dict):
            items = node.items() if isinstance(node, dict) else enumerate(node)
            if len(node) <= MOST_ITEMS:
                waiting += [(f"{path}.{key}", x) for key, x in items]
        else:
            waiting += [(f"{path}.{key}", x) for key, x in getattr(node, "__dict__", {}).items()]
    return found


def generator_states(generators: dict[str, Any]) -> dict[str, Any]:
    """As values that a checkpoint can hold."""
    states = {path: _state_of(generator) for path, generator in generators.items()}
    return dict(apply_to_collection(states, np.ndarray | np.generic, lambda x: x.tolist()))


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def load_generator_states(generators: dict[str, Any], states: dict[str, Any]) -> None:
    for path in generators.keys() & states.keys():
        generator, state = generators[path], states[path]
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        elif isinstance(generator, random.Random):
            generator.setstate(state)
        else:
            generator.set_state(state)


def seed_for_setup(seed: int) -> int:
    return derived_seed(seed, _STREAM)


def repeat_draws_in_setup(owner: Any, seed: int | None) -> None:
    """For the DataModule or the module that has the loaders. None takes the present state."""
    if is_overridden("setup", owner):
        owner.setup = _SeededSetup(owner, seed)


class _SeededSetup:
    """Has `setup` give the same rows in every stage, process and later command.

    Lightning calls it for each stage, and seqlab-eval calls it again. What it draws at random is
    either the same each time, or new in each stage:

        train, val, test = random_split(rows, ...)    has to get the random numbers of the fit again
        if stage == "test": test = torch.randn(...)   must not, or it would repeat the training rows

    The first kind uses up exactly as many random numbers as the fit did, which tells the two apart.
    This is a class, since ddp_spawn pickles it with its owner.
    """

    def __init__(self, owner: Any, seed: int | None) -> None:
        self.owner, self.seed, self.first_state = owner, seed, capture(_CPU)
        self.drawn_in_fit: str | None = None
        self.set_in_fit: dict[str, Any] | None = None  # the owner's attributes

    def __call__(self, stage: str = "fit") -> None:
        before = self._attributes()
        drawn = self._call_setup(stage, self.seed)
        if stage == "fit":
            self.drawn_in_fit, after = drawn, self._attributes()
            self.set_in_fit = {
                name: value
                for name, value in after.items()
                if not _is_same(before.get(name), value)
            }
        elif drawn and self.set_in_fit is None:  # a process that has not trained
            self._reset(before)
            self("fit")
            self(stage)
        elif drawn and self.drawn_in_fit and drawn != self.drawn_in_fit:
            self._reset(before)
            name = str(getattr(stage, "value", stage)).encode()
            self._call_setup(stage, derived_seed(self.seed or 0, zlib.crc32(name)))
            self._keep_what_fit_has_set()

    def _call_setup(self, stage: str, seed: int | None) -> str | None:
        """Returns the state in which it leaves the generators, or None if it draws nothing."""
        trainer = getattr(self.owner, "_trainer", None) or vars(self.owner).get("trainer")
        device = trainer.strategy.root_device if trainer else _CPU
        outside = capture(device)
        if seed is None:
            restore(self.first_state, _CPU)
        else:
            seed_all(seed)
        start = _random_state()
        try:
            type(self.owner).setup(self.owner, stage=stage)
            return None if (end := _random_state()) == start else end
        finally:
            restore(outside, device)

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
    state = capture(_CPU)
    return repr((state["python"], state["numpy"], state["cpu"].numpy().tobytes()))
