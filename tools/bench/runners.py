"""The ways to run a workload, and the fresh process that each run gets."""

import json
import math
import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.bench.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]

# What `tools.bench.run` prints.
Figures = dict[str, Any]

# These measure the cost of one eager op.
SINGLE_OPS = frozenset({"add", "add_grad"})
_STEPS = frozenset(WORKLOADS) - SINGLE_OPS
# JAX's convolutions are several times slower than PyTorch's on a CPU.
_FOR_JAX = frozenset({"gpt_train", "mlp_train", "lstm_loop", "gelu_layernorm", "box_iou"})
# Keeps glibc from giving freed memory back. Fresh pages cost a peer up to half of its time.
_TUNED_MALLOC = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}
# The memory layout alone moves HRNet's third loss by 1e-4.
CHECKSUM_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Runner:
    """A framework in one mode, and those of `WORKLOADS` that it competes in."""

    title: str
    framework: str
    workloads: frozenset[str] = frozenset(WORKLOADS)
    tuned_malloc: bool = False


RUNNERS = {
    "graph": Runner("lamina graph", "lamina", _STEPS),
    "eager": Runner("lamina eager", "lamina"),
    "torch": Runner("PyTorch stock", "torch"),
    "torch-tuned": Runner("PyTorch tuned", "torch", tuned_malloc=True),
    "torch-compile": Runner("torch.compile", "torch", _STEPS, tuned_malloc=True),
    "jax": Runner("JAX", "jax", _FOR_JAX, tuned_malloc=True),
    # These cannot run Python, so only the studies of public models have them.
    "onnxruntime": Runner("ONNX Runtime", "engine", frozenset(), tuned_malloc=True),
    "openvino": Runner("OpenVINO", "engine", frozenset(), tuned_malloc=True),
    "llama.cpp": Runner("llama.cpp", "engine", frozenset(), tuned_malloc=True),
}


class RunError(Exception):
    """A run has failed."""


def did_the_same_work(runs: Iterable[Figures], tolerance: float = CHECKSUM_TOLERANCE) -> bool:
    """Whether all checksums are finite, and close to each other."""
    sums = [run["checksum"] for run in runs]
    return all(map(math.isfinite, sums)) and math.isclose(
        min(sums, default=0), max(sums, default=0), rel_tol=tolerance
    )


def _environment(name: str, python: Path, cache: Path) -> dict[str, str]:
    runner = RUNNERS[name]
    variables = {key: value for key, value in os.environ.items() if key not in _TUNED_MALLOC}
    if runner.tuned_malloc:
        variables |= _TUNED_MALLOC
    if runner.framework == "lamina":
        variables["LAMINA_CACHE_DIR"] = str(cache)
    if name == "torch-compile":
        # Inductor keeps its precompiled headers in the temporary folder.
        variables |= {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TMPDIR": str(cache)}
        if (compiler := python.parent / "g++").exists():
            variables["CXX"] = str(compiler)
        # conda-forge's build fails its own probe for SIMD unless SLEEF is loaded already.
        if (sleef := python.parent.parent / "lib/libsleef.so").exists():
            variables["LD_PRELOAD"] = str(sleef)
    return variables


@dataclass(frozen=True)
class Launcher:
    """Starts runs. `pythons` has an interpreter for each framework."""

    pythons: Mapping[str, Path]

    def run(
        self, name: str, workload: str, cache: Path, seconds: float | None = None, **sizes: int
    ) -> Figures:
        """One run, which is cold if `cache` is empty. Without `seconds`, it times two steps."""
        python = self.pythons[RUNNERS[name].framework]
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_cold = not any(cache.iterdir())
        command = [str(python), "-m", "tools.bench.run", name, workload]
        command += [f"--sizes={json.dumps(sizes)}"] if sizes else []
        command += [] if seconds is None else [f"--seconds={seconds}"]
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=_environment(name, python, cache),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        problem = f"{RUNNERS[name].title} failed on {workload}"
        if done.returncode != 0:
            raise RunError(f"{problem}, with status {done.returncode}:\n{done.stderr[-2000:]}")
        try:
            figures: Figures = json.loads(done.stdout.splitlines()[-1])
        except (IndexError, ValueError):
            raise RunError(f"{problem}: {python} printed no figures") from None
        return figures | {"cold": is_cold}
