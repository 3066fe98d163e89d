"""What is true of each setting: its type, whether a resume may change it, and who reads it.

A name here also stands for all keys below it, so "model" covers model.width.
A new key of configs/train.yaml needs a line in `TRAIN`, which a test checks.
"""

from typing import Annotated, Any, Literal, NamedTuple

from annotated_types import Ge, Lt

from seqlab.ranges import PositiveFloat, PositiveInt, Precision

# The settings of seqlab-train


class Setting(NamedTuple):
    at_resume: Literal["fixed", "free"]  # fixed if the weights or the best score depend on it
    type: Any = Any  # checked as a run starts; with Any, the code that reads it does the checking
    needs_task: bool = False  # a plain LightningModule would not read it


TRAIN = {
    # The groups
    "model": Setting("fixed"),
    "task": Setting("free", needs_task=True),
    "data": Setting("free"),  # but the rows that it gives have to stay the same
    "tokenizer": Setting("fixed", needs_task=True),
    "adapter": Setting("fixed", needs_task=True),
    "optimizer": Setting("fixed", needs_task=True),
    "schedule": Setting("free", needs_task=True),
    "search": Setting("free", needs_task=True),
    "loss_scale": Setting("free"),
    "trainer": Setting("free"),
    "callbacks": Setting("free"),
    "logger": Setting("free"),
    # The run
    "seed": Setting("fixed", Annotated[int, Ge(0), Lt(2**32)] | None),
    "tags": Setting("free", list[str | int]),
    "monitor": Setting("fixed", str),
    "monitor_mode": Setting("fixed", Literal["min", "max"] | None),
    "test": Setting("free", bool),
    "test_before": Setting("fixed", bool, needs_task=True),
    "compile": Setting("free", bool, needs_task=True),
    "gradient_checkpointing": Setting("free", bool, needs_task=True),
    "save_every_n_steps": Setting("free", PositiveInt | None),
    "max_tokens_seen": Setting("free", PositiveFloat | None, needs_task=True),
    "output_dir": Setting("free"),
    # Its starting point
    "ckpt_path": Setting("free"),
    "init_from": Setting("fixed", str | None, needs_task=True),
    "revision": Setting("fixed"),
    "freeze": Setting("fixed", str | list[str] | None, needs_task=True),
    "trust_checkpoint": Setting("free", bool),
    "base_path": Setting("free"),
    # For a GPU
    "tf32": Setting("free"),
    "pin_memory": Setting("free", needs_task=True),
    "persistent_workers": Setting("free", needs_task=True),
    "padded": Setting("free", needs_task=True),
    # Preprocessing
    "prefix": Setting("fixed", needs_task=True),
    "max_source_length": Setting("fixed", needs_task=True),
    "max_target_length": Setting("fixed", needs_task=True),
    "special_tokens_in_text": Setting("fixed", needs_task=True),
    "chat_template_kwargs": Setting("fixed", needs_task=True),
}
TRAIN_TYPES = {name: rule.type for name, rule in TRAIN.items() if rule.type is not Any}
EVAL_TYPES = {"split": str}
PREDICT_TYPES = {
    "batch_size": int | None,
    "max_tokens": int | None,
    "device": str,
    "precision": Precision,
    "seed": int | None,
}

PREPROCESSING = [
    "prefix",
    "max_source_length",
    "max_target_length",
    "special_tokens_in_text",
    "chat_template_kwargs",
]
LOADER_OPTIONS = ["pin_memory", "persistent_workers"]
WRITERS = ["trainer", "callbacks", "logger"]  # the sections that write into the run's folder
ABOUT_LOADING = ["trust_checkpoint", "base_path"]  # these change nothing that a run computes
# Model settings that change how it trains, and not what it computes. `init_from=` takes them from
# the new run, and a resumed run may change them.
TRAINING_SETTINGS = ["dropout", "attention_dropout", "checkpoint_activations", "config_overrides"]

# What only a task reads

NEED_A_TASK = [name for name, rule in TRAIN.items() if rule.needs_task]
TASK_SECTIONS = ["task", "tokenizer", "optimizer", "schedule", "search", "adapter"]
# These are off unless someone asks for them.
TASK_FEATURES = ["init_from", "freeze", "compile", "test_before", "max_tokens_seen"]
TASK_FEATURES += ["gradient_checkpointing"]

# At a resume

DIRECTION = ["monitor_mode", "callbacks.best_checkpoint.mode"]  # which may be given if it was null
FIXED = [
    *(name for name, rule in TRAIN.items() if rule.at_resume == "fixed"),
    *("data.seed", "task._target_", "task.data_module"),
    *("callbacks.best_checkpoint.monitor", *DIRECTION),
]
# The exceptions within the fixed sections.
FREE_FOR_A_TASK = [
    *(f"model.{name}" for name in TRAINING_SETTINGS),
    *(f"optimizer.{name}" for name in ("lr", "lr_decay", "betas", "eps", "fused", "foreach")),
    *(f"optimizer.{name}" for name in ("momentum", "dampening", "nesterov")),
    *(f"optimizer.{name}" for name in ("weight_decay", "scale_with_lr", "exempt")),
]
FREE_FOR_A_PLAIN_MODULE = ["data.num_workers", "data.pin_memory"]
# These decide which rows an epoch's nth batch holds, so they change only between epochs.
BATCHING = ["data.batch_size", "data.max_tokens", "data.by_length", "trainer.limit_train_batches"]
# These have an effect only if there is a step left to take.
STEPPING = [
    *("model", "optimizer", "schedule", "loss_scale", "max_tokens_seen"),
    *("trainer.max_epochs", "trainer.max_steps", "trainer.accumulate_grad_batches"),
    *("trainer.gradient_clip_val", "trainer.gradient_clip_algorithm"),
]

# Settings that name files and models

SPLITS = "train", "validation", "test"
# Within `data`:
DATA_PATHS = ["path", *(split + suffix for split in SPLITS for suffix in ("", "_target"))]
NAMED_PATHS = ["tests", "test_targets"]  # each holds a file for each named test set
READING = ["encoding", "format", "unit", "delimiter", "quoting", "header", "extra_cells"]

FUNCTIONS = ["task.reward"]  # a dotted name here is imported and called, as a _target_ is
MAY_BE_ON_THE_HUB = ["init_from", "pretrained", "tokenizer.name"]
NOT_INPUTS = [*WRITERS, "tags"]  # a file that a callback names is likely an output
# A run does not watch these paths. It knows them by a digest, or its checkpoint has their content.
NOT_WATCHED = [
    *(*NOT_INPUTS, "output_dir"),
    *("ckpt_path", "pretrained", "base_path", "init_from", "tokenizer", "trained"),
]

# seqlab-eval, seqlab-predict and reports

SCORED_MODEL = ["ckpt_path", "pretrained", "revision"]
BUILT_WITH_THE_MODEL = ["task", "search", "adapter"]  # so the trust check has to cover them
TRAINED = "trained"  # among the settings of seqlab-eval, the section with the training run's
KEPT_AS_TRAINED = ["trainer", "callbacks", "data", "task", "search", *PREPROCESSING]
# Under data=files these come from the checkpoint, as the columns do, while they have this value.
INHERITED_DATA: dict[str, Any] = {
    "label_names": None,
    "label_separator": None,
    "batch_size": 32,
    "max_tokens": None,
    "label_flags": None,
    "stratify": True,
}
# These settings of `data` do not decide which rows the training split has.
NOT_ABOUT_TRAINING_ROWS = [
    *("test", "test_target", *NAMED_PATHS, "validation", "validation_target", "splits.test"),
    *("batch_size", "max_tokens", "by_length", "num_workers", "tokenise_workers", "cache_dir"),
    *READING,
    *("label_names", "label_separator", "label_flags", "check_labels"),
]
# What `seqlab.load` takes, besides the search's settings.
LOAD_SETTINGS = [
    *("batch_size", "max_tokens", "prefix", "max_source_length", "seed", "padded", "revision"),
    *("special_tokens_in_text", "chat_template_kwargs", "task", "base_path"),
]
# To a report, runs that differ in these alone are repeats.
INCIDENTAL = ["seed", *ABOUT_LOADING, "data.fold", f"{TRAINED}.data.fold"]

# On the command line

# These values are taken as they are typed. Hydra would read 007 as a number, drop a trailing
# space, and refuse a bracket or an umlaut. A path keeps its ${...}, and in a word that is text too.
PATHS = [
    *("ckpt_path", "pretrained", "init_from", "base_path", "input", "output"),
    *("tokenizer.name", "task.corpus", "hydra.run.dir", "hydra.sweep.dir", "data.cache_dir"),
    *(f"data.{name}" for name in DATA_PATHS),
]
WORDS = [
    *("prefix", "delimiter", "data.delimiter", "data.label_separator", "data.revision"),
    *("task.separator", "task.template", "task.blank", "task.data_module.line_break"),
    *("task.query_prefix", "task.passage_prefix"),
]
PATHS_OR_COLLECTIONS = ["data.label_names", "data.data_files"]
MAY_LIST_COLUMNS = ["data.label_column", "data.choices_column", "choices_field"]  # as [a,b c]
# By command: a pattern for the sections that it reads besides those of its YAML file. A key within
# a section goes to a constructor, which refuses one that it does not know.
ALSO_READ = {
    "train": "task|data|tokenizer",
    "eval": "loss_scale|data",
    "predict": r"task|data|\w+_field",
    "export": "task",
}
