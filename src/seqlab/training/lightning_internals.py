"""Every use of Lightning's private or undeclared state. Check this file when you upgrade it."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities import registry
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, WeightAveraging
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities.data import extract_batch_size
from torch import Tensor


def remember_entry_points() -> None:
    """Each new Trainer would read all installed packages' metadata, to find their callbacks."""
    lookup: Any = registry
    if not hasattr(lookup.entry_points, "cache_info"):
        lookup.entry_points = cache(lookup.entry_points)


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return list(vars(trainer)["callbacks"])


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    vars(trainer)["callbacks"] = callbacks


def add_callbacks(trainer: Trainer, callbacks: Sequence[Callback]) -> None:
    """Those that save stay last, as Lightning has them."""
    present = [*callbacks_of(trainer), *callbacks]
    set_callbacks(trainer, sorted(present, key=lambda x: isinstance(x, Checkpoint)))


def put_first(trainer: Trainer, callback: Callback) -> None:
    set_callbacks(trainer, [callback, *callbacks_of(trainer)])


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method of this object by `wrapper(method, ...)`. A later call replaces that."""
    setattr(owner, name, partial(wrapper, getattr(type(owner), name).__get__(owner)))


def _call_first(owner: Any, name: str, call: Callable[[], None]) -> None:
    def wrapper(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call()
        return method(*args, **kwargs)

    _wrap(owner, name, wrapper)


def prepare_scoring_loaders_with(trainer: Trainer, prepare: Callable[[Any], Any]) -> None:
    """In place of Lightning's own preparation, which adds a DistributedSampler."""

    def wrapper(usual: Callable[..., Any], loader: Any, shuffle: bool, mode: Any) -> Any:
        return usual(loader, shuffle, mode) if mode == "train" else prepare(loader)

    _wrap(trainer._data_connector, "_prepare_dataloader", wrapper)


def before_scoring_loop(trainer: Trainer, call: Callable[[], None]) -> None:
    """Lightning starts the loaders of a validation or a test before its first hook."""
    for loop in trainer.fit_loop.epoch_loop.val_loop, trainer.validate_loop, trainer.test_loop:
        _call_first(loop, "reset", call)


def before_scoring_step(trainer: Trainer, call: Callable[[], None]) -> None:
    """After the hooks of all callbacks, also of those that save."""
    for name in "validation_step", "test_step":
        _call_first(trainer.strategy, name, call)


def report_world_of_one(trainer: Trainer, is_on: bool) -> None:
    """While it is on, `trainer.world_size` is 1."""
    attributes = vars(cluster_environment_of(trainer))
    if is_on:
        attributes["world_size"] = lambda: 1
    else:
        del attributes["world_size"]


def on_logged_in_training(trainer: Trainer, name: str, call: Callable[[Tensor, int], None]) -> None:
    """`call(value, batch_size)`, whenever a training step logs the figure `name`."""
    results = trainer.fit_loop.epoch_loop._results

    def wrapper(
        log: Callable[..., None], hook: str, logged: str, value: Any, **options: Any
    ) -> None:
        log(hook, logged, value, **options)
        of_batch = value if isinstance(value, Tensor) else value._forward_cache
        if logged == name and results.batch is not None and isinstance(of_batch, Tensor):
            call(of_batch, options.get("batch_size") or batch_size(results.batch))

    _wrap(results, "log", torch.compiler.disable(wrapper))


def batch_size(batch: Any) -> int:
    with warnings.catch_warnings(action="ignore"), suppress(MisconfigurationException):
        return extract_batch_size(batch)
    return 1


def change_training_logs(trainer: Trainer, change: Callable[[Any], Any]) -> None:
    """All ranks call `change(figures)` whenever training's figures are due for the loggers."""

    def wrapper(log: Callable[..., None], figures: Any, step: int | None = None) -> None:
        log(change(figures) if trainer.training and trainer.loggers else figures, step)

    _wrap(trainer._logger_connector, "log_metrics", wrapper)


def add_to_logs_of_fit(trainer: Trainer, more: Callable[[], dict[str, float]]) -> None:
    """Each row that goes to the loggers while fitting also gets the figures of `more()`."""
    connector: Any = trainer._logger_connector
    log = connector.log_metrics  # which `change_training_logs` may have wrapped

    def log_with_more(figures: Any, step: int | None = None) -> None:
        log(figures | more() if figures and trainer.state.fn == "fit" else figures, step)

    connector.log_metrics = log_with_more


def unsynced_reductions(trainer: Trainer) -> dict[str, str]:
    """For each training figure that only this rank's batches are in: mean, sum, min or max."""
    return {
        result.meta.forked_name(on_step): result.meta.reduce_fx.__name__
        for result in trainer.fit_loop.epoch_loop._results.values()
        if result.is_tensor and not (result.meta.sync.should or result.meta.sync.rank_zero_only)
        for on_step in (True, False)
    }


def running_figures(trainer: Trainer) -> list[dict[str, Any]]:
    """What training has logged with `on_epoch` in this epoch, as the arguments of one call each."""
    found = []
    for result in trainer.fit_loop.epoch_loop._results.values():
        meta, size = result.meta, int(getattr(result, "cumulated_batch_size", 1))
        if meta.on_epoch and not result.has_reset:
            names = "fx", "name", "on_step", "logger", "prog_bar", "metric_attribute"
            call = {name: getattr(meta, name) for name in names} | {"batch_size": size}
            call |= {"reduce_fx": meta.reduce_fx.__name__, "sync_dist": meta.sync.should}
            found.append(call | {"value": float(result.value) / size if result.is_tensor else None})
    return found


def add_running_figures(trainer: Trainer, calls: list[dict[str, Any]]) -> list[str]:
    """Returns the keys of the figures that Lightning did not have yet."""
    results, module, added = trainer.fit_loop.epoch_loop._results, trainer.lightning_module, []
    for call in calls:
        key, is_metric = f"{call['fx']}.{call['name']}", call["value"] is None
        if is_metric:  # which has got its own state back
            value: Any = module.get_submodule(call["metric_attribute"])
        else:
            value = torch.tensor(call["value"], device=module.device)
        if key in results:
            results.update_metrics(key, value, call["batch_size"])
        else:
            options = {x: call[x] for x in call.keys() - {"fx", "name", "value"}}
            sync = trainer.strategy.reduce
            results.log(call["fx"], call["name"], value, sync_dist_fn=sync, **options)
            added.append(key)
    return added


def forget_running_figures(trainer: Trainer, keys: list[str]) -> None:
    """Lightning refuses a figure that is logged again with arguments that differ at all."""
    for key in keys:
        del trainer.fit_loop.epoch_loop._results[key]


def change_logged_hyperparameters(owner: Any, change: Callable[[Any], Any]) -> None:
    """Of a module or a DataModule. Its own `hparams` stay as they are."""
    if isinstance(logged := getattr(owner, "_hparams_initial", None), dict):
        owner._hparams_initial = type(logged)(change(dict(logged)))


def loaders_of_fit(trainer: Trainer) -> dict[str, Any]:
    loops: dict[str, Any] = {
        "train": trainer.fit_loop,
        "validation": trainer.fit_loop.epoch_loop.val_loop,
    }
    return {name: getattr(x._combined_loader, "flattened", []) for name, x in loops.items()}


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
    # An epoch's first `task.log` in a hook resets that hook's figures, also those logged here.
    is_first = task.trainer._logger_connector.should_reset_tensors(str(task._current_fx_name))
    if results is not None and key in results and not is_first:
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


def batch_index(trainer: Trainer) -> int:
    """Of the training batch that comes next, within its epoch."""
    return trainer.fit_loop.epoch_loop.batch_idx + 1
