"""seqlab-predict: one line of JSON for each text of a file, in order."""

import logging
from pathlib import Path

import torch
from tqdm import tqdm

from seqlab import build
from seqlab.checkpoint import read_checkpoint
from seqlab.data.readers import read_texts
from seqlab.errors import InputError
from seqlab.files import write_jsonl
from seqlab.instantiate import check_types
from seqlab.pipeline import Pipeline

log = logging.getLogger(__name__)

TYPES = {"batch_size": int | None, "max_tokens": int | None, "encoding": str, "device": str}


def run(given: build.Config) -> None:
    for key in "ckpt_path", "input", "output":
        if not given[key]:
            raise InputError(
                f"{key}= is missing: write ckpt_path=best.ckpt input=texts.txt output=out.jsonl."
            )
    source, output = Path(given["input"]).expanduser(), Path(given["output"]).expanduser()
    for key in "ckpt_path", "input":
        if output.resolve() == Path(given[key]).expanduser().resolve():
            raise InputError(f"output= would overwrite {key}=: name another file.")

    checkpoint = read_checkpoint(given["ckpt_path"])
    blueprint = build.restore(checkpoint, given)
    config = blueprint.config
    check_types(config, TYPES)
    reading = source, config["encoding"], config["text_field"]
    total = sum(1 for _ in read_texts(*reading))  # finds a bad line before hours are spent

    predictor = build.build_predictor(blueprint, checkpoint.weights)
    predictor.model.to(_device(config["device"]))
    limits = {key: config.get(key, config["data"][key]) for key in ("batch_size", "max_tokens")}
    pipeline = Pipeline(build.build_preprocessor(blueprint), predictor, **limits)
    with tqdm(total=total, unit="text", disable=None) as bar:
        count = write_jsonl(output, pipeline.stream(read_texts(*reading), bar.update))
    log.info("Wrote %d predictions to %s", count, output)


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device {name!r} here: use device=cpu.") from error
