"""The entry points: compose a command's config with Hydra, choose its builder, and run it."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from seqlab.cli import sweeps
from seqlab.cli.composing import resume
from seqlab.cli.composing.config_folders import (
    CONFIGS,
    choices_in,
    config_folders,
    links_in,
    made_from_seed,
    make_importable,
    users_first,
    with_primary,
)
from seqlab.cli.composing.hydra_files import HeldFiles, redact_file
from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.messages import explain, warn_of_unread_keys
from seqlab.errors import UPLOAD_THREAD, Interrupted
from seqlab.outputs.terminal import hide_library_bars_from_files, printable
from seqlab.runs.job import Job
from seqlab.runs.slurm import requeueing
from seqlab.runs.status import STATUS
from seqlab.runs.watching import listening
from seqlab.settings.compare import Config, in_folder, merge, override_key
from seqlab.settings.project import current_project, under_submitit
from seqlab.settings.rules import TRAIN_TYPES
from seqlab.training.monitoring import known_direction

if TYPE_CHECKING:  # these import torch, which --help does without
    from seqlab.runs.builder import Builder
    from seqlab.weights.checkpoint import Checkpoint


AT_THE_END = ExitStack()  # what is left to do when the command ends, however it ends


def train() -> None:
    run("train")


def evaluate() -> None:
    run("eval")


def predict() -> None:
    run("predict")


def export() -> None:
    run("export")


def run(command: str, project: str | None = None) -> None:
    """Run a command, such as train, on `configs/<command>.yaml`.

    `project` is the package of a thin project: by default, the one around the working directory.
    """
    with setting_up() as brief:
        arguments, name = quote_text(sys.argv[1:]), command
        job = new_job(get_args_parser().parse_known_args(arguments)[0].config_dir, project)
        runner = JobRunner(command, job, brief)
        may_resume = command == "train" and "ckpt_path" in map(override_key, arguments)
        if may_resume and (resumed := resume.prepare(arguments, job.config_folders, job.project)):
            arguments, name = resumed.arguments, resume.NAME
            job = replace(job, choices=resumed.choices)
            runner = JobRunner(command, job, brief, resumed.checkpoint)
        try:
            launch(runner, name, arguments)
        except Exception:
            sweeps.account_for_failures(job.launch)  # Optuna raises when all trials have failed
            raise
        sweeps.account_for_failures(job.launch)


def choose_builder(config: Config) -> type[Builder]:
    """The one place where a run of a task and a run of a plain LightningModule part."""
    if config.get("task"):
        from seqlab.task_runs.builder import TaskBuilder

        return TaskBuilder
    from seqlab.runs.builder import Builder

    return Builder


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
    with _exit_on_bad_input(brief), AT_THE_END:
        yield brief


def new_job(config_dir: str | None, project: str | None) -> Job:
    project = project or current_project()
    OmegaConf.register_new_resolver("seqlab.package", lambda: project or "seqlab", replace=True)
    folders = config_folders(config_dir, project)
    make_importable(folders)
    return Job(sys.argv[:], config_folders=folders, project=project)


def launch(runner: JobRunner, config_name: str, arguments: list[str]) -> None:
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
    resumed: Checkpoint | None = None  # which was read and checked in order to compose the config
    job_list: Sequence[list[str]] = ()  # in a study, each job's overrides

    def __getstate__(self) -> dict[str, Any]:
        """A job in another process reads the checkpoint itself, and needs no other job."""
        return vars(self) | {"resumed": None, "job_list": ()}

    def __call__(self, composed: DictConfig) -> Any:
        sys.argv[:] = self.job.command  # Lightning starts the other ranks with these
        make_importable(self.job.config_folders)
        folder = Path(HydraConfig.get().runtime.output_dir)
        job = self._job_in(folder, composed)
        # As far as the config gets: a sweep records a failed job under its settings.
        config: Config = {"output_dir": str(folder)}

        def work() -> Any:
            nonlocal config
            config = _in_named_folder(_resolved(composed), folder, job)
            if job.sweep and "trainer" in config:
                sweeps.check_ranks(config["trainer"])
            if self.command == "eval":
                return _evaluate(config, job)
            # Imported late, so that --help and a mistyped override do not wait for torch.
            with importing_without_gc():
                module = importlib.import_module(_module_of(self.command))
            if self.command != "train":
                with listening():
                    return module.run(config, job)
            with importing_without_gc():
                builder = choose_builder(config)(job, None if job.sweep else self.resumed)
            with listening():
                config = module.settle(config, builder)
                return module.run(config, builder)

        under_slurm = requeueing(job.is_first_rank, _has_fixed_folder(job))
        try:
            with under_slurm if self.command == "train" else nullcontext():  # only it can resume
                if job.sweep and "trainer" in composed:
                    return sweeps.run_job(work, lambda: config, job)
                with _exit_on_bad_input(self.brief and not job.sweep):  # before Hydra adds its line
                    return work()
        except Interrupted as stop:
            if under_submitit() and stop.signal == signal.SIGUSR2:
                signal.raise_signal(signal.SIGUSR2)  # submitit's own handler requeues the job
            raise

    def _job_in(self, folder: Path, composed: DictConfig) -> Job:
        """The job that Hydra has given `folder`. Its log waits while another run may be there."""
        job = describe(self.job, composed)
        held = HeldFiles(composed, job.is_first_rank)
        may_hold_a_run = job.sweep or (folder / STATUS).exists()
        if not (self.command in ("train", "eval") and may_hold_a_run):
            held.release(folder)
        if job.is_first_rank:
            raw: Any = OmegaConf.to_container(composed)
            warn_of_unread_keys(self.command, raw, str(OmegaConf.to_container(HydraConfig.get())))
        for path in [*folder.glob(".hydra/*.yaml"), *folder.glob("../multirun.yaml")]:
            redact_file(path)
        return replace(job, name=folder.name, on_claim=held.release)


def _evaluate(given: Config, job: Job) -> None:
    """It is the checkpoint that says which builder it needs."""
    with importing_without_gc():
        from seqlab.runs import evaluate as command
    with listening():
        checkpoint = command.checkpoint_to_score(given, job)
    config = merge(checkpoint.blueprint.config, given) if checkpoint else given
    with importing_without_gc():
        builder = choose_builder(config)(job, checkpoint)
    del checkpoint  # so that the builder can free its weights
    with listening():
        command.run(given, builder)


def _in_named_folder(config: Config, folder: Path, job: Job) -> Config:
    """A run's own config.yaml, given with --config-path, has that run's folder written out."""
    named = map(override_key, HydraConfig.get().overrides.hydra)
    is_named = job.sweep or "hydra.run.dir" in named
    is_elsewhere = config.get("output_dir", str(folder)) != str(folder)
    is_stored = HydraConfig.get().job.config_name in ("config", "config.yaml")
    if is_named and is_elsewhere and is_stored and "output_dir" not in job.typed:
        return config | in_folder(config, folder)
    return config


def _resolved(composed: DictConfig) -> Any:
    return OmegaConf.to_container(composed, resolve=True)


@contextmanager
def importing_without_gc() -> Iterator[None]:
    """If the block imports anything, all that exists by its end is exempt from garbage collection.

    torch and Lightning make a million objects that are never freed. Scanning them for cycles would
    take about 1 s during the import, 1 s at the exit, and 0.3 s after each job of a sweep.
    """
    loaded = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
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
        choices=job.choices + choices_in(overrides, job.config_folders),
        links=links_in(raw),
        follow_seed=made_from_seed(raw),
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
    built_in = {
        "train": "seqlab.runs.train",
        "predict": "seqlab.task_runs.predict",
        "export": "seqlab.task_runs.export",
    }
    return built_in.get(command, f"seqlab.cli.{command}")


def _direction(monitor: str, mode: Any, _root_: DictConfig) -> str:
    """For Optuna, which has to know before any job has run."""
    from seqlab.settings.instantiate import check_types  # slow, and --help does without

    if not mode:
        # Other sections may refer to a job's folder, which is not known yet.
        config = {"task": _root_.get("task") and _resolved(_root_.task)}
        with importing_without_gc():
            builder = choose_builder(config)
        mode = known_direction(monitor, builder.direction(config, monitor))
    check_types({"monitor_mode": mode}, TRAIN_TYPES)
    return {"min": "minimize", "max": "maximize"}[mode]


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
