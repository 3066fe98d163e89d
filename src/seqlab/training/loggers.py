"""Loggers that work in sweeps, across processes, after a resume and without an account."""

import csv
import logging
import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from seqlab.errors import InputError
from seqlab.outputs.files import read_jsonl, replacing, write_text
from seqlab.training import lightning_internals as internals
from seqlab.training.predictions import SHOWN

log = logging.getLogger(__name__)

SAMPLES = 50  # rows in wandb's table of predictions


class Csv(Logger):
    """Each row goes straight to the file, so that a killed job loses none."""

    def __init__(self, save_dir: str, name: str = "csv") -> None:
        self._save_dir, self._name = save_dir, name
        self.path = Path(save_dir, name, "version_0", "metrics.csv")  # as Lightning has it

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> int:
        return 0

    @property
    def save_dir(self) -> str:
        return self._save_dir

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's folder has them in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {"step": step, **metrics}
        columns = self._columns(list(row))
        with self.path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, columns, lineterminator="\n").writerow(row)

    def _columns(self, needed: list[str]) -> list[str]:
        """The file's columns, once those that it lacked have been added."""
        if not self.path.exists():
            write_text(self.path, "")
        with self.path.open(encoding="utf-8", newline="") as file:
            reader = csv.DictReader(file)
            columns = list(dict.fromkeys([*(reader.fieldnames or []), *needed]))
            if columns == reader.fieldnames:
                return columns
            rows = list(reader)
        with replacing(self.path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        return columns

    @rank_zero_only
    def history(self) -> str:
        return self.path.read_text(encoding="utf-8") if self.path.exists() else ""

    @rank_zero_only
    def rewind(self, history: str) -> None:
        """Steps after the checkpoint are about to be taken, and logged, again."""
        write_text(self.path, history)


class Wandb(WandbLogger):
    """With `offline=None`, goes offline when there is no login, instead of asking for one.

    `run_id`, `sweep` and `hide_command` come from the job, not from the config.
    """

    def __init__(
        self,
        offline: bool | None = None,
        log_model: bool = False,
        tags: Sequence[str | int] = (),
        group: str | None = None,
        run_id: str | None = None,
        sweep: str | None = None,
        hide_command: bool = False,
        **options: Any,
    ) -> None:
        offline = _is_offline(offline)
        if offline and log_model:
            log.warning("log_model needs wandb online; the checkpoints stay in the run's folder.")
        if offline:
            # Lightning only sets an environment variable, which wandb has read by now.
            options |= {"mode": "offline", "resume": None}
        if hide_command:
            options["settings"] = {**options.get("settings", {}), "x_disable_meta": True}
        for tag in tags:  # offline, wandb takes any tag, and then refuses to sync the run
            if not 1 <= len(str(tag)) <= 64:
                raise InputError(f"wandb takes tags of 1 to 64 characters: change {tag!r}.")
        # `wandb agent` sets the variable.
        run_id = options.get("id") or os.environ.get("WANDB_RUN_ID") or run_id
        options |= {"id": run_id, "group": group or sweep}
        super().__init__(offline=offline, tags=[str(tag) for tag in tags], **options)
        self.upload_checkpoints = log_model and not offline

    @rank_zero_only
    def log_results(
        self, metrics: Mapping[str, Any], predictions: Path | None, folder: Path
    ) -> None:
        import wandb

        media: dict[str, Any] = {x.stem: wandb.Image(str(x)) for x in sorted(folder.glob("*.png"))}
        if predictions is not None:
            records = list(islice(read_jsonl(predictions), SAMPLES))
            columns: list[Any] = [name for name in SHOWN if name in records[0]]
            rows = [[x.get(name) for name in columns] for x in records]
            media["samples"] = wandb.Table(columns, rows)
        self.experiment.log(media)
        self.experiment.summary.update(metrics)  # the best checkpoint's, not the last epoch's
        for path in sorted(folder.glob("checkpoints/*.ckpt")) if self.upload_checkpoints else []:
            name = f"{path.stem}-{self.experiment.id}"
            self.experiment.log_artifact(str(path), name=name, type="model")

    @rank_zero_only
    def close(self, failed: bool) -> None:
        """Without this, the next job of a sweep would log into the same run."""
        if (run := internals.started_wandb_run(self)) is not None:
            run.finish(exit_code=int(failed))


def _is_offline(wanted: bool | None) -> bool:
    import wandb  # slow, and most runs do without

    if wanted or wandb.login(prompt=False, verify=False):
        return bool(wanted)
    if wanted is not None:
        raise InputError("offline=false needs a login: run `wandb login`, or set WANDB_API_KEY.")
    log.info("No wandb login, so logging offline. `wandb sync` uploads the run later.")
    return True
