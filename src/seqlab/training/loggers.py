"""Lightning's loggers, made to work in sweeps, across processes and without an account."""

import csv
import logging
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

log = logging.getLogger(__name__)


class Csv(CSVLogger):
    @rank_zero_only
    def save(self) -> None:
        """Under ddp_spawn, fit and test are separate processes that each add columns."""
        path = Path(self.experiment.metrics_file_path)
        if path.is_file():
            with path.open(newline="") as file:
                self.experiment.metrics_keys = next(csv.reader(file), [])
        super().save()


class Wandb(WandbLogger):
    """With `offline=None`, goes offline when there is no login, instead of asking for one."""

    def __init__(
        self, offline: bool | None = None, log_model: bool = False, **options: Any
    ) -> None:
        import wandb  # slow, and most runs do without

        if offline is None:
            offline = not wandb.login(prompt=False, verify=False)
            if offline:
                log.info("No wandb login, so logging offline. `wandb sync` uploads the run later.")
        if offline and log_model:
            log.warning("log_model needs wandb online; the checkpoints stay in the run's folder.")
        if offline:
            # Lightning only sets an environment variable, which wandb has read by now.
            options["mode"] = "offline"
        super().__init__(offline=offline, log_model=log_model and not offline, **options)

    @rank_zero_only
    def close(self, failed: bool) -> None:
        """Without this, the next job of a sweep would log into the same run."""
        if self._experiment is not None:
            self._experiment.finish(exit_code=int(failed))
