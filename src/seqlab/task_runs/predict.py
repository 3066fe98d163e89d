"""seqlab-predict: one line of JSON for each record of a file, in order."""

import logging
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import tee
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, get_type_hints

from seqlab.data.coverage import SAMPLE, check_inputs
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import (
    Fields,
    beside_columns,
    file_column,
    file_column_beside,
    in_use,
    parse_cell,
)
from seqlab.errors import InputError
from seqlab.outputs.files import files_below, write_jsonl
from seqlab.outputs.progress import counting
from seqlab.readers.base import Columns, Record, Settings
from seqlab.readers.records import list_folder, read_columns
from seqlab.runs.folder import refuse_to_overwrite_a_run
from seqlab.runs.job import Job
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import check_types
from seqlab.settings.rules import READING
from seqlab.task_runs.sources import ready_pipeline, trained_model

log = logging.getLogger(__name__)


def run(given: Config, job: Job) -> None:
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
    refuse_to_overwrite_a_run(output)
    if not source.exists():  # before a model is downloaded
        raise InputError(f"There is no file at {source}: check the path.")
    # task= brings its default data= along, which must not replace the checkpoint's columns.
    given = {key: x for key, x in given.items() if key != "data"}
    checkpoint = trained_model(given, job)
    pipeline = ready_pipeline(checkpoint, given, job)
    columns = _columns(given, pipeline.fields, checkpoint.blueprint.config["data"])
    del checkpoint  # the model has its own copy

    # All of it is read and checked first, which finds a bad line before hours are spent.
    with _as_file(source) as path, TemporaryFile() as spool:
        total = _store(read_columns(path, columns, settings), columns, pipeline.fields, spool)
        _check_texts(_stored(spool, total), columns, total, pipeline.preprocessor)
        records, again = tee(_stored(spool, total))
        is_folder = source.is_dir()
        keys = (({"source": x} if is_folder else {}) | {"row": x.row} for x, _ in again)
        with counting(total, "text") as advance:
            answers = pipeline.stream((cells for _, cells in records), advance)
            count = write_jsonl(output, (key | x for key, x in zip(keys, answers, strict=True)))
    log.info("Wrote %d predictions to %s", count, output)


def _columns(given: Config, fields: Fields, trained_on: Config) -> Columns:
    """For each input field: the column that NAME_field names, the one trained on, or NAME."""
    columns = {}
    wanted = [name for name, x in fields.items() if given.get(f"{name}_field") or not x.optional]
    for name, field in in_use(fields, wanted).items():
        named, usual = given.get(f"{name}_field"), trained_on.get(f"{name}_column")
        if name in wanted:
            candidates = [named] if named else [usual, name]
            names = [str(candidate) for candidate in candidates if candidate]
            chosen = named or usual
            parts = chosen if isinstance(chosen, list) else ()  # several columns make one list
            columns[name] = file_column(field, names, f"{name}_field", parts)
    renamed = {key.replace("_field", "_column"): x for key, x in given.items() if x}
    read = {name: fields[name] for name in columns}
    for name, column in beside_columns(read, trained_on | renamed).items():
        is_named = f"{name}_column" in renamed
        columns[name] = file_column_beside(column, f"{name}_field", optional=not is_named)
    for key, value in given.items():
        if value and key.endswith("_field") and key.removesuffix("_field") not in columns:
            raise InputError(f"This model reads {', '.join(columns)}: remove {key}=.")
    return columns


@contextmanager
def _as_file(source: Path) -> Iterator[Path]:
    """A pipe is copied, since a reader looks at the start of a file before it reads it."""
    if source.is_file() or source.is_dir():
        yield source
        return
    with TemporaryDirectory() as folder:
        with source.open("rb") as pipe, (copy := Path(folder, source.name)).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


def _store(records: Iterator[Record], columns: Columns, fields: Fields, spool: IO[bytes]) -> int:
    """Returns their number."""
    total = 0
    for record in records:
        for name, column in columns.items():
            if name in fields:
                where, cell = partial(str, record.where), record.fields[name]
                parse_cell(fields[name], cell, column.names[0], where, column.setting)
        pickle.dump(record, spool)
        total += 1
    return total


def _stored(spool: IO[bytes], total: int) -> Iterator[Record]:
    spool.seek(0)
    return (pickle.load(spool) for _ in range(total))


def _check_texts(
    records: Iterator[Record], columns: Columns, total: int, preprocessor: Preprocessor
) -> None:
    """Refuse a text that is too long, and see what the tokenizer loses of a sample."""
    names = [name for name, x in columns.items() if not (x.categorical or x.has_numbers)]
    sample, most = [], preprocessor.refuse_above
    for number, (where, cells) in enumerate(records):
        texts = [cells[name] for name in names if cells[name] is not None]
        if number % max(total // SAMPLE, 1) == 0:
            sample += texts
        # A token is at least a byte, so a shorter text need not be tokenised here.
        if most and (long := [text for text in texts if len(text.encode()) >= most]):
            ids, _ = preprocessor.sources(long)
            preprocessor.check_lengths(ids, "max_source_length", ([where] * len(ids)).__getitem__)
    check_inputs(preprocessor, sample, "the input")


def _is_part_of(output: Path, read: Path, settings: Settings) -> bool:
    """In a folder, only earlier predictions may be replaced: a .jsonl file that is not read."""
    parts = [read]
    if read.is_dir():
        inputs, _ = list_folder(read, settings)
        parts = inputs + [x for x in files_below(read) if x.suffix != ".jsonl"]
    return output.resolve() in [path.resolve() for path in parts]
