"""Measures lamina on the CPU against its peers, in alternating fresh processes."""

import argparse
import dataclasses
import functools
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tools.bench import (
    attention_study,
    decoding,
    decoding_study,
    limits,
    models_study,
    peers,
    profiles,
    public_models,
    speed,
    studies,
)
from tools.bench.chart import chart
from tools.bench.runners import ROOT, RUNNERS, Launcher, RunError
from tools.bench.speed import Comparison, alternate
from tools.bench.tables import speed_tables, table
from tools.bench.workloads import WORKLOADS


class _Study(NamedTuple):
    """`runners` are its default ones, and `flags` those of `_STUDY_FLAGS` that it takes."""

    workloads: Sequence[str]
    runners: Sequence[str]
    flags: Sequence[str]
    tables: Sequence[str] = ()
    rounds: int = 2


_STUDY_FLAGS = ("runners", "rounds", "seconds", "inductor_cache", "tables", "profile")
_TIMING_FLAGS = ("runners", "rounds", "seconds", "profile")
_STUDIES = {
    "speed": _Study(list(WORKLOADS), list(RUNNERS), [*_TIMING_FLAGS, "inductor_cache"]),
    "start": _Study([], ["graph"], ["rounds"]),
    "depth": _Study(list(studies.DEPTHS), ["graph"], ["rounds"]),
    "memory": _Study(studies.TRAINING, ["graph", "eager", "torch"], ["runners"]),
    "models": _Study(
        list(public_models.MODELS),
        ["graph", "eager", "torch-tuned", "onnxruntime", "openvino"],
        [*_TIMING_FLAGS, "tables"],
        public_models.TASKS,
        rounds=1,
    ),
    "decoding": _Study(
        decoding.PRECISIONS,
        ["graph", "llama.cpp"],
        [*_TIMING_FLAGS, "tables"],
        ["speed", "perplexity"],
    ),
    "attention": _Study([], attention_study.COMPETITORS, _TIMING_FLAGS),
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


def _parser() -> argparse.ArgumentParser:
    def listed(read: Callable[[_Study], Sequence[str]]) -> str:
        return "; ".join(f"{name}: {', '.join(read(s))}" for name, s in _STUDIES.items() if read(s))

    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    add = parser.add_argument
    choices = listed(lambda study: study.workloads)
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default: all of the study's ({choices})")
    add(
        "--study",
        choices=_STUDIES,
        default="speed",
        help="speed (default): the time of a step; start: importing, and compiling HRNet-W32; "
        "depth: compile time at ten times the depth; memory: its peak at ten times the batch; "
        "models: public models at real sizes; decoding: a Llama's tokens a second and perplexity; "
        "attention: time and memory at 8,192 tokens",
    )
    add(
        "--tables",
        type=lambda text: text.split(","),
        metavar="A,B",
        help=f"default: all of the study's ({listed(lambda study: study.tables)})",
    )
    add("--runners", type=_runners, metavar="A,B", help=f"of {', '.join(RUNNERS)}")
    add("--rounds", type=int, help="runs of each runner, the first cold (default: 2; models: 1)")
    add("--seconds", type=float, default=1, help="how long to time each run (default: 1)")
    add("--profile", action="store_true", help="print where compiled lamina's time goes instead")
    add(
        "--torch-python", type=_interpreter, help="an interpreter with PyTorch; default: install it"
    )
    add("--jax-python", type=_interpreter, help="an interpreter with JAX; default: install it")
    add(
        "--inductor-cache", type=Path, help="keep torch.compile's cache here, for later comparisons"
    )
    add("--output", type=Path, default=ROOT / ".dev/bench", help="a folder (default: .dev/bench)")
    return parser


def _competitors(given: argparse.Namespace) -> set[str]:
    """The runners that can take part in what was chosen."""
    if given.study == "models":
        by_name = given.runners is not None
        return {name for task in given.tables for name in models_study.competitors(task, by_name)}
    if given.study == "decoding":
        return set(decoding_study.COMPETITORS)
    if not given.workloads:
        return set(_STUDIES[given.study].runners)
    return {name for name in RUNNERS if RUNNERS[name].workloads.intersection(given.workloads)}


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _parser()
    given = parser.parse_intermixed_args(arguments)
    study = _STUDIES[given.study]
    for flag in _STUDY_FLAGS:
        if flag not in study.flags and getattr(given, flag) != parser.get_default(flag):
            parser.error(f"the {given.study} study takes no --{flag.replace('_', '-')}")
    for kind in ("workloads", "tables"):
        known = getattr(study, kind)
        chosen = list(dict.fromkeys(getattr(given, kind) or known))
        if unknown := [name for name in chosen if name not in known]:
            takes = ", ".join(known) or f"no {kind}"
            parser.error(f"the {given.study} study takes {takes}, but got {unknown[0]!r}")
        setattr(given, kind, chosen)
    given.rounds = study.rounds if given.rounds is None else given.rounds
    if given.rounds < 1 or not 0 <= given.seconds < math.inf:
        parser.error("--rounds must be positive, and --seconds finite and not negative")
    competitors, given.runners_by_name = _competitors(given), given.runners is not None
    given.runners = [name for name in given.runners or study.runners if name in competitors]
    if not given.runners:
        parser.error("none of these runners competes in these workloads")
    return given


def _launcher(given: argparse.Namespace) -> Launcher:
    own = Path(sys.executable)
    named = {"lamina": own, "engine": own, "torch": given.torch_python, "jax": given.jax_python}
    needed = dict.fromkeys(RUNNERS[name].framework for name in given.runners)
    if given.study == "models" and "engine" in needed:
        needed["torch"] = None  # It exports what the engines run.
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


def _report(
    given: argparse.Namespace,
    comparisons: Iterator[Comparison],
    tables: Callable[[Sequence[Comparison]], str],
) -> None:
    done: list[Comparison] = []
    for comparison in comparisons:
        done.append(comparison)
        # After each workload, so that an interruption loses little.
        svg = chart(done) if given.study == "speed" else None
        _save(given, [dataclasses.asdict(each) for each in done], tables(done), svg)
    print(tables(done), end="")
    if problems := [problem for comparison in done for problem in comparison.problems]:
        raise RunError("\n".join(problems))


def _timed_study(given: argparse.Namespace, launcher: Launcher, scratch: Path) -> None:
    caches = {name: scratch / name for name in given.runners}
    if given.inductor_cache and "torch-compile" in caches:
        caches["torch-compile"] = given.inductor_cache.absolute()

    def race(workload: str, competitors: Collection[str]) -> Comparison:
        chosen = {name: cache for name, cache in caches.items() if name in competitors}
        return alternate(launcher, workload, chosen, given.rounds, given.seconds)

    if given.study == "speed":
        _report(given, speed.compare(race, given.workloads), speed_tables)
    elif given.study == "attention":
        _report(given, attention_study.compare(race), attention_study.tables)
    elif given.study == "models":
        tasks = {
            task: models_study.competitors(task, given.runners_by_name) for task in given.tables
        }
        found = models_study.compare(race, given.workloads, tasks, launcher.pythons.get("torch"))
        _report(given, found, functools.partial(models_study.tables, limits.measure()))
    else:
        found = decoding_study.compare(race, given.workloads, given.tables)
        _report(given, found, decoding_study.tables)


def _profile(given: argparse.Namespace) -> None:
    for name in given.workloads or [attention_study.WORKLOAD]:
        if given.study == "decoding":
            profiles.print_decoding(name)
        else:
            for workload in [f"{name}/{task}" for task in given.tables] or [name]:
                profiles.print_workload(workload)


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
        if given.profile:
            _profile(given)
            return 0
        given.output.mkdir(parents=True, exist_ok=True)
        launcher = _launcher(given)
        with tempfile.TemporaryDirectory(prefix="lamina-bench-") as scratch:
            is_timed = "seconds" in _STUDIES[given.study].flags
            (_timed_study if is_timed else _other_study)(given, launcher, Path(scratch))
    except (OSError, RunError, peers.InstallError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(f"bench: the results are in {given.output}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
