"""Carry a trained model over to a new run: its body, under the heads that the run needs."""

import logging
from dataclasses import replace

from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.runs.build import Config, heads
from seqlab.settings.instantiate import accepted, instantiate, locate
from seqlab.weights.checkpoint import Blueprint, Checkpoint

log = logging.getLogger(__name__)

# These say how a model trains and not what it is, so they are the new run's.
TRAINING_SETTINGS = "dropout", "attention_dropout", "checkpoint_activations", "config_overrides"


def share_a_body(first: Config, second: Config) -> bool:
    """Whether two models are one class, or extend one class with their heads."""
    one, other = (locate(model, "model") for model in (first, second))
    bases = [getattr(model, "__base__", nn.Module) for model in (one, other)]
    return one is other or bases[0] is bases[1] is not nn.Module


def transfer(source: Checkpoint, config: Config, labels: list[str]) -> Checkpoint:
    """`source` under `config`, whose `model` then describes it. `labels` are the data's."""
    old, wanted = source.blueprint, config["model"]
    architecture = dict(old.architecture)
    relabelled = not set(labels) <= set(old.labels)
    labels = old.labels if labels and not relabelled else labels

    if share_a_body(architecture, wanted):
        architecture |= heads(config) | {"num_classes": len(labels)}
        architecture |= {key: wanted[key] for key in TRAINING_SETTINGS if key in wanted}
        settings = accepted(locate(wanted, "model"), architecture)
        architecture = {"_target_": wanted["_target_"], **settings}
    elif old.config["task"]["_target_"] != config["task"]["_target_"] or source.lacks:
        raise InputError(
            f"{config['init_from']} holds a {architecture['_target_']}, which does not suit the "
            f"task {config['task']['_target_']}: add the matching model= or experiment=."
        )

    keys, weights = ("_target_", *heads(config)), source.weights
    other_heads = any(architecture.get(key) != old.architecture.get(key) for key in keys)
    if other_heads or relabelled or source.lacks:
        model = instantiate(architecture, "model")
        weights = _with_new_heads(model, weights, _label_head(model, old, labels, relabelled))

    inherit_forced_tokens(config, old.config)
    config |= {"model": architecture, "tokenizer": None}
    blueprint = replace(old, config=config, architecture=architecture, labels=labels)
    return Checkpoint(blueprint, weights)


def inherit_forced_tokens(config: Config, source: Config) -> None:
    """They are ids in the source's vocabulary, so they come along with it."""
    forced = {key: x for key, x in source.get("search", {}).items() if key.startswith("forced_")}
    if search := config.get("search"):
        search |= {key: x for key, x in forced.items() if search.get(key) is None}


def _label_head(
    model: nn.Module, old: Blueprint, labels: list[str], relabelled: bool
) -> tuple[str, ...]:
    """How the names begin of the weights that new labels make useless."""
    head: tuple[str, ...] = getattr(model, "label_head", ())
    if relabelled and not head:
        raise InputError(
            f"init_from= knows the labels {old.labels}, and the data adds "
            f"{sorted(set(labels) - set(old.labels))}: train without init_from=."
        )
    return head if relabelled else ()


def _with_new_heads(
    model: nn.Module, weights: dict[str, Tensor], useless: tuple[str, ...]
) -> dict[str, Tensor]:
    own = model.state_dict()
    kept = {name: x for name, x in weights.items() if name in own and not name.startswith(useless)}
    fresh = [name.removesuffix(".weight").removesuffix(".bias") for name in own if name not in kept]
    if fresh:
        log.info("These start afresh: %s.", ", ".join(dict.fromkeys(fresh)))
    return own | kept
