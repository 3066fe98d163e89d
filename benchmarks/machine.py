"""Name the processor, and measure the most that it can multiply and read."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

FEATURES = "avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16", "asimd", "bf16"


class Peaks(NamedTuple):
    flops: float  # a second, in float32 matrix products
    bytes: float  # a second, read from memory

    def seconds(self, flops: float, size: float) -> float:
        """The least time for so many operations on `size` bytes that are not in a cache."""
        return max(flops / self.flops, size / self.bytes)


def processor() -> str:
    """A virtual machine may hide the model's name, so its numbers and instructions are added."""
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    facts = {key.strip(): x.strip() for key, _, x in (line.partition(":") for line in lines)}
    flags = (facts.get("flags") or facts.get("Features", "")).split()
    return (
        f"{facts.get('model name', os.uname().machine)} (family {facts.get('cpu family')}, model "
        f"{facts.get('model')}), {len(os.sched_getaffinity(0))} cores, with "
        + " ".join(x for x in FEATURES if x in flags)
    )


def measure_peaks() -> Peaks:
    """The best of PyTorch's two matrix libraries, on shapes that suit them, and of a plain sum."""
    import torch

    from seqlab.nn.linear import PackedLinear

    flops = 0.0
    with torch.inference_mode():
        for rows, inputs, outputs in (1024, 768, 3072), (1024, 3072, 768), (2048, 2048, 2048):
            x, weight = torch.randn(rows, inputs), torch.randn(outputs, inputs)
            for product in partial(torch.mm, x, weight.T), partial(PackedLinear(weight), x):
                flops = max(flops, 2 * rows * inputs * outputs / _least_seconds(product))
        large = torch.ones(2**28)
        return Peaks(flops, large.nbytes / _least_seconds(large.sum))


def _least_seconds(work: Callable[[], object], rounds: int = 12) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(rounds))
