"""Seeded data and timing, shared by every runner. Imports no framework."""

import math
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

# A few numbers from each of a step's results, by name, to tell whether two runs agree.
Fingerprint = dict[str, list[float]]

_PERIOD = 65537  # A prime, so that the rows of a matrix differ.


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


def parameter(name: str, *shape: int, repeat: bool = False) -> NDArray[np.float32]:
    """The initial value of the parameter called `name`. `repeat` saves seconds on a large model."""
    if len(shape) > 1:
        count = min(math.prod(shape), _PERIOD) if repeat else math.prod(shape)
        return np.resize(normal(name, count, scale=math.prod(shape[1:]) ** -0.5), shape)
    noise = normal(name, *shape, scale=0.02)
    return noise + 1 if name.endswith("weight") else noise


def mean_abs(arrays: Iterable[ArrayLike]) -> float:
    """Adds up the mean magnitude of each array, in float64."""
    return float(sum(np.abs(np.asarray(a)).mean(dtype=np.float64) for a in arrays))


def excerpt(array: ArrayLike, count: int = 256) -> list[float]:
    """Elements from all over `array`, at places that depend only on its size."""
    values = np.asarray(array)
    return [float(x) for x in values.flat[labels("excerpt", values.size, count)]]


def distance(found: ArrayLike, expected: ArrayLike) -> float:
    """The norm of the error over that of `expected`. It is infinite where it has no meaning."""
    a, b = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all() and b.any()):
        return math.inf
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def _machine_busy_seconds() -> float:
    with open("/proc/stat") as stat:
        user, nice, system, _, _, irq, softirq, steal = map(int, stat.readline().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")


def _own_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def watch_foreign_load() -> Callable[[], float]:
    """Gives a function that tells how many cores other programs have kept busy since this call."""
    start, foreign = time.perf_counter(), _machine_busy_seconds() - _own_seconds()

    def cores() -> float:
        seconds = _machine_busy_seconds() - _own_seconds() - foreign
        return round(max(seconds, 0) / (time.perf_counter() - start), 2)

    return cores


# The fourth and fifth calls of a compiled step are slower, since they record it for replay.
RECORDING_CALLS = 2


def sample(
    call: Callable[[], object], seconds: float, calls_per_sample: int = 1, least_samples: int = 10
) -> dict[str, float]:
    """Times `call` for at least `seconds` and `least_samples` (Linux only).

    `foreign_cores` is the CPU load that other processes put on the machine
    meanwhile; repeat a measurement where it is much above 0.1.
    """
    times: list[float] = []
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    foreign_cores = watch_foreign_load()
    start = time.perf_counter()
    while len(times) < least_samples or time.perf_counter() - start < seconds:
        before = time.perf_counter()
        for _ in range(calls_per_sample):
            call()
        times.append((time.perf_counter() - before) * 1e3 / calls_per_sample)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    deciles = statistics.quantiles(times, n=10, method="inclusive")
    return {
        "median_ms": float(f"{statistics.median(times):.4g}"),
        "p10_ms": float(f"{deciles[0]:.4g}"),
        "p90_ms": float(f"{deciles[-1]:.4g}"),
        "samples": len(times),
        "page_faults_per_step": round(faults / len(times) / calls_per_sample),
        "foreign_cores": foreign_cores(),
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
    fingerprint: Callable[[Any], Fingerprint] | None = None,
    untimed: int = 0,
) -> dict[str, Any]:
    """Runs three checked steps, `untimed` more, and then timed ones.

    `step` must not return before its results are ready. `checksum` is given what the third step
    returned, and `fingerprint` what the first did, before updates have magnified any rounding.
    """
    figures: dict[str, Any] = {"setup_mib": _resident_mib("VmRSS")}
    times = []
    for index in range(3):
        result = None  # Or two steps' results would count towards the peak.
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
        if fingerprint and index == 0:
            figures["fingerprint"] = fingerprint(result)
    figures["compile_s"] = round(times[0] - times[1], 4)
    # All three, since a framework may compile again on the second call.
    figures["first_three_calls_s"] = round(sum(times), 4)
    figures["checksum"] = checksum(result)
    del result
    for _ in range(untimed):
        step()
    figures |= sample(step, seconds, calls_per_sample, least_samples)
    return figures | {"peak_mib": _resident_mib("VmHWM")}
