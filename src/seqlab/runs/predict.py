"""seqlab-predict: one line of JSON for each record of a file, in order."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from seqlab.data.coverage import SAMPLE, check_inputs
from seqlab.data.fields import Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Fields, file_column, parse_cell
from seqlab.errors import InputError
from seqlab.outputs.files import write_jsonl
from seqlab.outputs.progress import counting
from seqlab.predictors.pipeline import input_columns
from seqlab.readers.base import Columns, Record, Settings
from seqlab.readers.records import list_folder, read_columns
from seqlab.runs import build
from seqlab.runs.job import Job
from seqlab.runs.sources import ready_pipeline, trained_model
from seqlab.settings.instantiate import check_types
from seqlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)

READING = "encoding", "format", "unit", "delimiter", "quoting", "header", "extra_cells"


def run(given: build.Config, job: Job) -> None:
    for key in "input", "output":
        if not given[key]:
            raise InputError(f"{key}= is missing: write input=texts.txt output=out.jsonl.")
    source, output = Path(given["input"]).expanduser(), Path(given["output"]).expanduser()
    options: Any = {key: given.get(key) for key in READING}
    check_types(options, get_type_hints(Settings))
    settings = Settings(**options)
    for key in "ckpt_path", "pretrained", "input":
        if given[key] and _is_part_of(output, Path(given[key]).expanduser(), settings):
            raise InputError(f"output= would overwrite {key}=: name another file.")
    # A checkpoint opens at once, and knows its columns. A download can wait for the input's check.
    checkpoint = None if given["pretrained"] else trained_model(given, job)
    columns = _columns(given, checkpoint)

    def inputs() -> Iterator[Any]:
        for _, cells in read_columns(source, columns, settings):
            values = tuple(cells[name] for name in columns)
            yield values if len(values) > 1 else values[0]

    # Reading it all first finds a bad line before hours are spent.
    first = columns if checkpoint else {x: y._replace(nested=True) for x, y in columns.items()}
    total = _count_valid(read_columns(source, first, settings), first, checkpoint)
    if checkpoint is None:  # only now is it known whether a cell may hold a list
        checkpoint = trained_model(given, job)
        columns = _columns(given, checkpoint)
        total = _count_valid(read_columns(source, columns, settings), columns, checkpoint)
    pipeline = ready_pipeline(checkpoint, given)
    del checkpoint  # the model has its own copy
    _check_texts(read_columns(source, columns, settings), columns, total, pipeline.preprocessor)
    with counting(total, "text") as advance:
        answers = pipeline.stream(inputs(), advance)
        places = (record.where for record in read_columns(source, columns, settings))
        keys = (({"source": x} if source.is_dir() else {}) | {"row": x.row} for x in places)
        count = write_jsonl(output, (key | x for key, x in zip(keys, answers, strict=True)))
    log.info("Wrote %d predictions to %s", count, output)


def _columns(given: build.Config, checkpoint: Checkpoint | None) -> Columns:
    """For each input field: the column that NAME_field names, the one trained on, or NAME."""
    trained_on = checkpoint.blueprint.config["data"] if checkpoint else {}
    fields = _task_fields(checkpoint)
    needed = dict.fromkeys(fields, True) or input_columns(trained_on)
    columns = {}
    for name, is_needed in needed.items():
        named, usual = given.get(f"{name}_field"), trained_on.get(f"{name}_column")
        if named or is_needed:
            names = [str(x) for x in ([named] if named else [usual, name]) if x]
            columns[name] = file_column(fields.get(name, Text()), names, f"{name}_field")
    for key, value in given.items():
        if value and key.endswith("_field") and key.removesuffix("_field") not in columns:
            raise InputError(f"This model reads {', '.join(columns)}: remove {key}=.")
    return columns


def _task_fields(checkpoint: Checkpoint | None) -> Fields:
    """Empty if a predictor answers, which spares importing the task."""
    if checkpoint is None or not (names := checkpoint.blueprint.task_inputs):
        return {}
    fields = build.task_class(checkpoint.blueprint.config).fields
    return {name: fields[name] for name in names}


def _count_valid(records: Iterator[Record], columns: Columns, checkpoint: Checkpoint | None) -> int:
    fields, total = _task_fields(checkpoint), 0
    for where, cells in records:
        total += 1
        for name, field in fields.items():
            column = columns[name]
            parse_cell(field, cells[name], column.names[0], partial(str, where), column.setting)
    return total


def _check_texts(
    records: Iterator[Record], columns: Columns, total: int, preprocessor: Preprocessor
) -> None:
    """Refuse a text that is too long, and see what the tokenizer loses of a sample."""
    names = [name for name, column in columns.items() if not (column.categorical or column.nested)]
    sample, most = [], preprocessor.refuse_above
    for number, (where, cells) in enumerate(records):
        texts = [cells[name] for name in names]
        if number % max(total // SAMPLE, 1) == 0:
            sample += texts
        # A token is at least a byte, so a shorter text need not be tokenised here.
        if most and (long := [text for text in texts if len(text.encode()) >= most]):
            ids, _ = preprocessor.sources(long)
            preprocessor.check_lengths(ids, "max_source_length", ([where] * len(ids)).__getitem__)
    check_inputs(preprocessor.tokenizer, sample, "the input")


def _is_part_of(output: Path, read: Path, settings: Settings) -> bool:
    """In a folder, only earlier predictions may be replaced: a .jsonl file that is not read."""
    parts = [read]
    if read.is_dir():
        inputs, _ = list_folder(read, settings)
        parts = inputs + [x for x in read.rglob("*") if x.suffix != ".jsonl"]
    return output.resolve() in [path.resolve() for path in parts]
