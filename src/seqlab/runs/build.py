"""From a resolved config, or a checkpoint, to objects. YAML joins task, model and data here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer
from torch.overrides import TorchFunctionMode

from seqlab.compat.stored import without_added
from seqlab.contracts import HasPaddedPath, LimitsLength, ReadsLongTexts, WritesTokens, implements
from seqlab.data.fields import Target
from seqlab.data.preprocess import MOST_TOKENS, Preprocessor, tokenizer_sizes
from seqlab.errors import InputError
from seqlab.predictors.base import Headless, Predictor
from seqlab.predictors.pipeline import Pipeline, reads_pairs, set_separator
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import (
    accepted_kwargs,
    check_types,
    instantiate,
    locate,
    parameters,
    with_defaults,
)
from seqlab.weights.checkpoint import Blueprint, Checkpoint

if TYPE_CHECKING:  # prediction goes without Lightning and `datasets`, which are slow to import
    from torch import Tensor, nn

    from seqlab.data.module import TextDataModule
    from seqlab.tasks.base import Task

UNSET = "???"
LOADER_OPTIONS = "pin_memory", "persistent_workers"


def overlay(stored: Config, given: Config, nested: bool = False) -> Config:
    """The checkpoint's config, with what the user has set on top."""
    merged = dict(stored)
    for key, value in given.items():
        if isinstance(value, dict) and "_target_" not in value:
            old = stored.get(key)
            inner = overlay(old if isinstance(old, dict) else {}, value, nested=True)
            merged |= (
                {key: inner} if inner or not nested else {}
            )  # an unset data.splits adds no key
        elif value != UNSET:
            merged[key] = value
    return merged


def restore(checkpoint: Checkpoint, given: Config) -> Blueprint:
    """A checkpoint's blueprint, under the settings of the present command."""
    stored = checkpoint.blueprint
    return replace(stored, config=overlay(stored.config, given), run={})


def task_class(config: Config) -> type[Task]:
    found: type[Task] = locate(config["task"], "task")
    return found


def build_data(config: Config, training: bool = True) -> TextDataModule:
    """Without `training`, no split needs the columns that only training reads."""
    if complete := getattr(locate(config["data"], "data"), "complete_settings", None):
        config["data"] = complete(config["data"])
    section = without_added(config["data"], "data.")
    data: TextDataModule = instantiate(section, "data")
    task = task_class(config)
    if wrapper := config["task"].get("data_module"):
        settings = section | _shared_settings(config) | {"source": data}
        data = instantiate(wrapper, "task.data_module", **settings)
    data.use_fields(task.fields)
    data.loader_options = {key: config.get(key, False) for key in LOADER_OPTIONS}
    check_types(data.loader_options, dict.fromkeys(LOADER_OPTIONS, bool))
    if not training:
        data.fields = {name: x for name, x in data.fields.items() if x.role != "training"}
    return data


def settle_lowercase(config: Config) -> None:
    """`tokenizer.lowercase=null` keeps the case if the model has to write text."""
    if (config["tokenizer"] or {}).get("lowercase", ...) is None:
        config["tokenizer"]["lowercase"] = not _writes_text(config)


def _writes_text(config: Config) -> bool:
    return any(isinstance(field, Target) for field in task_class(config).fields.values())


def make_blueprint(config: Config, data: TextDataModule) -> Blueprint:
    """Fit the tokenizer and the fields on the training split, and size the model to them."""
    train, model_class = data.split("train"), locate(config["model"], "model")
    labels, learned = train.learn()
    settle_lowercase(config)
    section = without_added(config["tokenizer"], "tokenizer.")
    recipe = instantiate(section, "tokenizer", writes_text=_writes_text(config))
    tokenizer = data.cache.tokenizer(recipe, train)
    sizes = tokenizer_sizes(tokenizer, model_class)
    sizes |= task_class(config).model_arguments(config["task"], labels, learned)
    architecture = config["model"] | accepted_kwargs(model_class, sizes)
    blueprint = Blueprint(config, architecture, tokenizer.to_str(), labels, learned=learned)
    return with_task_inputs(blueprint, data)


def with_task_inputs(blueprint: Blueprint, data: TextDataModule) -> Blueprint:
    """Note whether prediction needs the task, and from which fields it then predicts."""
    config = blueprint.config
    if config["task"].get("predictor") and task_class(config).can_predict_alone():
        return replace(blueprint, task_inputs=None)
    inputs = [name for name, field in data.fields.items() if field.role == "input"]
    return replace(blueprint, task_inputs=inputs)


def build_preprocessor(blueprint: Blueprint, model: nn.Module) -> Preprocessor:
    """A model with `max_positions` bounds the lengths, and supplies those that are not set."""
    names = "prefix", "max_source_length", "max_target_length"
    settings = {name: blueprint.config[name] for name in names}
    check_types(settings, Preprocessor.__annotations__)
    if implements(model, LimitsLength) and (most := model.max_positions):
        for name in names[1:]:
            settings[name] = most if settings[name] is None else settings[name]
            if settings[name] > most:
                raise InputError(
                    f"{name}={settings[name]} is above the model's {most} positions: lower it."
                )
    if implements(model, WritesTokens):
        settings["refuse_above"] = MOST_TOKENS
    return Preprocessor(Tokenizer.from_str(blueprint.tokenizer), **settings)


class _SkipRandomInit(TorchFunctionMode):
    """Drawing weights that are about to be overwritten takes seconds for a large model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init" and kwargs["tensor"].requires_grad:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def build_model(
    blueprint: Blueprint, weights: Mapping[str, Tensor] | None = None
) -> tuple[nn.Module, Preprocessor]:
    """Also returns its preprocessor, whose length limits depend on the model."""
    with nullcontext() if weights is None else _SkipRandomInit():
        model = instantiate(blueprint.architecture, "model")
    if weights is not None:
        _load(model, weights)
    if (padded := blueprint.config.get("padded")) is not None:
        check_types({"padded": padded}, {"padded": bool})
        if implements(model, HasPaddedPath):
            model.padded = padded
    preprocessor = build_preprocessor(blueprint, model)
    set_separator(model, preprocessor, blueprint.config["data"])
    return model, preprocessor


def build_predictor(blueprint: Blueprint, weights: Mapping[str, Tensor] | None = None) -> Predictor:
    return _predictor(blueprint, *build_model(blueprint, weights))


def build_pipeline(
    blueprint: Blueprint,
    weights: Mapping[str, Tensor],
    task_weights: Mapping[str, Tensor] | None = None,
) -> Pipeline:
    config = blueprint.config
    limits = _batch_limits(config)
    model, preprocessor = build_model(blueprint, weights)
    if blueprint.task_inputs is not None:
        from seqlab.predictors.from_task import TaskPipeline

        task = _task(blueprint, model, preprocessor, task_weights)
        return TaskPipeline(task, blueprint.task_inputs, preprocessor, **limits)
    predictor = _predictor(blueprint, model, preprocessor)
    if implements(predictor, ReadsLongTexts):
        preprocessor = replace(preprocessor, max_source_length=None)
    pairs = reads_pairs(config["data"]) if blueprint.labels else bool(reads_pairs(config["data"]))
    return Pipeline(preprocessor, predictor, **limits, pairs=pairs)


def build_headless(blueprint: Blueprint, weights: Mapping[str, Tensor], refusal: str) -> Pipeline:
    """`weights` lack a head, which is left as it was drawn and never used."""
    model, preprocessor = build_model(blueprint)
    model.load_state_dict(weights, strict=False)
    return Pipeline(preprocessor, Headless(model, refusal), **_batch_limits(blueprint.config))


def _batch_limits(config: Config) -> Config:
    return {key: config.get(key, config["data"][key]) for key in ("batch_size", "max_tokens")}


def build_task(
    blueprint: Blueprint,
    data: TextDataModule,
    weights: Mapping[str, Tensor] | None = None,
    task_weights: Mapping[str, Tensor] | None = None,
    **options: Any,
) -> Task:
    """Build the task, and have `data` serve the batches that it takes."""
    for key, value in _shared_settings(blueprint.config).items():
        if (built := blueprint.architecture.get(key, value)) != value:
            raise InputError(
                f"The model was built with task.{key}={built}: to change that, start a new run "
                "from it with init_from=."
            )
    model, preprocessor = build_model(blueprint, weights)
    task = _task(blueprint, model, preprocessor, task_weights, **options)
    data.learned = blueprint.learned
    data.connect(preprocessor, blueprint.labels, task.collator, blueprint.config["seed"])
    return task


def _task(
    blueprint: Blueprint,
    model: nn.Module,
    preprocessor: Preprocessor,
    task_weights: Mapping[str, Tensor] | None,
    **options: Any,
) -> Task:
    from seqlab.data.schema import join_learned

    config, kind = blueprint.config, task_class(blueprint.config)
    settings = without_added(config["task"], "task.", parameters(kind))
    settings = {key: x for key, x in settings.items() if key not in ("predictor", "data_module")}
    learned = join_learned(kind.fields, blueprint.labels, blueprint.learned)
    if "metrics" in settings:
        sizes = kind.model_sizes(learned)
        settings["metrics"] = with_defaults(settings["metrics"], "task.metrics", sizes)
    if config["task"].get("predictor"):
        options["predictor"] = _predictor(blueprint, model, preprocessor)
    else:
        options["model"] = model
    task: Task = instantiate(
        settings, "task", learned=learned, preprocessor=preprocessor, **options
    )
    if task_weights:
        _load(
            task,
            {f"model.{x}": value for x, value in model.state_dict().items()} | dict(task_weights),
        )
    return task


def _predictor(blueprint: Blueprint, model: nn.Module, preprocessor: Preprocessor) -> Predictor:
    if not blueprint.config["task"].get("predictor"):
        raise InputError(
            "This task has no predictor: build_pipeline predicts with the task itself."
        )
    predictor: Predictor = instantiate(
        blueprint.config["task"]["predictor"],
        "task.predictor",
        model=model,
        labels=blueprint.labels,
        tokenizer=preprocessor.tokenizer,
        search=instantiate(blueprint.config.get("search"), "search"),
        window=preprocessor.max_source_length,
        seed=blueprint.config.get("seed"),
    )
    return predictor


def _load(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The weights do not fit {type(module).__name__}; use the code and the config that "
            f"they were trained with. {' '.join(str(error).split()):.300}"
        ) from error


def _shared_settings(config: Config) -> Config:
    shared = task_class(config).shared_settings
    return {key: value for key, value in config["task"].items() if key in shared}
