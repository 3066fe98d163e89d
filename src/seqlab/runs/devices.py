"""Scoring and predicting take a GPU if there is one. Each command says which device it has."""

import logging
from typing import Any

import torch

from seqlab.runs.job import Job
from seqlab.settings.compare import Config

log = logging.getLogger(__name__)


def with_accelerator(config: Config, job: Job) -> Config:
    """The default of seqlab-eval becomes the device that it stands for, so the run records that."""
    trainer: dict[str, Any] = config["trainer"]
    if trainer["accelerator"] != "auto" or _names_a_device(job):
        return config
    if has_gpu := torch.cuda.is_available():
        log.info("Scoring on the GPU. For the CPU, add trainer=cpu.")
    return config | {"trainer": trainer | {"accelerator": "gpu" if has_gpu else "cpu"}}


def tell_of_an_idle_gpu(config: Config, job: Job) -> None:
    is_default = not _names_a_device(job)
    if is_default and config["trainer"]["accelerator"] == "cpu" and torch.cuda.is_available():
        log.warning("Training on the CPU, though there is a GPU. To use it, add trainer=gpu.")


def _names_a_device(job: Job) -> bool:
    return "trainer" in job.typed or "trainer.accelerator" in job.typed
