"""Weights & Biases, with or without an account."""

import logging
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities import rank_zero_only

log = logging.getLogger(__name__)


class Wandb(WandbLogger):
    """With `offline=None`, goes offline when there is no login, instead of asking for one."""

    def __init__(self, offline: bool | None = None, log_model: bool = False, **options: Any):
        if offline is None:
            offline = not wandb.login(prompt=False, verify=False)
            if offline:
                log.info("No wandb login, so logging offline. `wandb sync` uploads the run later.")
        if offline and log_model:
            log.warning("log_model needs wandb online; the checkpoints stay in the run's folder.")
        super().__init__(offline=offline, log_model=log_model and not offline, **options)

    @rank_zero_only
    def close(self, failed: bool) -> None:
        """Without this, the next job of a sweep would log into the same run."""
        if self._experiment is not None:
            self._experiment.finish(exit_code=int(failed))
