"""Every use of Lightning's private or undeclared state. Check this file when you upgrade it."""

from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.strategies import ModelParallelStrategy


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return list(vars(trainer)["callbacks"])


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    vars(trainer)["callbacks"] = callbacks


def trainer_of(task: LightningModule) -> Trainer | None:
    return task._trainer


def show_in_progress_bar(trainer: Trainer, figures: dict[str, float]) -> None:
    """`log(prog_bar=True)` would read each figure from the device at every step."""
    trainer._logger_connector._progress_bar_metrics.update(figures)


def cluster_environment_of(trainer: Trainer) -> Any:
    return trainer._accelerator_connector.cluster_environment


def datamodule_of(trainer: Trainer) -> Any:
    return vars(trainer).get("datamodule")


def is_fast_dev_run(trainer: Trainer) -> bool:
    return bool(vars(trainer)["fast_dev_run"])


def is_overfitting(trainer: Trainer) -> bool:
    return bool(vars(trainer)["overfit_batches"])


def validate_after_this_batch(trainer: Trainer) -> None:
    trainer.check_val_every_n_epoch = trainer.val_check_batch = 1


def swap_ending(trainer: Trainer, max_steps: int, should_stop: bool) -> tuple[int, bool]:
    """Set what ends a fit, and return how it was."""
    earlier = trainer.max_steps, trainer.should_stop
    trainer.fit_loop.epoch_loop.max_steps, trainer.should_stop = max_steps, should_stop
    return earlier


def disable_signal_handlers(trainer: Trainer) -> None:
    trainer._signal_connector.register_signal_handlers = _nothing  # type: ignore[method-assign]


def spawns_its_ranks(trainer: Trainer) -> bool:
    """As ddp_spawn does, whose first process only waits."""
    return bool(getattr(trainer.strategy.launcher, "_start_method", None))


def shard_over_all_ranks(strategy: ModelParallelStrategy) -> None:
    strategy._data_parallel_size = strategy.num_nodes * strategy.num_processes


def started_wandb_run(logger: WandbLogger) -> Any:
    """None if there is none; `logger.experiment` would start one."""
    return logger._experiment


def wandb_arguments(logger: WandbLogger) -> dict[str, Any]:
    """What `logger.experiment` will pass to `wandb.init`. It may be changed until then."""
    return logger._wandb_init


def sync_logged_step(trainer: Trainer) -> None:
    trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step


def set_loop_counters(
    checkpoint: dict[str, Any],
    epoch: int,
    batch: int,
    total: int,
    was_last: bool,
    unvalidated: bool,
) -> None:
    """Tell Lightning that it stopped at the start of `epoch`, with `batch` batches of it done."""

    def counts(done: int, **ahead: int) -> dict[str, int]:
        return dict.fromkeys(("ready", "started", "processed", "completed"), done) | ahead

    loop = checkpoint["loops"]["fit_loop"]
    epochs, begun = counts(epoch, ready=epoch + 1), int(unvalidated)
    loop["epoch_progress"] = {"total": epochs, "current": epochs}
    loop["epoch_loop.batch_progress"] = {
        "total": counts(total),
        "current": counts(batch),
        "is_last_batch": was_last,
    }
    loop["epoch_loop.val_loop.batch_progress"] = {
        "total": counts(0, ready=begun, started=begun),
        "current": counts(0),
        "is_last_batch": False,
    }
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = checkpoint["global_step"] - begun


def _nothing() -> None:
    pass
