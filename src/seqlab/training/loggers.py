"""Loggers that work in sweeps, across processes, after a resume and without an account."""

import csv
import io
import json
import logging
import os
import secrets
import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from seqlab.errors import UPLOAD_THREAD, InputError, brief
from seqlab.outputs.files import read_jsonl, replacing, write_text
from seqlab.outputs.predictions import SHOWN, is_picture_of_a_run
from seqlab.training import lightning_internals as internals

log = logging.getLogger(__name__)

SAMPLES = 50  # rows in wandb's table of predictions
START_SECONDS = 30  # for a server that can be reached to accept a run
UPLOAD_SECONDS = 10  # that a preempted job waits for wandb

CONNECT_SECONDS = 5  # wandb itself would try for 90, and then end the job
SYNC_LATER = "`wandb sync` uploads the run later."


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
    """With `offline=None`, goes offline when there is no login or no network.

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
        self.wanted_offline = offline
        is_disabled = (options.get("mode") or os.environ.get("WANDB_MODE")) == "disabled"
        offline = is_disabled or options.get("mode") == "offline" or offline
        offline = is_offline(offline)
        if offline and log_model and not is_disabled:
            log.warning("log_model needs wandb online; the checkpoints stay in the run's folder.")
        if offline:
            # Lightning's `offline` would set WANDB_MODE, for all later jobs of a sweep too.
            options["mode"] = "disabled" if is_disabled else "offline"
        elif "WANDB_INIT_TIMEOUT" not in os.environ:
            options.setdefault("settings", {"init_timeout": START_SECONDS})
        if hide_command:
            options["settings"] = {**options.get("settings", {}), "x_disable_meta": True}
        for tag in tags:  # offline, wandb takes any tag, and then refuses to sync the run
            if not 1 <= len(str(tag)) <= 64:
                raise InputError(f"wandb takes tags of 1 to 64 characters: change {tag!r}.")
        # `wandb agent` sets the variable.
        named = options.get("version") or options.get("id")
        self.given_id = named or os.environ.get("WANDB_RUN_ID")
        options |= {"id": self.given_id or run_id, "group": group or sweep}
        super().__init__(tags=[str(tag) for tag in tags], **options)
        self.upload_checkpoints = log_model and not offline
        # wandb writes in blocks, so a kill loses its latest rows. This copy fills that gap.
        self.copy = Csv(self.save_dir or ".", "wandb")
        self.helper_has_ended = False

    def start(self, run_id: str | None = None) -> str:
        """Start the run, and return its id: the user's or an agent's, or else `run_id`."""
        import wandb

        arguments = internals.wandb_arguments(self)
        arguments["id"] = self.given_id or run_id or arguments["id"]
        is_online, first = arguments.get("mode") not in ("offline", "disabled"), arguments["id"]
        # The id of a deleted run cannot be used again. wandb only reports that it has timed out.
        for tried in [first] if self.given_id else [first, secrets.token_hex(6)]:
            arguments["id"] = tried
            try:
                started = str(self.experiment.id)
            except wandb.Error as error:
                if not is_online:
                    raise
                cause = brief(error)
                continue
            if tried != first:
                log.warning(
                    "wandb refused the id %s, as for a deleted run: this is %s.", first, tried
                )
            return started
        arguments["id"] = first
        tell_of_no_network(cause, self.wanted_offline)
        arguments["mode"] = "offline"
        self.upload_checkpoints = False
        return str(self.experiment.id)

    @contextmanager
    def _ignoring_an_ended_helper(self) -> Iterator[None]:
        """SLURM's SIGTERM also ends wandb's helper process, and the job still has to save."""
        try:
            yield
        except ConnectionError:
            if not self.helper_has_ended:
                log.warning("wandb's helper process has ended. A resume logs what wandb missed.")
            self.helper_has_ended = True

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        with self._ignoring_an_ended_helper():
            super().log_metrics(metrics, step)
        if numbers := {name: x for name, x in metrics.items() if isinstance(x, int | float)}:
            self.copy.log_metrics(numbers, step)

    @rank_zero_only
    def catch_up(self, history: str, earlier_folder: Path) -> None:
        """Log those rows of a checkpoint's CSV history that wandb is not known to have."""
        rows = list(csv.DictReader(io.StringIO(history)))
        note = self._note_in(earlier_folder)
        known = min(int(note.read_text()), len(rows)) if note.exists() else 0
        self.copy.rewind(history)
        write_text(self._note_in(self.copy.save_dir), str(known))
        for row in rows[known:]:
            figures = {name: float(x) for name, x in row.items() if x and name != "step"}
            super().log_metrics(figures, int(row["step"]) if row["step"] else None)

    def _note_in(self, folder: Path | str) -> Path:
        """It says how many rows of the history this run had when it was last closed in order."""
        return Path(folder, "wandb", f"{self.experiment.id}.rows")

    @rank_zero_only
    def log_results(
        self, metrics: Mapping[str, Any], predictions: Path | None, folder: Path
    ) -> None:
        import wandb

        pictures = filter(is_picture_of_a_run, sorted(folder.glob("*.png")))
        media: dict[str, Any] = {x.stem: wandb.Image(str(x)) for x in pictures}
        if predictions is not None:
            records = list(islice(read_jsonl(predictions), SAMPLES))
            columns: list[Any] = [name for name in SHOWN if name in records[0]]
            cells = [_of_one_type([x.get(name) for x in records]) for name in columns]
            media["samples"] = wandb.Table(columns, [*map(list, zip(*cells, strict=True))])
        own = (folder / "checkpoints" / name for name in ("best.ckpt", "last.ckpt"))
        uploads = [path for path in own if self.upload_checkpoints and path.exists()]
        with self._ignoring_an_ended_helper():
            self.experiment.log(media)
            self.experiment.summary.update(metrics)  # the best checkpoint's, not the last epoch's
            for path in uploads:
                name = f"{path.stem}-{self.experiment.id}"
                self.experiment.log_artifact(str(path), name=name, type="model")

    @rank_zero_only
    def close(self, failed: bool, preempted: bool = False) -> None:
        """Without this, the next job of a sweep would log into the same run."""
        import wandb

        if (run := internals.started_wandb_run(self)) is None:
            return
        note, rows = self._note_in(self.copy.save_dir), (self.copy.history() or "").count("\n") - 1

        def finish() -> None:
            with self._ignoring_an_ended_helper():
                if preempted:
                    run.mark_preempting()
                run.finish(exit_code=int(failed))
                if rows > 0:
                    write_text(note, str(rows))
            if self.helper_has_ended:
                with suppress(ConnectionError):  # or wandb would try it again as Python exits
                    wandb.teardown()

        upload = threading.Thread(target=finish, name=UPLOAD_THREAD, daemon=True)
        upload.start()
        upload.join(UPLOAD_SECONDS if preempted else None)
        if upload.is_alive():
            log.warning("wandb's upload took too long, and was stopped. A resume uploads the rest.")


def _of_one_type(cells: list[Any]) -> list[Any]:
    """As a column of a wandb.Table has to be: all numbers, or else all texts."""
    if all(type(x) in (int, float) for x in cells):
        return cells
    return [x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in cells]


def is_offline(wanted: bool | None) -> bool:
    """`wanted` is the setting `offline`. If it is None, online needs a login and a network."""
    import wandb  # slow, and most runs do without

    if wanted or os.environ.get("WANDB_MODE") in ("offline", "dryrun"):
        return True
    if not wandb.login(prompt=False, verify=False):
        if wanted is not None:
            raise InputError(
                "offline=false needs a login: run `wandb login`, or set WANDB_API_KEY."
            )
        log.info("No wandb login, so logging offline. %s", SYNC_LATER)
        return True
    settings = wandb.setup().settings
    if settings.mode in ("offline", "dryrun"):  # after the command `wandb offline`
        return True
    if obstacle := _obstacle(settings.base_url):
        tell_of_no_network(obstacle, wanted)
    return bool(obstacle)


def tell_of_no_network(cause: str, wanted: bool | None) -> None:
    if wanted is not None:
        raise InputError(
            f"offline=false, but wandb's server cannot be used ({cause}): set "
            "logger.wandb.offline=null to log offline in that case."
        )
    log.warning("wandb's server cannot be used (%s), so logging offline. %s", cause, SYNC_LATER)


def _obstacle(address: str) -> str | None:
    """Any answer shows that there is a way to the server, even a refusal."""
    try:
        urlopen(address, timeout=CONNECT_SECONDS).close()
    except OSError as error:
        cause = getattr(error, "reason", error)
        if not isinstance(error, HTTPError) and not isinstance(cause, ssl.SSLError):
            return brief(error)
    return None
