"""`init_from=`: carry a trained model's weights over to the model that a new run names."""

import inspect
import logging
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from seqlab.contracts import HasLabelHead, implements
from seqlab.data.preprocess import tokenizer_sizes
from seqlab.errors import InputError
from seqlab.interop.defaults import base_classes, has_head
from seqlab.models import BUILT_IN
from seqlab.settings.compare import Config, override_key
from seqlab.settings.instantiate import accepted_kwargs, instantiate, locate, parameters
from seqlab.settings.project import original
from seqlab.settings.redaction import with_secrets
from seqlab.settings.rules import TRAINING_SETTINGS
from seqlab.task_runs.assemble import model_arguments
from seqlab.weights.checkpoint import Blueprint, Checkpoint
from seqlab.weights.matching import match_weights, module_names

log = logging.getLogger(__name__)


def share_a_body(first: Config, second: Config) -> bool:
    """Whether two models are one class, or have a base class in common besides torch's."""
    one, other = (locate(model, "model") for model in (first, second))
    if not (inspect.isclass(one) and inspect.isclass(other)):
        return one is other
    names, other_names = (base_classes(model["_target_"]) for model in (first, second))
    return any(
        name in other_names and issubclass(base, nn.Module) and not name.startswith("torch.")
        for base, name in zip(one.__mro__, names, strict=True)
    )


def transfer(
    source: Checkpoint,
    config: Config,
    labels: list[str],
    learned: Mapping[str, Any] | None = None,
    overrides: Sequence[str] = (),
) -> Checkpoint:
    """`source` under `config`. In its blueprint, the config's `model` describes it.

    `labels` and `learned` come from the new run's data, and `overrides` from its command.
    """
    old, typed = source.blueprint, [override_key(override) for override in overrides]
    _refuse_conflicts(old.architecture, config["model"], overrides)
    # The source's names keep their numbers if they cover the new data's, so that its weights fit.
    relabelled = not set(labels) <= set(old.labels)
    if labels and not relabelled:
        labels = old.labels
    learned = {
        name: old.learned[name] if _covers(old.learned.get(name), names) else names
        for name, names in (learned or {}).items()
    }

    if _takes_the_sources_class(source, config, typed):
        architecture = dict(old.architecture)
    else:
        sizes = model_arguments(config, labels, learned)
        architecture = _architecture(old, config["model"], sizes, typed)

    architecture = with_secrets(architecture, config["model"])
    weights = source.weights
    differing = {key for key in architecture if old.architecture.get(key) != architecture[key]}
    is_copy = original(architecture["_target_"]) != architecture["_target_"]  # maybe edited
    if differing - set(TRAINING_SETTINGS) or relabelled or source.missing_head or is_copy:
        weights = _load_what_fits(instantiate(architecture, "model"), source, relabelled, labels)
    elif source.spare:
        log.info("These weights of init_from= are not used: %s.", module_names(source.spare))
    if source.task_weights:
        log.info(
            "The earlier task's own weights are not used: %s.", module_names(source.task_weights)
        )

    config = with_forced_tokens(config, old.config) | {"model": architecture, "tokenizer": None}
    blueprint = replace(
        old, config=config, architecture=architecture, labels=labels, learned=learned
    )
    carried = {*map(id, [*source.weights.values(), *source.spare.values()])}
    fresh = tuple(name for name, tensor in weights.items() if id(tensor) not in carried)
    return Checkpoint(blueprint, weights, fresh=fresh)


def with_forced_tokens(config: Config, source: Config) -> Config:
    """These and the end tokens are ids in the source's vocabulary, so they come along with it."""
    if not (search := config.get("search")):
        return config
    inherited = {
        key: token
        for key, token in source.get("search", {}).items()
        if key.endswith("_token_id") and search.get(key) is None
    }
    return config | {"search": search | inherited}


def _refuse_conflicts(old: Config, wanted: Config, overrides: Sequence[str]) -> None:
    """A built-in model takes its sizes from the source. The user's own may differ from it."""
    both_built_in = all(original(model["_target_"]) in BUILT_IN for model in (old, wanted))
    added = parameters(locate(wanted, "model")).keys() - _built_in_settings(wanted)
    for override in overrides:
        group, *key = override_key(override).split(".")
        is_free = not key or key[0] in (*TRAINING_SETTINGS, "_target_", *added)
        fixed = group == "model" and both_built_in and not (is_free and share_a_body(old, wanted))
        if fixed or group == "tokenizer":
            raise InputError(
                f"init_from= brings its own tokenizer and model, a {old['_target_']}: "
                f"remove {override}. Only how it trains can change, as with dropout, under the "
                "matching model=."
            )


def _takes_the_sources_class(source: Checkpoint, config: Config, typed: list[str]) -> bool:
    """If the command names no model, or its experiment names a built-in one of another family."""
    old, wanted = source.blueprint, config["model"]
    targets = old.architecture["_target_"], wanted["_target_"]
    old_class, wanted_class = map(original, targets)
    is_typed = "model" in typed or "model._target_" in typed
    if old_class == wanted_class or wanted_class not in BUILT_IN or is_typed:
        return False
    same_task = original(old.config["task"]["_target_"]) == original(config["task"]["_target_"])
    suits_the_task = same_task and not source.missing_head
    if share_a_body(old.architecture, wanted):
        # Within a family, only the user's own subclass is kept, and only if nothing names another.
        if not suits_the_task or "experiment" in typed or old_class in BUILT_IN:
            return False
    elif not suits_the_task:
        raise InputError(
            f"{config['init_from']} holds a {targets[0]}, which does not suit the task "
            f"{config['task']['_target_']}: add the matching model= or experiment=."
        )
    log.warning("Training a %s, as init_from= holds, in place of the config's %s.", *targets)
    return True


def _architecture(source: Blueprint, wanted: Config, sizes: Config, typed: list[str]) -> Config:
    """The wanted class with the source's settings, apart from those that the new run decides."""
    old, model_class = source.architecture, locate(wanted, "model")
    sizes_of_tokens = tokenizer_sizes(Tokenizer.from_str(source.tokenizer), model_class, old)
    typed_keys = {key.split(".")[1] for key in typed if key.startswith("model.")}
    new_runs_keys = {"_target_", *TRAINING_SETTINGS, *typed_keys}
    own = {key: value for key, value in wanted.items() if key in new_runs_keys}
    # A setting that a related source leaves out had its default there, whatever the config says.
    has_defaults = parameters(locate(old, "model")) if share_a_body(old, wanted) else {}
    added = {key: value for key, value in wanted.items() if key not in has_defaults}
    # Later ones win: the source's settings over the config's, and the new run's own over both.
    architecture = added | accepted_kwargs(model_class, sizes_of_tokens | old | sizes) | own

    for key in sorted(wanted.keys() - _built_in_settings(wanted) - sizes.keys()):
        if architecture.get(key) != wanted[key]:
            message = (
                "model.%s is init_from's %r, not the config's %r. The command line can set it."
            )
            log.warning(message, key, architecture.get(key, "default"), wanted[key])
    return architecture


def _built_in_settings(model: Config) -> set[str]:
    """The arguments of the built-in classes that `model` is, extends or is a copy of."""
    modules = {name.rpartition(".")[0] for name in BUILT_IN}
    bases = [base for base in base_classes(model["_target_"]) if base.rpartition(".")[0] in modules]
    return {key for base in bases for key in parameters(pkgutil.resolve_name(base))}


def _load_what_fits(
    model: nn.Module, source: Checkpoint, relabelled: bool, labels: list[str]
) -> dict[str, Tensor]:
    own, name, known = model.state_dict(), type(model).__name__, source.blueprint.labels
    head = tuple(model.label_head) if implements(model, HasLabelHead) else ()
    reset = head if relabelled else ()
    published = source.blueprint.hub_files.get("config.json", {})
    # New labels reset a classifier's head. Any other head, such as `qa_outputs`, is still loaded.
    if not (known or has_head(published, "Classification")):
        reset = tuple(part for part in reset if not any(x.startswith(part) for x in source.spare))
    match = match_weights(own, source.weights, reset, source.spare)
    if not match.loaded:
        raise InputError(
            f"No weight of init_from= fits {name} by name and shape. It has "
            f"{module_names(source.weights):.150}..., and {name} has {module_names(own):.150}...: "
            "extend the source's class or, for any hub encoder, HfEncoder."
        )
    if relabelled and known and not (head or match.reshaped or match.unused):
        raise InputError(
            f"init_from= knows the labels {known}, and the data adds "
            f"{sorted(set(labels) - set(known))}: train without init_from=, or give {name} a "
            "label_head."
        )
    if match.fresh:
        log.info("These start afresh: %s.", module_names(match.fresh))
    if reshaped := [weight for weight in match.reshaped if not weight.startswith(head)]:
        log.warning("init_from= has these in another shape: %s.", module_names(reshaped))
    if match.unused:
        log.info("These weights of init_from= are not used: %.1000s.", module_names(match.unused))
    return own | match.loaded


def _covers(old: Any, new: Any) -> bool:
    return isinstance(old, list) and isinstance(new, list) and all(x in old for x in new)


def refuse_random_frozen(model: nn.Module, architecture: Config, fresh: Collection[str]) -> None:
    """A frozen weight that was never loaded would stay random. `fresh` names those not loaded."""
    frozen = {name: weight for name, weight in model.named_parameters() if not weight.requires_grad}
    if not (suspects := [name for name in frozen if name in fresh]):
        return
    # A constructor may load or compute a table itself. That comes out the same a second time.
    with torch.random.fork_rng(devices=[]):
        again = instantiate(architecture, "model").state_dict()
    if random := [name for name in suspects if not torch.equal(frozen[name], again[name])]:
        raise InputError(
            f"These weights are frozen but were never loaded, so they would stay random: "
            f"{module_names(random):.200}. Train them, or have init_from= load them, which needs "
            "the names that they have there. If they are meant to be random, make them buffers."
        )
