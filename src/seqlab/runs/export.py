"""seqlab-export: write a checkpoint as a folder that transformers loads."""

import logging
from pathlib import Path
from typing import Any

from seqlab.errors import InputError
from seqlab.interop.folder import write_pretrained
from seqlab.runs.job import Job
from seqlab.runs.sources import read_trusted

log = logging.getLogger(__name__)


def run(config: dict[str, Any], job: Job) -> None:
    for key in "ckpt_path", "output":
        if not config[key]:
            raise InputError(f"{key}= is missing: write ckpt_path=best.ckpt output=FOLDER.")
    checkpoint = read_trusted(config["ckpt_path"], config, job)
    write_pretrained(checkpoint, Path(config["output"]).expanduser())
    log.info("Wrote the model and its tokenizer to %s", config["output"])
    if prefix := checkpoint.blueprint.config["prefix"]:
        log.info("The folder has no place for a prefix: start each text with %r.", prefix)
