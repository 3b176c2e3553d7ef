"""What lamina costs apart from the time of a step: importing, compiling and memory."""

import inspect
import itertools
import math
import os
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tools.bench.runners import RUNNERS, Launcher, RunError, did_the_same_work
from tools.bench.workloads import WORKLOADS

# One line of a table, by the titles of its columns.
Row = dict[str, Any]

# For each workload that can be made deeper, the size that does so.
DEPTHS = {"hrnet_train": "depth", "gpt_train": "depth", "lstm_loop": "steps"}
TRAINING = ("hrnet_train", "resnet18_train", "gpt_train", "mlp_train")
_GROWTH = 10
_IMPORTS = 9
_TIME_IMPORT = "import time; t = time.perf_counter(); import lamina; print(time.perf_counter() - t)"


def _default(workload: str, size: str) -> int:
    return int(inspect.signature(WORKLOADS[workload]).parameters[size].default)


def _compile_s(
    launcher: Launcher, workload: str, cache: Path, rounds: int, models: Sequence[dict[str, int]]
) -> dict[str, list[float]]:
    """Each model's lowest time on an empty cache and on a full one. The models take turns."""
    lowest = {state: [math.inf] * len(models) for state in ("cold", "warm")}
    for turn, state, index in itertools.product(range(rounds), lowest, range(len(models))):
        run = launcher.run("graph", workload, cache / f"{index}-{turn}", None, **models[index])
        lowest[state][index] = min(lowest[state][index], run["compile_s"])
    return lowest


def _import_s(python: Path, bytecode: Path) -> float:
    """The median, with bytecode cached as an installation has it, whatever the shell's settings."""
    command = [str(python), "-X", f"pycache_prefix={bytecode}", "-c", _TIME_IMPORT]
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    times = [float(subprocess.check_output(command, env=variables)) for _ in range(1 + _IMPORTS)]
    return statistics.median(times[1:])


def start(launcher: Launcher, cache: Path, rounds: int) -> Iterator[Row]:
    """The times of `import lamina`, and of compiling a step of HRNet-W32."""
    seconds = _import_s(launcher.pythons["lamina"], cache / "bytecode")
    yield {"Task": "`import lamina`", "Seconds": seconds}
    for state, (seconds,) in _compile_s(launcher, "hrnet_w32_train", cache, rounds, [{}]).items():
        yield {"Task": f"Compiling a step of HRNet-W32, {state}", "Seconds": seconds}


def depth(launcher: Launcher, cache: Path, workloads: Sequence[str], rounds: int) -> Iterator[Row]:
    """Compile time as a model deepens. Equal layers share kernels, so warm runs say most."""
    for workload in workloads:
        size = DEPTHS[workload]
        # A small batch, so that running the steps does not drown compiling them.
        models = [{"batch": 2, size: times * _default(workload, size)} for times in (1, _GROWTH)]
        seconds = _compile_s(launcher, workload, cache / workload, rounds, models)
        row: Row = {"Workload": f"`{workload}`"}
        for state, (shallow, deep) in seconds.items():
            row[f"{state.title()}, s"] = shallow
            row[f"{state.title()} at {_GROWTH}x depth, s"] = deep
            row[f"{state.title()}, growth"] = deep / shallow
        yield row


def memory(
    launcher: Launcher, cache: Path, workloads: Sequence[str], runners: Sequence[str]
) -> Iterator[Row]:
    """Peak resident memory from a cold start, and how much of it the steps have added."""
    for workload in workloads:
        for batch in (_default(workload, "batch"), _GROWTH * _default(workload, "batch")):
            runs = {
                name: launcher.run(
                    name, workload, cache / f"{name}-{workload}-{batch}", batch=batch
                )
                for name in runners
                if workload in RUNNERS[name].workloads
            }
            if not did_the_same_work(runs.values()):
                raise RunError(f"the checksums of {workload} differ at a batch of {batch}")
            row: Row = {"Workload": f"`{workload}`", "Batch": batch}
            for name in runners:
                run = runs.get(name)
                row[f"{RUNNERS[name].title}, MiB"] = run and run["peak_mib"]
                row[f"{RUNNERS[name].title}, added"] = run and run["peak_mib"] - run["setup_mib"]
            yield row
