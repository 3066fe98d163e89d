"""Stop in good order on SIGTERM, Ctrl-C or a scheduler's warning: save, then exit non-zero."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch.multiprocessing import ProcessExitedException

from seqlab.errors import Interrupted
from seqlab.settings.project import under_submitit
from seqlab.training import lightning_internals as internals
from seqlab.training.checkpoints import LastCheckpoint, can_resume_here
from seqlab.training.ranks import highest

log = logging.getLogger(__name__)

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_CAN_SHIELD = hasattr(signal, "sigwaitinfo")  # macOS and Windows do not say who sent a signal


class StopOnSignal(Callback):
    """Notes a signal, and acts on it before the next batch at which all ranks can stop."""

    def __init__(self) -> None:
        self.received = 0
        self._earlier: dict[int, Any] = {}

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        # Lightning's handlers exit with 0, and talk to other ranks in the middle of a step.
        internals.disable_signal_handlers(trainer)
        self.received, self._earlier = 0, _install(self._note)

    def _note(self, number: int, frame: Any) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        if not (self.received and _only_a_warning(number)):
            self.received = number

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if can_resume_here(trainer):
            self._act(trainer, save=True)

    def on_validation_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.on_train_batch_start(trainer)
        else:
            self._act(trainer, save=False)

    def on_test_batch_start(self, trainer: Trainer, *args: Any) -> None:
        self._act(trainer, save=False)

    def teardown(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        self.on_exception()
        self._act(trainer, save=False)

    def on_exception(self, *args: Any) -> None:
        _restore(self._earlier)
        self._earlier = {}

    def _act(self, trainer: Trainer, save: bool) -> None:
        if not (number := highest(trainer, self.received)):
            return
        for saver in trainer.checkpoint_callbacks if save else []:
            if isinstance(saver, LastCheckpoint):
                saver.save(trainer)
                if trainer.is_global_zero:
                    log.info(
                        "Saved step %d. Resume with ckpt_path=%s", trainer.global_step, saver.path
                    )
        if not _only_a_warning(number):
            # When another rank fails, Lightning kills the first before it has closed its logs.
            raise Interrupted(number, quietly=not trainer.is_global_zero)
        self.received = 0 if self.received == number else self.received


@contextmanager
def relaying(trainer: Trainer) -> Iterator[None]:
    """Under ddp_spawn this process only waits, so it passes signals on to those that train."""
    launcher: Any = trainer.strategy.launcher
    if not internals.spawns_its_ranks(trainer):
        yield
        return
    received: list[int] = []
    others = set(multiprocessing.active_children())

    def relay(number: int, frame: Any) -> None:
        if not _only_a_warning(number):
            received.append(number)
            if not any(rank.is_alive() for rank in launcher.procs):
                # The ranks are still starting, so there is nothing to save. This process may be
                # writing to the pipe of one that the signal has killed, which would never end.
                for child in set(multiprocessing.active_children()) - others:
                    child.kill()
                raise Interrupted(number)
            launcher.kill(signal.SIGUSR2)  # Ctrl-C has reached them too, and must not count twice

    earlier = _install(relay)
    try:
        yield
    except ProcessExitedException as error:
        if not received and error.exit_code - 128 not in SIGNALS:
            raise
        received.append(error.exit_code - 128)
    finally:
        _restore(earlier)
    if received:
        raise Interrupted(received[0])


@contextmanager
def starting_workers() -> Iterator[None]:
    """Workers inherit blocked signals, which keeps them alive until `shield_worker` has run."""
    if not _CAN_SHIELD:
        yield
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def shield_worker(worker_id: int) -> None:
    """A signal to the whole job must leave the loader's workers alive until the step is saved."""
    parent = multiprocessing.parent_process()
    if parent is None or not _CAN_SHIELD:
        return

    def obey_the_parent_alone() -> None:
        while signal.sigwaitinfo(SIGNALS).si_pid != parent.pid:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    threading.Thread(target=obey_the_parent_alone, daemon=True).start()


def _only_a_warning(number: int) -> bool:
    """SLURM sends SIGTERM ahead of the signal on which submitit requeues a job."""
    return number == signal.SIGTERM and under_submitit()


def _install(handler: Callable[[int, Any], None]) -> dict[int, Any]:
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in SIGNALS}


def _restore(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, signal.SIG_DFL if handler is None else handler)
