"""Every use of Lightning's private or undeclared state. Check this file when you upgrade it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, WeightAveraging
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import Tensor


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return list(vars(trainer)["callbacks"])


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    vars(trainer)["callbacks"] = callbacks


def add_callbacks(trainer: Trainer, callbacks: Sequence[Callback]) -> None:
    """Those that save stay last, as Lightning has them."""
    present = [*callbacks_of(trainer), *callbacks]
    set_callbacks(trainer, sorted(present, key=lambda x: isinstance(x, Checkpoint)))


def stop_distributing_rows(trainer: Trainer) -> None:
    trainer._accelerator_connector.use_distributed_sampler = False


def loader_states(trainer: Trainer) -> list[Any]:
    """Of those training loaders that have a `state_dict`."""
    loaders = trainer.fit_loop._combined_loader
    return [] if loaders is None else deepcopy(loaders._state_dicts())


def load_loader_states(trainer: Trainer, states: list[Any]) -> None:
    if (loaders := trainer.fit_loop._combined_loader) is not None:
        loaders._load_state_dicts(deepcopy(states))


def all_loaders_have_state(trainer: Trainer) -> bool:
    loaders = trainer.fit_loop._combined_loader
    return loaders is not None and len(loaders._state_dicts()) == len(loaders.flattened)


def restart_loaders(trainer: Trainer, done: int, skip: bool) -> None:
    """`done` batches of the epoch were trained on. With `skip`, they are read and dropped."""
    fetcher: Any = trainer.fit_loop._data_fetcher
    iter(fetcher)
    for _ in range(done if skip else 0):
        next(fetcher)
    fetcher.fetched += 0 if skip else done


def before_first_batch_of_epoch(trainer: Trainer, call: Callable[[], None]) -> None:
    """No hook lies between the module's `on_train_epoch_start` and the reading of a batch."""
    loop: Any = trainer.fit_loop.epoch_loop

    def on_run_start(fetcher: Any) -> None:
        type(loop).on_run_start(loop, fetcher)
        call()

    loop.on_run_start = on_run_start


def trainer_of(task: LightningModule) -> Trainer | None:
    return task._trainer


def show_in_progress_bar(trainer: Trainer, figures: dict[str, float]) -> None:
    """`log(prog_bar=True)` would read each figure from the device at every step."""
    trainer._logger_connector._progress_bar_metrics.update(figures)


def log_cheaply(task: LightningModule, name: str, value: Tensor) -> None:
    """`task.log(name, value)` for a step's figure. Lightning's checks run for the first value only.

    For the engine's few figures they would take as long as the whole step of a small model.
    """
    results, key = task.trainer._results, f"{task._current_fx_name}.{name}"
    if results is not None and key in results:
        results.update_metrics(key, value, batch_size=1)
    else:
        task.log(name, value)


def cluster_environment_of(trainer: Trainer) -> Any:
    return trainer._accelerator_connector.cluster_environment


def datamodule_of(trainer: Trainer) -> Any:
    return vars(trainer).get("datamodule")


def averaged_modules(trainer: Trainer) -> list[Any]:
    """The copy of the task that each `WeightAveraging` callback keeps."""
    averages = (x._average_model for x in callbacks_of(trainer) if isinstance(x, WeightAveraging))
    return [average.module for average in averages if average is not None]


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


def sync_logged_step(trainer: Trainer, step: int) -> None:
    trainer.fit_loop.epoch_loop._batches_that_stepped = step


def let_the_epoch_end_as_usual(trainer: Trainer) -> None:
    """Lightning does not step a plateau scheduler at the end of an epoch that it has resumed."""
    trainer.fit_loop._restarting = False


def set_loop_counters(
    checkpoint: dict[str, Any],
    steps: int,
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
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = steps - begun


def _nothing() -> None:
    pass
