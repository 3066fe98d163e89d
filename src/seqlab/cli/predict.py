"""seqlab-predict: one line of JSON for each text of a file, in order."""

import logging
from pathlib import Path

import torch
from tqdm import tqdm

from seqlab import build
from seqlab.cli.sources import trained_model
from seqlab.data.readers import read_texts
from seqlab.errors import InputError
from seqlab.files import write_jsonl
from seqlab.instantiate import check_types
from seqlab.nn.precision import Precision, for_inference
from seqlab.pipeline import Pipeline
from seqlab.runs.job import Job

log = logging.getLogger(__name__)

TYPES = {
    "batch_size": int | None,
    "max_tokens": int | None,
    "encoding": str,
    "device": str,
    "precision": Precision,
}


def run(given: build.Config, job: Job) -> None:
    for key in "input", "output":
        if not given[key]:
            raise InputError(f"{key}= is missing: write input=texts.txt output=out.jsonl.")
    source, output = Path(given["input"]).expanduser(), Path(given["output"]).expanduser()
    for key in "ckpt_path", "pretrained", "input":
        if given[key] and _is_part_of(output, Path(given[key]).expanduser()):
            raise InputError(f"output= would overwrite {key}=: name another file.")
    check_types({key: value for key, value in given.items() if value != build.UNSET}, TYPES)
    reading = source, given["encoding"], given["text_field"]
    total = sum(1 for _ in read_texts(*reading))  # finds a bad line before hours are spent

    pipeline = _load(given, job)
    with tqdm(total=total, unit="text", disable=None) as bar:
        count = write_jsonl(output, pipeline.stream(read_texts(*reading), bar.update))
    log.info("Wrote %d predictions to %s", count, output)


def _is_part_of(output: Path, read: Path) -> bool:
    """A model's folder may hold earlier predictions, but nothing else in it can be spared."""
    parts = [x for x in read.iterdir() if x.suffix != ".jsonl"] if read.is_dir() else [read]
    return output.resolve() in [path.resolve() for path in parts]


def _load(given: build.Config, job: Job) -> Pipeline:
    device, checkpoint = _device(given["device"]), trained_model(given, job)
    pipeline = build.build_pipeline(build.restore(checkpoint, given), checkpoint.weights)
    for_inference(pipeline.predictor.model, device, given["precision"])
    return pipeline


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device {name!r} here: use device=cpu.") from error
