"""seqlab-predict: one line of JSON for each record of a file, in order."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import get_type_hints

from tqdm import tqdm

from seqlab.data.preprocess import Text
from seqlab.errors import InputError
from seqlab.outputs.files import write_jsonl
from seqlab.readers.base import Column, Columns, Settings
from seqlab.readers.records import read_records
from seqlab.runs import build
from seqlab.runs.job import Job
from seqlab.runs.sources import ready_pipeline, trained_model
from seqlab.settings.instantiate import check_types

log = logging.getLogger(__name__)

READING = "encoding", "format", "unit", "delimiter", "quoting", "header"


def run(given: build.Config, job: Job) -> None:
    for key in "input", "output":
        if not given[key]:
            raise InputError(f"{key}= is missing: write input=texts.txt output=out.jsonl.")
    source, output = Path(given["input"]).expanduser(), Path(given["output"]).expanduser()
    for key in "ckpt_path", "pretrained", "input":
        if given[key] and _is_part_of(output, Path(given[key]).expanduser()):
            raise InputError(f"output= would overwrite {key}=: name another file.")
    options = {key: given[key] for key in READING}
    check_types(options, get_type_hints(Settings))
    # A checkpoint opens at once, and knows its columns. A download can wait for the input's check.
    checkpoint = None if given["pretrained"] else trained_model(given, job)
    columns = _columns(given, checkpoint.blueprint.config["data"] if checkpoint else {})
    settings = Settings(**options)

    def texts() -> Iterator[Text]:
        for _, fields in read_records(source, columns, settings):
            yield (fields["text"], fields["pair"]) if "pair" in fields else fields["text"]

    total = sum(1 for _ in texts())  # finds a bad line before hours are spent
    pipeline = ready_pipeline(checkpoint or trained_model(given, job), given)
    del checkpoint  # the model has its own copy
    with tqdm(total=total, unit="text", disable=None) as bar:
        answers = pipeline.stream(texts(), bar.update)
        if source.is_dir():
            places = (record.where for record in read_records(source, columns, settings))
            answers = ({"source": x} | answer for x, answer in zip(places, answers, strict=True))
        count = write_jsonl(output, answers)
    log.info("Wrote %d predictions to %s", count, output)


def _columns(given: build.Config, trained_on: build.Config) -> Columns:
    columns = {}
    for field in "text", "pair":
        named, usual = given[f"{field}_field"], trained_on.get(f"{field}_column")
        if named or usual or field == "text":
            names = [named] if named else [x for x in (usual, field) if x]
            columns[field] = Column([str(name) for name in names], f"{field}_field")
    return columns


def _is_part_of(output: Path, read: Path) -> bool:
    """A folder may hold earlier predictions, but nothing else in it can be spared."""
    parts = [x for x in read.rglob("*") if x.suffix != ".jsonl"] if read.is_dir() else [read]
    return output.resolve() in [path.resolve() for path in parts]
