"""Times `lamina train`, `eval` and `predict` against a PyTorch script, in alternating runs.

The job is a ResNet-18 on generated JPEGs of ImageNet's size. Each run is a fresh process. Its time
includes building or loading the model, compiling, validating and saving; the kernel cache is empty
in the first round.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.bench.loader import write_photos

_ROOT = Path(__file__).resolve().parents[2]
_MODULES = {"lamina": "lamina._cli", "PyTorch": "tools.bench.photos_in_torch"}
_BATCH_SIZE = 32
_RECIPE = f"--model resnet18 --epochs 1 --batch-size {_BATCH_SIZE} --crop-scale 0.08 --hflip 0.5"
_RECIPE += " --center-crop 0.875"

# The seconds of each run, by measure.
type _Times = list[dict[str, float]]


def time_here(framework: str, arguments: list[str]) -> None:
    """Runs a command in this process, and prints the seconds that it takes after the imports."""
    module = importlib.import_module(_MODULES[framework])
    start, cpu_start = time.perf_counter(), sum(os.times()[:4])
    with contextlib.redirect_stdout(io.StringIO()):
        if status := module.main(arguments):
            sys.exit(status)
    print(json.dumps({"job": time.perf_counter() - start, "cpu": sum(os.times()[:4]) - cpu_start}))


def _arguments(framework: str, command: str, scratch: Path) -> list[str]:
    run, data = str(scratch / framework), str(scratch / ("data" if command == "train" else "new"))
    if framework == "PyTorch":
        return [command, run, data]
    return {
        "train": ["train", *_RECIPE.split(), "--data", data, "--output", run],
        "eval": ["eval", run, "--data", data],
        "predict": ["predict", run, data, "--json"],
    }[command]


def _time(python: str, framework: str, arguments: list[str], scratch: Path) -> dict[str, float]:
    program = (
        "import sys; from tools.bench.photos import time_here as t; t(sys.argv[1], sys.argv[2:])"
    )
    environment = os.environ | {"LAMINA_CACHE_DIR": str(scratch / "cache")}
    start = time.perf_counter()
    done = subprocess.run(
        [python, "-c", program, framework, *arguments],
        cwd=_ROOT,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{framework}'s {arguments[0]} failed:\n{done.stderr}")
    times: dict[str, float] = json.loads(done.stdout)
    return times | {"process": time.perf_counter() - start}


def _print_table(times: dict[str, dict[str, _Times]], images: dict[str, int]) -> None:
    titles = {"job": "after imports", "process": "whole process", "cpu": "CPU time"}
    names = list(times["train"])
    print(f"{'median images a second':26}" + "".join(f"{name:>9}" for name in names), end="")
    print(f"{'ratio':>7}" * (len(names) - 1))
    for measure, title in titles.items():
        for command, runs in times.items():
            rates = [
                images[command] / statistics.median(run[measure] for run in runs[name])
                for name in names
            ]
            figures = [f"{rate:9.1f}" for rate in rates] + [
                f"{rates[0] / r:7.2f}" for r in rates[1:]
            ]
            print(f"{command + ', ' + title:26}" + "".join(figures))


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", help="an interpreter with PyTorch and torchvision (default: lamina alone)"
    )
    parser.add_argument("--batches", type=int, default=5, help="to train on; twice that to predict")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=0, help="of both loaders")
    options = parser.parse_args()
    pythons = {"lamina": sys.executable}
    if options.torch_python:
        pythons["PyTorch"] = options.torch_python
    count = options.batches * _BATCH_SIZE
    images = {"train": count, "eval": 2 * count, "predict": 2 * count}
    times: dict[str, dict[str, _Times]] = {each: {name: [] for name in pythons} for each in images}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, number in (("data/train", count), ("data/val", _BATCH_SIZE), ("new", 2 * count)):
            write_photos(scratch / name, number)
        for _ in range(options.rounds):
            for command in images:
                for name, python in pythons.items():
                    arguments = [
                        *_arguments(name, command, scratch),
                        f"--workers={options.workers}",
                    ]
                    times[command][name].append(_time(python, name, arguments, scratch))
            for name in pythons:
                shutil.rmtree(scratch / name)
    _print_table(times, images)


if __name__ == "__main__":
    main()
