"""Train, score and use NLP models with PyTorch Lightning and Hydra.

The map. Imports go down this list, as pyproject.toml enforces. To follow one run, start at
runs/train.py. docs/developing.md walks through it.

Commands: the only code that knows Hydra, and the only place that chooses a builder
    api.py        seqlab.compose, seqlab.train and seqlab.load
    cli/          main.py has the entry points; composing/ makes a config; study/ is seqlab-study;
                  tries/ is seqlab-try; parallel/ is the launcher

The text layer: what a `Task` needs. A plain LightningModule loads none of it.
    task_runs/    TaskBuilder, init_from=, seqlab-predict and seqlab-export
    interop/      reads and writes the hub's model folders
    predictors/   from new inputs to a task's answers
    data/         from a data set's rows to batches
    readers/      reads files as people save them

Research code: what you read, copy and change. Tasks and models lie between interop/ and
predictors/ in the order of imports, and the other two at the bottom.
    tasks/        base.py is the contract, and each FAMILY/task.py one task
    models/       plain nn.Modules, one file for each
    nn/           their blocks
    search/       the beam search and sampling

Comparison
    tries/        seqlab-try's rule, its ledger, and its check of the validation
    study/        a study's plan, its checks and its verdicts
    reports/      tables over runs, and the tests of significance
    scaffold/     seqlab-new

The core: it runs any LightningModule, and knows nothing of text
    runs/         one path for every run: its builder, its folder, resuming and its results
    training/     what happens inside the Trainer's loops
    weights/      the checkpoint format, and the trust check
    settings/     configs: rules.py says what is true of each setting
    outputs/      writes files, pictures and progress
    contracts.py  what a task returns, and a model's optional hooks
    errors.py     the errors that end a command in one line
    ranges.py     type hints with a range
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqlab.api import compose, load, train

__all__ = ["compose", "load", "train"]


def __getattr__(name: str) -> Any:
    """On first use, so that `--help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from seqlab import api

    return getattr(api, name)
