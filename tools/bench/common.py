"""Seeded data and timing, shared by every runner. Imports no framework."""

import os
import resource
import statistics
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _rng(name: str) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name: str, *shape: int, scale: float = 1.0) -> NDArray[np.float32]:
    """Float32 Gaussian data that depends only on the arguments."""
    return (_rng(name).standard_normal(shape) * scale).astype(np.float32)


def labels(name: str, classes: int, *shape: int) -> NDArray[np.int64]:
    """Class indices that depend only on the arguments."""
    return _rng(name).randint(0, classes, shape).astype(np.int64)


def boxes(name: str, count: int) -> NDArray[np.float32]:
    """Boxes as rows of (x1, y1, x2, y2)."""
    rng = _rng(name)
    corner = rng.uniform(0, 800, (count, 2))
    size = rng.uniform(16, 256, (count, 2))
    return np.concatenate([corner, corner + size], 1).astype(np.float32)


def parameter(name: str, *shape: int) -> NDArray[np.float32]:
    """The initial value of the parameter called `name`."""
    if len(shape) > 1:
        return normal(name, *shape, scale=float(np.prod(shape[1:]) ** -0.5))
    noise = normal(name, *shape, scale=0.02)
    return noise + 1 if name.endswith("weight") else noise


def mean_abs(arrays: Iterable[ArrayLike]) -> float:
    """Adds up the mean magnitude of each array, in float64."""
    return float(sum(np.abs(np.asarray(a)).mean(dtype=np.float64) for a in arrays))


def _machine_busy_seconds() -> float:
    with open("/proc/stat") as stat:
        user, nice, system, _, _, irq, softirq, steal = map(int, stat.readline().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")


def sample(
    call: Callable[[], object], seconds: float, calls_per_sample: int = 1, least_samples: int = 10
) -> dict[str, float]:
    """Times `call` for at least `seconds` and `least_samples` (Linux only).

    `foreign_cores` is the CPU load that other processes put on the machine
    meanwhile; repeat a measurement where it is much above 0.1.
    """
    times: list[float] = []
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    foreign = time.process_time() - _machine_busy_seconds()
    start = time.perf_counter()
    while len(times) < least_samples or time.perf_counter() - start < seconds:
        before = time.perf_counter()
        for _ in range(calls_per_sample):
            call()
        times.append((time.perf_counter() - before) * 1e3 / calls_per_sample)
    wall = time.perf_counter() - start
    foreign += _machine_busy_seconds() - time.process_time()
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    deciles = statistics.quantiles(times, n=10, method="inclusive")
    return {
        "median_ms": float(f"{statistics.median(times):.4g}"),
        "p10_ms": float(f"{deciles[0]:.4g}"),
        "p90_ms": float(f"{deciles[-1]:.4g}"),
        "samples": len(times),
        "page_faults_per_step": round(faults / len(times) / calls_per_sample),
        "foreign_cores": round(max(foreign, 0) / wall, 2),
    }


def _resident_mib(field: str) -> float:
    # Unlike getrusage, this does not count the process that started this one.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return round(int(status[field].split()[0]) / 1024, 1)


def measure(
    step: Callable[[], Any],
    checksum: Callable[[Any], float],
    seconds: float,
    calls_per_sample: int = 1,
    least_samples: int = 10,
) -> dict[str, float]:
    """Runs three checked steps, then timed ones.

    `step` must not return before its results are ready. `checksum` is given what the third step
    returned.
    """
    figures = {"setup_mib": _resident_mib("VmRSS")}
    start = time.perf_counter()
    step()
    first = time.perf_counter() - start
    step()
    second = time.perf_counter() - start - first
    result = step()
    figures["compile_s"] = round(first - second, 4)
    # All three, since a framework may compile again on the second call.
    figures["first_three_calls_s"] = round(time.perf_counter() - start, 4)
    figures["checksum"] = checksum(result)
    del result
    figures |= sample(step, seconds, calls_per_sample, least_samples)
    return figures | {"peak_mib": _resident_mib("VmHWM")}
