"""Measures lamina on the CPU against PyTorch and JAX, in alternating fresh processes."""

import argparse
import dataclasses
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.bench import peers, studies
from tools.bench.chart import chart
from tools.bench.runners import ROOT, RUNNERS, Launcher, RunError
from tools.bench.speed import Comparison, compare
from tools.bench.tables import speed_tables, table
from tools.bench.workloads import WORKLOADS

# For each study: its workloads, its default runners, and the flags that mean nothing to it.
_STUDIES = {
    "speed": (list(WORKLOADS), list(RUNNERS), []),
    "start": ([], ["graph"], ["runners", "seconds", "inductor_cache"]),
    "depth": (list(studies.DEPTHS), ["graph"], ["runners", "seconds", "inductor_cache"]),
    "memory": (
        list(studies.TRAINING),
        ["graph", "eager", "torch"],
        ["rounds", "seconds", "inductor_cache"],
    ),
}


def _interpreter(text: str) -> Path:
    found = shutil.which(os.path.expanduser(text))
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()  # Not resolved: a virtual environment's is a link.


def _runners(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in RUNNERS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(RUNNERS)}")
    return [name for name in RUNNERS if name in names]


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; default: all")
    add(
        "--study",
        choices=_STUDIES,
        default="speed",
        help="speed (default): the time of a step; start: importing, and compiling HRNet-W32; "
        "depth: compile time at ten times the depth; memory: its peak at ten times the batch",
    )
    add("--runners", type=_runners, metavar="A,B", help=f"of {', '.join(RUNNERS)}")
    add(
        "--rounds", type=int, default=2, help="runs of each runner, the first one cold (default: 2)"
    )
    add("--seconds", type=float, default=1, help="how long to time each run (default: 1)")
    add(
        "--torch-python", type=_interpreter, help="an interpreter with PyTorch; default: install it"
    )
    add("--jax-python", type=_interpreter, help="an interpreter with JAX; default: install it")
    add(
        "--inductor-cache", type=Path, help="keep torch.compile's cache here, for later comparisons"
    )
    add("--output", type=Path, default=ROOT / ".dev/bench", help="a folder (default: .dev/bench)")
    given = parser.parse_intermixed_args(arguments)

    workloads, runners, unused_flags = _STUDIES[given.study]
    if unknown := [name for name in given.workloads if name not in workloads]:
        takes = ", ".join(workloads) or "no workload"
        parser.error(f"the {given.study} study takes {takes}, but got {unknown[0]!r}")
    for flag in unused_flags:
        if getattr(given, flag) != parser.get_default(flag):
            parser.error(f"the {given.study} study takes no --{flag.replace('_', '-')}")
    if given.rounds < 1 or not 0 <= given.seconds < math.inf:
        parser.error("--rounds must be positive, and --seconds finite and not negative")
    given.workloads = list(dict.fromkeys(given.workloads or workloads))
    given.runners = [
        name
        for name in given.runners or runners
        if not workloads or RUNNERS[name].workloads.intersection(given.workloads)
    ]
    if not given.runners:
        parser.error("none of these runners competes in these workloads")
    return given


def _launcher(given: argparse.Namespace) -> Launcher:
    named = {"lamina": Path(sys.executable), "torch": given.torch_python, "jax": given.jax_python}
    needed = dict.fromkeys(RUNNERS[name].framework for name in given.runners)
    return Launcher({name: named[name] or peers.python_with(name) for name in needed})


def _save(given: argparse.Namespace, results: list[Any], text: str, svg: str | None = None) -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    record = {
        "processor": next(line.partition(": ")[2] for line in lines if "model name" in line),
        "cores": len(os.sched_getaffinity(0)),
        "results": results,
    }
    stem: Path = given.output / given.study
    stem.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")
    stem.with_suffix(".md").write_text(text)
    if svg:
        stem.with_suffix(".svg").write_text(svg)
    else:
        stem.with_suffix(".svg").unlink(missing_ok=True)  # It would show an earlier comparison.


def _speed(given: argparse.Namespace, launcher: Launcher, scratch: Path) -> None:
    caches = {name: scratch / name for name in given.runners}
    if given.inductor_cache and "torch-compile" in caches:
        caches["torch-compile"] = given.inductor_cache.absolute()
    done: list[Comparison] = []
    for workload in given.workloads:
        done.append(compare(launcher, workload, caches, given.rounds, given.seconds))
        # After each workload, so that an interruption loses little.
        _save(given, [dataclasses.asdict(each) for each in done], speed_tables(done), chart(done))
    print(speed_tables(done), end="")
    if problems := [problem for comparison in done for problem in comparison.problems]:
        raise RunError("\n".join(problems))


def _other_study(given: argparse.Namespace, launcher: Launcher, scratch: Path) -> None:
    found: Iterator[studies.Row]
    if given.study == "start":
        found = studies.start(launcher, scratch, given.rounds)
    elif given.study == "depth":
        found = studies.depth(launcher, scratch, given.workloads, given.rounds)
    else:
        found = studies.memory(launcher, scratch, given.workloads, given.runners)
    rows: list[studies.Row] = []
    printed = ""
    for row in found:
        rows.append(row)
        text = table(list(row), [list(each.values()) for each in rows])
        _save(given, rows, text)
        print(text.removeprefix(printed), end="", flush=True)
        printed = text


def main(arguments: list[str] | None = None) -> int:
    """Fails if a run has failed, or has given other results than the rest."""
    given = _parse(arguments)
    try:
        given.output.mkdir(parents=True, exist_ok=True)
        launcher = _launcher(given)
        with tempfile.TemporaryDirectory(prefix="lamina-bench-") as scratch:
            (_speed if given.study == "speed" else _other_study)(given, launcher, Path(scratch))
    except (OSError, RunError, peers.InstallError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(f"bench: the results are in {given.output}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
