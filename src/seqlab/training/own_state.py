"""What a plain module's objects keep from step to step, and no `state_dict` holds."""

import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torchmetrics import Metric

_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random
_OPAQUE = Tensor, np.ndarray, type, ModuleType, FunctionType, Trainer, random.SystemRandom
MOST_ITEMS = 256  # a longer list holds the data's rows, and is not searched
MOST_OBJECTS = 100_000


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


def find_metrics(module: nn.Module) -> dict[str, Metric]:
    return {name: x for name, x in module.named_modules() if isinstance(x, Metric)}


def copy_metric_sums(module: nn.Module) -> None:
    """The ranks that ddp_spawn starts share the memory of these, and would all add to one sum."""
    for metric in find_metrics(module).values():
        for key, state in metric.metric_state.items():
            if isinstance(state, Tensor):
                setattr(metric, key, state.clone())


def metric_states(metrics: dict[str, Metric]) -> dict[str, Any]:
    """A metric adds to its sums in place, and appends to its lists without changing their items."""

    def copied(state: Any) -> Any:
        return state.detach().clone() if isinstance(state, Tensor) else list(state)

    return {
        name: {key: copied(state) for key, state in metric.metric_state.items()}
        | {"_update_count": metric.update_count}
        for name, metric in metrics.items()
        if metric.update_count
    }


def load_metric_states(metrics: dict[str, Metric], states: dict[str, Any]) -> None:
    for name in metrics.keys() & states.keys():
        metric = metrics[name]
        moved = apply_to_collection(states[name], Tensor, Tensor.to, metric.device, copy=True)
        for key, state in moved.items():
            setattr(metric, key, state)
