"""The entry points: compose a command's config with Hydra, run it, and report bad input briefly."""

import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from seqlab.cli import resume, sweeps
from seqlab.cli.config_folders import (
    CONFIGS,
    config_folders,
    make_importable,
    users_first,
    with_primary,
)
from seqlab.cli.hydra_files import HeldFiles, redact_file
from seqlab.cli.messages import explain
from seqlab.cli.quoting import quote_text
from seqlab.cli.sweep_ranks import check_ranks
from seqlab.cli.unread import warn_of_unread_keys
from seqlab.errors import UPLOAD_THREAD, Interrupted
from seqlab.outputs.progress import hide_library_bars_from_files
from seqlab.outputs.terminal import printable
from seqlab.runs.job import Job
from seqlab.runs.reads.hook import listening
from seqlab.runs.slurm import requeueing
from seqlab.runs.status import STATUS
from seqlab.settings.project import current_project


def train() -> None:
    run("train")


def evaluate() -> None:
    run("eval")


def predict() -> None:
    run("predict")


def export() -> None:
    run("export")


def run(command: str, project: str | None = None) -> None:
    """Run `seqlab.runs.<command>` on `configs/<command>.yaml`.

    `project` is the package of a thin project: by default, the one around the working directory.
    """
    with setting_up() as brief:
        arguments, name = quote_text(sys.argv[1:]), command
        job = new_job(get_args_parser().parse_known_args(arguments)[0].config_dir, project)
        folders = job.config_folders
        if command == "train" and (resumed := resume.prepare(arguments, folders, job.project)):
            arguments, name = resumed.arguments, resume.NAME
            job = replace(job, choices=resumed.choices)
        try:
            launch(JobRunner(command, job, brief), name, arguments)
        except Exception:
            sweeps.account_for_failures(job.launch)  # Optuna raises when all trials have failed
            raise
        sweeps.account_for_failures(job.launch)


@contextmanager
def setting_up() -> Iterator[bool]:
    """Around a whole command. Yields whether bad input is reported without its traceback."""
    brief = os.environ.get("HYDRA_FULL_ERROR") != "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # has Hydra pass errors on instead of printing them
    OmegaConf.register_new_resolver("seqlab.direction", _direction, replace=True)
    sweeps.Sweep.folder = None
    hide_library_bars_from_files()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a text that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    with _exit_on_bad_input(brief):
        yield brief


def new_job(config_dir: str | None, project: str | None) -> Job:
    project = project or current_project()
    OmegaConf.register_new_resolver("seqlab.package", lambda: project or "seqlab", replace=True)
    folders = config_folders(config_dir, project)
    make_importable(folders)
    return Job(sys.argv[:], config_folders=folders, project=project)


def launch(runner: "JobRunner", config_name: str, arguments: list[str]) -> None:
    sys.argv[1:] = arguments
    try:
        with users_first(runner.job.config_folders):
            with_primary(config_name, lambda x: hydra.main(str(CONFIGS), x, "1.3")(runner)())
    except Interrupted as stop:
        _leave_slow_uploads(stop)
        raise


@dataclass
class JobRunner:
    """What Hydra calls for each job. A launcher may pickle it, and call it on another machine."""

    command: str
    job: Job
    brief: bool

    def __call__(self, composed: DictConfig) -> Any:
        sys.argv[:] = self.job.command  # Lightning starts the other ranks with these
        make_importable(self.job.config_folders)
        folder, job = HydraConfig.get().runtime.output_dir, describe(self.job, composed)
        config: Any = {"output_dir": folder}
        held = HeldFiles(composed, job.is_first_rank)
        job = replace(job, name=Path(folder).name, on_claim=held.release)
        if self.command not in ("train", "eval") or not (
            job.sweep or Path(folder, STATUS).exists()
        ):
            held.release(Path(folder))
        if job.is_first_rank:
            raw: Any = OmegaConf.to_container(composed)
            warn_of_unread_keys(self.command, raw, str(OmegaConf.to_container(HydraConfig.get())))

        def work() -> Any:
            nonlocal config
            config = OmegaConf.to_container(composed, resolve=True)
            if job.sweep and "trainer" in config:
                check_ranks(config["trainer"])
            # Imported late, so that --help and a mistyped override do not wait for torch.
            module = import_without_gc(_module_of(self.command))
            with listening():
                if self.command == "train":
                    config = module.settle(config, job)
                return module.run(config, job)

        for path in [*Path(folder).glob(".hydra/*.yaml"), *Path(folder).glob("../multirun.yaml")]:
            redact_file(path)
        under_slurm = requeueing(job.is_first_rank, _has_fixed_folder(job))
        try:
            with under_slurm if self.command == "train" else nullcontext():  # only it can resume
                if job.sweep and "trainer" in composed:
                    return sweeps.run_job(work, lambda: config, job)
                with _exit_on_bad_input(self.brief and not job.sweep):  # before Hydra adds its line
                    return work()
        except Interrupted as stop:
            if "SUBMITIT_EXECUTOR" in os.environ and stop.signal == signal.SIGUSR2:
                signal.raise_signal(signal.SIGUSR2)  # submitit's own handler requeues the job
            raise


def import_without_gc(name: str) -> ModuleType:
    """Import a command's module, and exempt all that exists by then from garbage collection.

    torch and Lightning make a million objects that are never freed. Scanning them for cycles would
    take about 1 s during the import, 1 s at the exit, and 0.3 s after each job of a sweep.
    """
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def describe(job: Job, composed: DictConfig) -> Job:
    """With what Hydra knows once it has composed the job's config."""
    hydra_config = HydraConfig.get()
    raw: Any = OmegaConf.to_container(composed)
    overrides: Any = OmegaConf.to_container(hydra_config.overrides.task)
    sweeping = hydra_config.mode == RunMode.MULTIRUN
    folder = Path(hydra_config.runtime.cwd, str(hydra_config.sweep.dir)) if sweeping else None
    return replace(
        job,
        overrides=overrides,
        choices=job.choices + resume.choices_in(overrides, job.config_folders),
        links=resume.links_in(raw),
        follow_seed=resume.made_from_seed(raw),
        sweep=folder and folder.resolve(),
    )


def _leave_slow_uploads(stop: Interrupted) -> None:
    """On its way out, Python would wait for wandb again, and for longer than a scheduler does."""
    if any(thread.name == UPLOAD_THREAD for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(int(stop.code or 0))


def _has_fixed_folder(job: Job) -> bool:
    """Whether the same command, run later, would write to the same folder."""
    hydra_config = HydraConfig.get()
    return "${now:" not in str(hydra_config.sweep if job.sweep else hydra_config.run)


def _module_of(command: str) -> str:
    """A project's own command may be a module beside this one."""
    built_in = {"train": "train", "eval": "evaluate", "predict": "predict", "export": "export"}
    return f"seqlab.runs.{built_in[command]}" if command in built_in else f"seqlab.cli.{command}"


def _direction(monitor: str, mode: Any, _root_: DictConfig) -> str:
    """For Optuna, which has to know before any job has run."""
    from seqlab.runs.direction import direction_in_advance

    task: Any = OmegaConf.to_container(_root_.task, resolve=True) if "task" in _root_ else None
    return f"{mode or direction_in_advance(monitor, task)}imize"


@contextmanager
def _exit_on_bad_input(enabled: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        message = explain(error)
        if message is None or not enabled:
            raise
        sys.exit(f"Error: {printable(message)} (HYDRA_FULL_ERROR=1 shows the traceback.)")
