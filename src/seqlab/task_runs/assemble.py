"""From a resolved config, or a checkpoint, to objects. YAML joins task, model and data here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqlab.contracts import (
    HasPaddedPath,
    HoldsBfloat16,
    LimitsLength,
    RecomputesBlocks,
    TagsWords,
    WritesTokens,
    implements,
)
from seqlab.data.examples import row_encoder
from seqlab.data.fields import Target, Text
from seqlab.data.preprocess import MOST_TOKENS, Preprocessor, set_separator, tokenizer_sizes
from seqlab.data.schema import join_learned, with_role
from seqlab.errors import InputError, no_effect
from seqlab.interop.published import embedding_of, marks_the_targets_language
from seqlab.nn.recompute import blocks_of, recompute
from seqlab.predictors.base import Predictor
from seqlab.predictors.embedder import Embedding
from seqlab.predictors.pipeline import Pipeline
from seqlab.settings.compare import Config, merge
from seqlab.settings.instantiate import (
    accepted_kwargs,
    check_types,
    instantiate,
    locate,
    with_defaults,
)
from seqlab.settings.redaction import warn_of_hidden
from seqlab.settings.rules import LOADER_OPTIONS
from seqlab.tasks.base import Task
from seqlab.weights.checkpoint import Blueprint, Checkpoint

if TYPE_CHECKING:  # data.module imports `datasets`, which is slow and not needed to predict
    from seqlab.data.module import TextDataModule


TRAINING_ROWS = "training_rows"


def restore(checkpoint: Checkpoint, given: Config) -> Blueprint:
    """A checkpoint's blueprint, under the settings of the present command."""
    stored = checkpoint.blueprint
    inputs = None if names_a_task(given) else stored.task_inputs
    return replace(stored.under(merge(stored.config, given)), run={}, task_inputs=inputs)


def names_a_task(given: Config) -> bool:
    """Whether the command has task=, which takes the place of the model's own."""
    return "_target_" in (given.get("task") or {})


def task_class(config: Config) -> type[Task]:
    found: type[Task] = locate(config["task"], "task")
    return found


def complete_data(section: Config) -> Config:
    """With the settings that follow from others."""
    complete = getattr(locate(section, "data"), "complete_settings", None)
    return complete(section) if complete else section


def build_data(config: Config, training: bool = True) -> TextDataModule:
    """Without `training`, no split needs the columns that only training reads."""
    from seqlab.data.module import TextDataModule

    section, task = complete_data(config["data"]), task_class(config)
    if not isinstance(data := instantiate(section, "data"), TextDataModule):
        raise InputError(
            f"{type(data).__name__} is no TextDataModule, so it cannot serve the task "
            f"{task.__name__}: extend that class, or name a plain LightningModule with model=."
        )
    if wrapper := config["task"].get("data_module"):
        settings = section | _shared_settings(config) | {"source": data}
        data = instantiate(wrapper, "task.data_module", **settings)
    data.use_fields(task.fields_for(config["task"]))
    data.loader_options = {key: config.get(key, False) for key in LOADER_OPTIONS}
    check_types(data.loader_options, dict.fromkeys(LOADER_OPTIONS, bool))
    if not training:
        data.fields = {name: x for name, x in data.fields.items() if x.role != "training"}
    return data


def with_lowercase(config: Config) -> Config:
    """`tokenizer.lowercase=null` keeps the case if the model has to write text."""
    if (config["tokenizer"] or {}).get("lowercase", ...) is not None:
        return config
    return config | {"tokenizer": config["tokenizer"] | {"lowercase": not _writes_text(config)}}


def _writes_text(config: Config) -> bool:
    return any(isinstance(field, Target) for field in task_class(config).fields.values())


def make_blueprint(config: Config, data: TextDataModule) -> Blueprint:
    """Fit the tokenizer and the fields on the training split, and size the model to them."""
    train, model_class = data.split("train"), locate(config["model"], "model")
    labels, learned = train.learn()
    config = with_lowercase(config)
    section = config["tokenizer"]
    is_exact = any(x.is_exact for x in train.fields_read.values() if isinstance(x, Text))
    lossless = section.get("lossless", is_exact)
    recipe = instantiate(section, "tokenizer", writes_text=_writes_text(config), lossless=lossless)
    tokenizer = data.cache.tokenizer(recipe, train)
    sizes = tokenizer_sizes(tokenizer, model_class)
    sizes |= model_arguments(config, labels, learned)
    architecture = config["model"] | accepted_kwargs(model_class, sizes)
    blueprint = Blueprint(config, architecture, tokenizer.to_str(), labels, learned=learned)
    return with_task_inputs(blueprint, data)


def model_arguments(config: Config, labels: Sequence[str], learned: Mapping[str, Any]) -> Config:
    """What the task gives the model's constructor: its `model_sizes`, and the shared settings."""
    task = task_class(config)
    return task.model_sizes(join_learned(task.fields, labels, learned)) | _shared_settings(config)


def with_task_inputs(blueprint: Blueprint, data: TextDataModule) -> Blueprint:
    return replace(blueprint, task_inputs=list(with_role(data.fields, "input")))


def lacks_training_rows(config: Config, learned: Mapping[str, Any]) -> bool:
    return task_class(config).training_rows(config["task"]) > len(learned.get(TRAINING_ROWS, []))


def without_training_rows(blueprint: Blueprint) -> Blueprint:
    learned = {name: x for name, x in blueprint.learned.items() if name != TRAINING_ROWS}
    return replace(blueprint, learned=learned)


def with_training_rows(blueprint: Blueprint, data: TextDataModule) -> Blueprint:
    config = blueprint.config
    if not lacks_training_rows(config, blueprint.learned):
        return blueprint
    rows = data.split("train").draw(task_class(config).training_rows(config["task"]), data.seed)
    return replace(blueprint, learned=blueprint.learned | {TRAINING_ROWS: rows})


def build_preprocessor(blueprint: Blueprint, model: nn.Module) -> Preprocessor:
    """A model with `max_positions` bounds the lengths, and supplies those that are not set."""
    limits = "max_source_length", "max_target_length"
    settings = {name: blueprint.config[name] for name in ("prefix", *limits)}
    settings["special_tokens_in_text"] = blueprint.config.get("special_tokens_in_text", False)
    settings["chat_template_kwargs"] = blueprint.config.get("chat_template_kwargs")
    check_types(settings, Preprocessor.__annotations__)
    if implements(model, LimitsLength) and (most := model.max_positions):
        for name in limits:
            settings[name] = most if settings[name] is None else settings[name]
            if settings[name] > most:
                raise InputError(
                    f"{name}={settings[name]} is above the model's {most} positions: lower it."
                )
    if implements(model, WritesTokens) or implements(model, TagsWords):
        settings["refuse_above"] = MOST_TOKENS
    tokenizer = Tokenizer.from_str(blueprint.tokenizer)
    return Preprocessor(tokenizer, **settings, hub_files=blueprint.hub_files)


class _SkipRandomInit(TorchFunctionMode):
    """Drawing weights that are about to be overwritten takes seconds for a large model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # Not by __module__: while transformers builds a model, it patches nn.init's functions.
        if func is getattr(nn.init, func.__name__, None) and kwargs["tensor"].requires_grad:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def bare_model(blueprint: Blueprint, random_init: bool = False) -> nn.Module:
    """Without an adapter. Unless `random_init`, its weights are left to be loaded."""
    with nullcontext() if random_init else _SkipRandomInit():
        model: nn.Module = instantiate(blueprint.architecture, "model")
    return model


def build_model(
    blueprint: Blueprint,
    weights: Mapping[str, Tensor] | None = None,
    model: nn.Module | None = None,
    trains: bool = False,
) -> tuple[nn.Module, Preprocessor]:
    """Also returns its preprocessor, whose length limits depend on the model.

    `model` is the blueprint's `bare_model`, if that has been built already.
    """
    warn_of_hidden({"model": blueprint.architecture})
    if model is None:
        model = bare_model(blueprint, random_init=weights is None)
    adapter = instantiate(blueprint.config.get("adapter"), "adapter")
    plain, adapters = adapter.split(weights or {}) if adapter else (weights or {}, {})
    if weights is not None:
        if computes_in_bfloat16(blueprint.config) and (adapter or not trains):
            trained = adapter.trained_whole(model, blueprint.base.get("fresh")) if adapter else ()
            _hold_in_bfloat16(model, {name: plain[name] for name in plain if name not in trained})
        _load(model, plain)
    if adapter:
        adapter.insert(model, blueprint.base.get("fresh"))
        _load(model, model.state_dict() | adapters)
    if (padded := blueprint.config.get("padded")) is not None:
        check_types({"padded": padded}, {"padded": bool})
        _choose_path(model, padded)
    if trains and blueprint.config.get("gradient_checkpointing"):
        _recompute_blocks(model)
    preprocessor = build_preprocessor(blueprint, model)
    set_separator(model, preprocessor, blueprint.config["data"])
    return model, preprocessor


def computes_in_bfloat16(config: Config) -> bool:
    """`precision` is that of seqlab-predict, whose config has the training run's `trainer` too."""
    precision = config.get("precision") or (config.get("trainer") or {}).get("precision")
    return str(precision).startswith("bf16")


def _hold_in_bfloat16(model: object, frozen: Mapping[str, Tensor]) -> None:
    if implements(model, HoldsBfloat16):
        model.hold_in_bfloat16(frozen)


def _recompute_blocks(model: nn.Module) -> None:
    if implements(model, RecomputesBlocks):
        return model.recompute_blocks()
    if not (blocks := list(blocks_of(model))):
        cause = f"{type(model).__name__} has no nn.ModuleList of blocks"
        raise no_effect(cause, "gradient_checkpointing", "remove it")
    recompute(blocks)


def _choose_path(model: object, padded: bool) -> None:
    if implements(model, HasPaddedPath):
        model.padded = padded


def build_pipeline(
    blueprint: Blueprint,
    weights: Mapping[str, Tensor],
    task_weights: Mapping[str, Tensor] | None = None,
) -> Pipeline:
    fields = with_role(task_class(blueprint.config).fields_for(blueprint.config["task"]), "input")
    inputs = {name: field.for_new_inputs() for name, field in fields.items()}
    if (trained := blueprint.task_inputs) is not None:
        if lost := [name for name in trained if name not in inputs]:
            raise InputError(f"The model was trained with a field {lost[0]}, which its task lacks.")
        inputs = {name: replace(inputs[name], optional=False) for name in trained}
    model, preprocessor = build_model(blueprint, weights)
    task = _task(blueprint, model, preprocessor, task_weights)
    preprocessor = task.input_preprocessor(preprocessor)
    return Pipeline(task, inputs, preprocessor, **_pipeline_settings(blueprint))


class _Headless(Task):
    """For a pretrained model that can embed a text, and has no head to answer with."""

    def __init__(self, refusal: str, **options: Any) -> None:
        super().__init__(**options)
        self.refusal = refusal

    def predict(self, batch: Any) -> Any:
        raise InputError(self.refusal)


def build_headless(blueprint: Blueprint, weights: Mapping[str, Tensor], refusal: str) -> Pipeline:
    """`weights` lack a head, which is left as it was drawn and never used."""
    model, preprocessor = build_model(blueprint)
    model.load_state_dict(weights, strict=False)
    task = _Headless(refusal, model=model)
    return Pipeline(task, task.fields, preprocessor, **_pipeline_settings(blueprint))


def _pipeline_settings(blueprint: Blueprint) -> Config:
    config = blueprint.config
    limits = {key: config.get(key, config["data"][key]) for key in ("batch_size", "max_tokens")}
    return limits | {"embedding": _embedding(blueprint)}


def _embedding(blueprint: Blueprint) -> Embedding:
    embedding, limit = embedding_of(blueprint.hub_files), blueprint.config["max_source_length"]
    return replace(embedding, max_length=limit or embedding.max_length)


def build_task(
    blueprint: Blueprint,
    data: TextDataModule,
    weights: Mapping[str, Tensor] | None = None,
    task_weights: Mapping[str, Tensor] | None = None,
    model: nn.Module | None = None,
    **options: Any,
) -> Task:
    """Build the task, and have `data` serve the batches that it takes."""
    for key, value in _shared_settings(blueprint.config).items():
        if (built := blueprint.architecture.get(key, value)) != value:
            raise InputError(
                f"The model was built with task.{key}={built}: to change that, start a new run "
                "from it with init_from=."
            )
    has_a_plain_target = any(type(field) is Target for field in data.fields.values())
    if has_a_plain_target and marks_the_targets_language(blueprint.hub_files):
        raise InputError(
            "This model's tokenizer marks the language of a target, and Target would tokenise it "
            "as a source: give the task a subclass of Target whose tokenise() adds that mark."
        )
    model, preprocessor = build_model(blueprint, weights, model, trains="optimizer" in options)
    task = _task(blueprint, model, preprocessor, task_weights, **options)
    data.learned = blueprint.learned
    seed = blueprint.config["seed"]
    data.connect(preprocessor, blueprint.labels, task.collator, seed, row_encoder(task))
    return task


def _task(
    blueprint: Blueprint,
    model: nn.Module,
    preprocessor: Preprocessor,
    task_weights: Mapping[str, Tensor] | None,
    **options: Any,
) -> Task:
    config, kind = blueprint.config, task_class(blueprint.config)
    helpers = "predictor", "data_module"  # which are built apart from the task
    settings = {key: value for key, value in config["task"].items() if key not in helpers}
    learned = join_learned(kind.fields, blueprint.labels, blueprint.learned)
    if "metrics" in settings:
        sizes = kind.model_sizes(learned)
        settings["metrics"] = with_defaults(settings["metrics"], "task.metrics", sizes)
    if config["task"].get("predictor"):
        options["predictor"] = _predictor(blueprint, model, preprocessor)
    else:
        options["model"] = model
    options |= {"preprocessor": preprocessor, "embedding": _embedding(blueprint)}
    task: Task = instantiate(settings, "task", learned=learned, **options)
    if task_weights:
        of_model = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
        _load(task, of_model | dict(task_weights))
    return task


def _predictor(blueprint: Blueprint, model: nn.Module, preprocessor: Preprocessor) -> Predictor:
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
