"""Resume a plain LightningModule exactly, whatever its loaders and its optimizers are.

A loader with `state_dict` gets its state back. Any other is started from the random state of its
epoch's beginning, and the batches that were trained on are read again and skipped.
"""

from dataclasses import asdict
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities import move_data_to_device

from seqlab.training import lightning_internals as internals
from seqlab.training import own_state, randomness
from seqlab.training.progress import KEY, Position, Progress
from seqlab.training.ranks import gather

# The global random state, and those of the loaders, the user's own generators and the metrics.
Snapshot = dict[str, Any]


class PlainProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._at_epoch_start: Snapshot | None = None
        self._at_position: Snapshot | None = None  # Lightning saves after the next batch is read
        self._is_first_epoch = True
        self._logged_step: int | None = None  # at which a resumed run goes on
        self._generators: dict[str, Any] = {}
        self._metrics: dict[str, Any] = {}

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_fit_start(trainer, module)
        internals.before_first_batch_of_epoch(trainer, lambda: self._start_loaders(trainer))

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        roots = {"data": internals.datamodule_of(trainer), "module": module}
        self._generators = own_state.find_generators(internals.loaders_of_fit(trainer) | roots)
        self._metrics = own_state.find_metrics(module)
        if self._resuming:
            self._restore(
                trainer, self._at_epoch_start if self.position.batch else self._at_position
            )
        if not (self._resuming and self.position.batch):
            self._at_epoch_start = self._at_position = self._snapshot(trainer)

    def _start_loaders(self, trainer: Trainer) -> None:
        """Lightning started them before the first epoch's hooks, and starts later epochs' after."""
        is_first, self._is_first_epoch = self._is_first_epoch, False
        has_state = internals.all_loaders_have_state(trainer)
        if self._resuming and self.position.batch:
            if has_state:
                self._restore(trainer, self._at_position)
            done = self.position.batch
            internals.restart_loaders(trainer, done, skip=not (has_state or self.position.was_last))
            self._restore(trainer, self._at_position, loaders=False)
        elif is_first and (self._resuming or not has_state):
            internals.restart_loaders(trainer, 0, skip=False)
        self._resuming = False
        internals.let_the_epoch_end_as_usual(trainer)

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if self._logged_step is not None:
            internals.sync_logged_step(trainer, self._logged_step)
            self._logged_step = None
        if self.between_steps:
            self.position = self.position.settled()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        super().on_train_batch_end(trainer, module, outputs, batch, index)
        if self.between_steps:
            self._at_position = self._snapshot(trainer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """After an epoch's last batch, the module's `on_train_epoch_end` has yet to run."""
        if trainer.state.fn == "fit" and not (trainer.sanity_checking or self.position.was_last):
            self.position = self.position.settled()
            self._at_position = self._snapshot(trainer) if self.between_steps else self._at_position

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.position.was_last:
            self._at_position = None  # the present one, once the module's own hook has run too
        self.position = self.position.settled()

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        super().on_save_checkpoint(trainer, module, checkpoint)
        present = self._at_position or self._snapshot(trainer)
        snapshots = move_data_to_device((self._at_epoch_start, present), "cpu")
        checkpoint[KEY]["snapshots"] = gather(trainer, snapshots)

    def continue_at(self, trainer: Trainer, checkpoint: dict[str, Any], at: Position) -> None:
        by_rank = checkpoint[KEY]["snapshots"]
        self._at_epoch_start, self._at_position = by_rank[trainer.global_rank % len(by_rank)]
        is_manual = not trainer.lightning_module.automatic_optimization
        self._logged_step = at.total if is_manual else int(checkpoint["global_step"])
        internals.set_loop_counters(checkpoint, self._logged_step, **asdict(at))

    def _snapshot(self, trainer: Trainer) -> Snapshot:
        return {
            "random": randomness.capture(trainer.strategy.root_device),
            "loaders": internals.loader_states(trainer),
            "generators": own_state.generator_states(self._generators),
            "metrics": own_state.metric_states(self._metrics),
        }

    def _restore(self, trainer: Trainer, snapshot: Snapshot | None, loaders: bool = True) -> None:
        if snapshot is None:
            return
        randomness.restore(snapshot["random"], trainer.strategy.root_device)
        own_state.load_generator_states(self._generators, snapshot.get("generators", {}))
        own_state.load_metric_states(self._metrics, snapshot.get("metrics", {}))
        if loaders:
            internals.load_loader_states(trainer, snapshot["loaders"])
