"""The entry points: compose a command's config with Hydra, run it, and report bad input briefly."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from seqlab.cli.messages import explain
from seqlab.cli.quoting import quote_text
from seqlab.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a checkout has them at its top.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"


def train() -> None:
    run("train")


def evaluate() -> None:
    run("eval")


def predict() -> None:
    run("predict")


def export() -> None:
    run("export")


def run(command: str) -> None:
    """Run `seqlab.cli.<command>` on `configs/<command>.yaml`."""
    brief = os.environ.get("HYDRA_FULL_ERROR") != "1"

    @hydra.main(config_path=str(CONFIGS), config_name=command, version_base="1.3")
    def job(composed: DictConfig) -> Any:
        sweeping = HydraConfig.get().mode == RunMode.MULTIRUN
        # A sweep leaves its errors to Hydra, which runs the other jobs and names the failed one.
        with _exit_on_bad_input(brief and not sweeping):
            config: Any = OmegaConf.to_container(composed, resolve=True)
            if sweeping:
                _refuse_relaunching(str(config.get("trainer", {}).get("strategy")))
            # Imported late, so that --help and a mistyped override do not wait for torch.
            return importlib.import_module(f"seqlab.cli.{command}").run(config)

    sys.argv[1:] = quote_text(sys.argv[1:])
    os.environ["HYDRA_FULL_ERROR"] = "1"  # has Hydra pass errors on instead of printing them
    with _exit_on_bad_input(brief):
        job()


@contextmanager
def _exit_on_bad_input(enabled: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = explain(error)
        if message is None or not enabled:
            raise
        sys.exit(f"Error: {message} (HYDRA_FULL_ERROR=1 shows the traceback.)")


def _refuse_relaunching(strategy: str) -> None:
    if strategy.startswith("ddp") and "spawn" not in strategy:
        raise InputError(
            f"Under {strategy}, every rank would run the whole sweep again: "
            "add trainer.strategy=ddp_spawn."
        )
