import os
import random
import signal
from multiprocessing import resource_tracker

import numpy as np
import pytest

from seqlab.data.batching import LengthBatches
from seqlab.data.loaders import Loader
from seqlab.training.signals import shield_worker


def signalled_while_starting(worker_id):
    os.kill(os.getpid(), signal.SIGTERM)
    shield_worker(worker_id)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "sigwaitinfo"), reason="needs to know a signal's sender")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_worker_outlives_a_signal_that_comes_while_it_starts(start_method):
    resource_tracker.ensure_running()  # as under ddp_spawn, whose workers are spawned too
    loader = Loader("abcd", LengthBatches(np.ones((4, 1)), batch_size=2), "".join, workers=1)
    loader.worker_init_fn, loader.multiprocessing_context = signalled_while_starting, start_method
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])

    batches = iter(loader)
    assert next(batches) == "ab"
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == blocked
    assert list(batches) == ["cd"]


def drawing(rows):
    return rows, random.random(), os.getpid()


@pytest.mark.slow
def test_persistent_workers_draw_the_same_numbers_after_a_resume():
    def epochs(numbers, start=(0, 0)):
        batches = LengthBatches(np.ones((8, 1)), batch_size=2, seed=1, start=start)
        loader = Loader("abcdefgh", batches, drawing, workers=2, persistent_workers=True)
        for epoch in numbers:
            loader.batch_sampler.sampler.set_epoch(epoch)
            yield from loader

    whole, resumed = list(epochs([0, 1])), list(epochs([1], start=(1, 1)))
    assert [x[:2] for x in whole[5:]] == [x[:2] for x in resumed]
    assert (len({x[1] for x in whole}), len({x[2] for x in whole})) == (8, 2)
