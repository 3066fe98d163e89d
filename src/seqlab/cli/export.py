"""seqlab-export: write a checkpoint as a folder that transformers loads."""

import logging
from pathlib import Path
from typing import Any

from seqlab.checkpoint import read_checkpoint
from seqlab.errors import InputError
from seqlab.interop.folder import write_pretrained

log = logging.getLogger(__name__)


def run(config: dict[str, Any]) -> None:
    for key in "ckpt_path", "output":
        if not config[key]:
            raise InputError(f"{key}= is missing: write ckpt_path=best.ckpt output=FOLDER.")
    checkpoint = read_checkpoint(config["ckpt_path"])
    write_pretrained(checkpoint, Path(config["output"]).expanduser())
    log.info("Wrote the model and its tokenizer to %s", config["output"])
    if prefix := checkpoint.blueprint.config["prefix"]:
        log.info("The folder has no place for a prefix: start each text with %r.", prefix)
