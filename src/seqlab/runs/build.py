"""From a resolved config, or a checkpoint, to objects. YAML joins task, model and data here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer
from torch.overrides import TorchFunctionMode

from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.predictors.base import Predictor
from seqlab.predictors.pipeline import Pipeline
from seqlab.settings.instantiate import accepted, check_types, instantiate, locate
from seqlab.weights.checkpoint import Blueprint, Checkpoint

if TYPE_CHECKING:  # prediction goes without Lightning and `datasets`, which are slow to import
    from lightning import Callback, Trainer
    from torch import Tensor, nn

    from seqlab.data.module import TextDataModule
    from seqlab.tasks.base import Task

Config = dict[str, Any]
UNSET = "???"


def overlay(stored: Config, given: Config) -> Config:
    """The checkpoint's config, with what the user has set on top."""
    merged = dict(stored)
    for key, value in given.items():
        if isinstance(value, dict) and "_target_" not in value:
            merged[key] = overlay(stored.get(key) or {}, value)
        elif value != UNSET:
            merged[key] = value
    return merged


def build_data(config: Config) -> TextDataModule:
    data: TextDataModule = instantiate(config["data"], "data")
    if wrapper := config["task"].get("data_module"):
        offers = config["data"] | heads(config) | {"source": data}
        data = instantiate(wrapper, "task.data_module", **offers)
    data.require(locate(config["task"], "task").learns_from)
    return data


def heads(config: Config) -> Config:
    """Settings of the task that the model and the data have to follow."""
    return {key: value for key, value in config["task"].items() if key == "next_sentence"}


def draw_blueprint(config: Config, data: TextDataModule) -> Blueprint:
    """Fit the tokenizer on the training split, and size the model to the data."""
    train = data.split("train")
    tokenizer = data.cache.tokenizer(instantiate(config["tokenizer"], "tokenizer"), train)
    labels = train.labels()
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "end_id": None, "num_classes": len(labels)}
    sizes = accepted(locate(config["model"], "model"), sizes | heads(config))
    if "end_id" in sizes:  # only a decoder needs a tokenizer that has one
        sizes["end_id"] = Preprocessor(tokenizer).end_id
    architecture = config["model"] | sizes
    return Blueprint(config, architecture, tokenizer.to_str(), labels)


def build_preprocessor(blueprint: Blueprint, model: nn.Module) -> Preprocessor:
    """A model with `max_positions` bounds the lengths, and supplies those that are not set."""
    names = "prefix", "max_source_length", "max_target_length"
    settings = {name: blueprint.config[name] for name in names}
    check_types(settings, Preprocessor.__annotations__)
    if most := getattr(model, "max_positions", None):
        for name in names[1:]:
            settings[name] = most if settings[name] is None else settings[name]
            if settings[name] > most:
                raise InputError(
                    f"{name}={settings[name]} is above the model's {most} positions: lower it."
                )
    return Preprocessor(Tokenizer.from_str(blueprint.tokenizer), **settings)


class _SkipRandomInit(TorchFunctionMode):
    """Drawing weights that are about to be overwritten takes seconds for a large model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init" and kwargs["tensor"].requires_grad:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def build_predictor(blueprint: Blueprint, weights: Mapping[str, Tensor] | None = None) -> Predictor:
    return _build_parts(blueprint, weights)[1]


def _build_parts(
    blueprint: Blueprint, weights: Mapping[str, Tensor] | None
) -> tuple[Preprocessor, Predictor]:
    """Together, since the model bounds the lengths and the predictor needs the tokenizer."""
    with nullcontext() if weights is None else _SkipRandomInit():
        model = instantiate(blueprint.architecture, "model")
    if weights is not None:
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"The weights do not fit {type(model).__name__}; use the code and the config that "
                f"they were trained with. {' '.join(str(error).split()):.300}"
            ) from error
    preprocessor = build_preprocessor(blueprint, model)
    tokenizer = preprocessor.tokenizer
    if hasattr(model, "separator_id") and _reads_pairs(blueprint) is not False:
        model.separator_id = next(reversed(tokenizer.encode("").ids), None)
    return preprocessor, instantiate(
        blueprint.config["task"]["predictor"],
        "task.predictor",
        model=model,
        labels=blueprint.labels,
        tokenizer=tokenizer,
        search=instantiate(blueprint.config.get("search"), "search"),
        window=preprocessor.max_source_length,
    )


def build_pipeline(blueprint: Blueprint, weights: Mapping[str, Tensor]) -> Pipeline:
    config = blueprint.config
    limits = {key: config.get(key, config["data"][key]) for key in ("batch_size", "max_tokens")}
    preprocessor, predictor = _build_parts(blueprint, weights)
    if hasattr(predictor, "window"):  # it reads a long text piece by piece
        preprocessor = replace(preprocessor, max_source_length=None)
    return Pipeline(preprocessor, predictor, **limits, pairs=_reads_pairs(blueprint))


def _reads_pairs(blueprint: Blueprint) -> bool | None:
    """None for a classifier from the hub, which does not say."""
    data = blueprint.config["data"]
    return None if blueprint.labels and "_target_" not in data else bool(data.get("pair_column"))


def build_task(
    blueprint: Blueprint,
    data: TextDataModule,
    weights: Mapping[str, Tensor] | None = None,
    **options: Any,
) -> Task:
    """Build the task, and have `data` serve the batches that it takes."""
    config = blueprint.config
    for key, value in heads(config).items():
        if (built := blueprint.architecture.get(key, value)) != value:
            raise InputError(
                f"The model was built with task.{key}={built}: to change that, start a new run "
                "from it with init_from=."
            )
    settings = {
        key: x for key, x in config["task"].items() if key not in ("predictor", "data_module")
    }
    preprocessor, predictor = _build_parts(blueprint, weights)
    task: Task = instantiate(settings, "task", predictor=predictor, **options)
    data.connect(preprocessor, blueprint.labels, task.collator, config["seed"])
    return task


def restore(checkpoint: Checkpoint, given: Config) -> Blueprint:
    """A checkpoint's blueprint, under the settings of the present command."""
    stored = checkpoint.blueprint
    config = overlay(stored.config, given)
    return Blueprint(config, stored.architecture, stored.tokenizer, stored.labels)


def build_trainer(config: Config, callbacks: Sequence[Callback] = (), **offers: Any) -> Trainer:
    """Each logger and callback gets those of the `offers` that its signature names."""
    from lightning.fabric.utilities.exceptions import MisconfigurationException
    from lightning.pytorch.callbacks import Checkpoint as Saver
    from lightning.pytorch.callbacks import ProgressBar

    from seqlab.training.checkpoints import AtomicCheckpointIO
    from seqlab.training.loss_scale import DynamicScale, fp16_plugin

    flags = dict(config["trainer"])
    plugins = [*instantiate(flags.pop("plugins", []), "trainer.plugins"), AtomicCheckpointIO()]
    if flags["precision"] in (16, "16", "16-mixed"):
        if isinstance(flags["strategy"], dict) and hasattr(
            locate(flags["strategy"], "trainer.strategy"), "shard"
        ):
            raise InputError(
                "Lightning cannot shard under trainer.precision=16-mixed: use bf16-mixed or "
                "32-true, or trainer=ddp."
            )
        scale = instantiate(config.get("loss_scale"), "loss_scale") or DynamicScale
        plugins.append(fp16_plugin(flags["accelerator"], scale))
        del flags["precision"]

    def listed(group: str) -> list[Any]:
        nodes = (config.get(group) or {}).items()
        return [instantiate(x, f"{group}.{name}", **offers) for name, x in nodes if x is not None]

    callbacks = [*listed("callbacks"), *callbacks]
    # Lightning refuses a callback whose flag is off, and adds one of its own where a flag is on.
    for flag, kind in ("enable_progress_bar", ProgressBar), ("enable_checkpointing", Saver):
        callbacks = [c for c in callbacks if flags.get(flag, True) or not isinstance(c, kind)]
        flags[flag] = any(isinstance(callback, kind) for callback in callbacks)

    try:
        loggers = listed("logger") or False
        return instantiate(flags, "trainer", plugins=plugins, callbacks=callbacks, logger=loggers)
    except MisconfigurationException as error:
        raise InputError(
            f"The Trainer cannot start with accelerator={flags['accelerator']} and "
            f"devices={flags['devices']}: {' '.join(str(error).split())} "
            "Change the trainer settings; trainer=cpu runs anywhere."
        ) from error
