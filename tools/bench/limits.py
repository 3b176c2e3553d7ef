"""Measures what all cores together can compute and read in a second. AMX is not counted."""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tools.bench.runners import RunError

_TRIES = 8
_ROUNDS = 10_000_000
_BYTES = 1 << 30  # Far more than any cache holds.
_STREAMS = (1, 2, 4, 8)


class Limits(NamedTuple):
    """In FLOPs a second, and bytes a second."""

    float32: float
    bfloat16: float
    memory: float

    def __str__(self) -> str:
        return (
            f"The machine's limits are {self.float32 / 1e9:.0f} GFLOP/s in float32, "
            f"{self.bfloat16 / 1e9:.0f} in bfloat16, and {self.memory / 1e9:.0f} GB/s from memory."
        )


@functools.cache
def _loops() -> ctypes.CDLL:
    compiler = Path(os.environ["LAMINA_TOOLCHAIN"], "bin/gcc")
    options = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory(prefix="lamina-bench-") as folder:
        library = f"{folder}/limits.so"
        if subprocess.call([compiler, *options, "-o", library, Path(__file__).with_suffix(".c")]):
            raise RunError(f"{compiler} could not build the probe of the machine's limits")
        loops = ctypes.CDLL(library)
    for loop in (loops.float32_flops, loops.bfloat16_flops, loops.read_bytes):
        loop.restype = ctypes.c_size_t
    return loops


def _best_rate(jobs: Sequence[Callable[[], int]]) -> float:
    """Work a second, with a thread for each job. ctypes lets go of the GIL."""
    rates: list[float] = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            work = sum(pool.map(lambda job: job(), jobs))
            rates.append(work / (time.perf_counter() - start))
    return max(rates)


def _compute_speed(loop: Callable[..., int]) -> float:
    job = functools.partial(loop, ctypes.c_size_t(_ROUNDS))
    return _best_rate([job for _ in os.sched_getaffinity(0)])


def memory_speed() -> float:
    """Measure it beside what it is compared with: on a shared host it can halve within minutes."""
    parts = np.array_split(np.ones(_BYTES, np.uint8), len(os.sched_getaffinity(0)))

    def read(streams: int) -> float:
        arguments = [map(ctypes.c_size_t, (p.ctypes.data, p.size, streams)) for p in parts]
        return _best_rate([functools.partial(_loops().read_bytes, *each) for each in arguments])

    return max(map(read, _STREAMS))


def measure() -> Limits:
    """Takes about two seconds."""
    loops = _loops().float32_flops, _loops().bfloat16_flops
    float32, bfloat16 = map(_compute_speed, loops)
    return Limits(float32, bfloat16, memory_speed())
