"""The least time in which a processor could do an exact search, given its measured peaks.

Only matrix products count, and the reading of weights and of the sources' keys and values. All
else is taken to be free: norms, softmax, attention over the beams' past, and the search itself.
"""

from collections.abc import Callable
from typing import Any

from benchmarks.machine import Peaks

Work = list[tuple[float, float]]  # for each part of a search, its operations and its bytes


def least_seconds(work: Work, peaks: Peaks) -> float:
    return sum(peaks.seconds(*part) for part in work)


def record_work(model: Any, work: Work) -> None:
    """Have `model` add to `work` whatever it computes. Call this before its weights are packed."""

    def matrices(module: Any) -> int:
        return sum(x.numel() for x in module.parameters() if x.ndim == 2)

    projections = sum(matrices(block.cross.kv) for block in model.decoder)
    encoder = matrices(model.encoder) + projections
    decoder = matrices(model.decoder) - projections + matrices(model.head)
    width = model.decoder[0].cross.q.out_features  # of all heads together
    encode: Callable[..., Any] = model.encode
    step: Callable[..., Any] = model.step

    def recorded_encode(source: Any, mask: Any) -> Any:
        for n in mask.sum(dim=1).tolist():
            work.append((2 * n * encoder + 4 * n * n * width * len(model.encoder), 0))
        return encode(source, mask)

    def recorded_step(tokens: Any, memory: Any, state: Any) -> Any:
        cached = sum(x.numel() for x in memory.layers[0]) * len(memory.layers)
        work.append((2 * tokens.numel() * decoder, 4 * decoder))
        work.append((2 * tokens.size(1) * cached, 4 * cached))
        return step(tokens, memory, state)

    model.encode, model.step = recorded_encode, recorded_step
