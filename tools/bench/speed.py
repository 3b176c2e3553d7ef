"""Times the runners in turn on one workload, and reads the comparison off their runs."""

import itertools
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tools.bench import common
from tools.bench.runners import (
    CHECKSUM_TOLERANCE,
    RUNNERS,
    SINGLE_OPS,
    Figures,
    Launcher,
    RunError,
    did_the_same_work,
)


@dataclass
class Comparison:
    """The runs of one workload, by runner."""

    workload: str
    runs: dict[str, list[Figures]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    facts: dict[str, float] = field(default_factory=dict)  # What is known of the workload itself.

    def fastest(self, runner: str) -> Figures | None:
        """The run with the lowest median, since noise only ever adds time."""
        return min(self.runs.get(runner, []), key=lambda run: run["median_ms"], default=None)

    def ms(self, runner: str) -> float | None:
        """The time of a step."""
        run = self.fastest(runner)
        return None if run is None else run["median_ms"]

    def start_s(self, runner: str, cold: bool) -> float | None:
        """The time of the first three calls, with an empty cache or a full one."""
        runs = [run for run in self.runs.get(runner, []) if run["cold"] == cold]
        return min((run["first_three_calls_s"] for run in runs), default=None)

    def peak_mib(self, runner: str) -> float | None:
        """The most memory that any of its processes had resident."""
        return max((run["peak_mib"] for run in self.runs.get(runner, [])), default=None)

    def best_peer(self) -> str | None:
        """The fastest runner that is not lamina."""
        times = {
            r: ms for r in self.runs if RUNNERS[r].framework != "lamina" and (ms := self.ms(r))
        }
        return min(times, key=times.__getitem__, default=None)

    def speedup(self, runner: str, peer: str | None) -> float | None:
        """The peer's time over the runner's. There is none if a run has failed or disagreed."""
        own, other = self.ms(runner), self.ms(peer) if peer else None
        return other / own if own and other and not self.problems else None

    def speedup_over_best_peer(self) -> float | None:
        """Of graph mode, except where the workload is one eager op."""
        own = "eager" if self.workload in SINGLE_OPS else "graph"
        return self.speedup(own, self.best_peer())

    def check_checksums(self, tolerance: float = CHECKSUM_TOLERANCE) -> None:
        """Notes a problem unless the third steps of all runs agree."""
        if not did_the_same_work((run for runs in self.runs.values() for run in runs), tolerance):
            sums = {name: [run["checksum"] for run in runs] for name, runs in self.runs.items()}
            self.problems.append(f"the checksums of {self.workload} differ: {sums}")

    def check_fingerprints(
        self, tolerances: Mapping[str, float], reference: Figures | None = None
    ) -> None:
        """Notes each run whose first step strays from `reference`, or else from the last run."""
        runs = [(name, run) for name, runs in self.runs.items() for run in runs]
        for (name, run), (part, tolerance) in itertools.product(runs, tolerances.items()):
            expected = (reference or runs[-1][1])["fingerprint"][part]
            error = common.distance(run["fingerprint"][part], expected)
            run.setdefault("errors", {})[part] = error
            if error > tolerance:
                self.problems.append(
                    f"{RUNNERS[name].title} is off by {error:.2g} in the {part} of "
                    f"{self.workload}, where {tolerance:g} is allowed"
                )
        for _, run in runs:
            del run["fingerprint"]  # Thousands of numbers, which would bury the saved figures.


# `alternate` on a workload, with those of the given runners that the user has chosen.
Race = Callable[[str, Collection[str]], Comparison]


def alternate(
    launcher: Launcher, workload: str, caches: Mapping[str, Path], rounds: int, seconds: float
) -> Comparison:
    """Each runner in `caches` keeps its cache from round to round, so only the first is cold.

    The caller has yet to check that the runs agree.
    """
    comparison = Comparison(workload)
    runners = list(caches)
    for _ in range(rounds):
        for name in list(runners):
            try:
                run = launcher.run(name, workload, caches[name] / workload, seconds)
            except RunError as error:
                comparison.problems.append(str(error))
                runners.remove(name)
                print(f"{workload:26}{name:15}{'failed':>10}", file=sys.stderr)
            else:
                comparison.runs.setdefault(name, []).append(run)
                print(f"{workload:26}{name:15}{run['median_ms']:10g} ms", file=sys.stderr)
    return comparison


def compare(race: Race, workloads: Sequence[str]) -> Iterator[Comparison]:
    """The study of `WORKLOADS`."""
    for workload in workloads:
        comparison = race(workload, [r for r in RUNNERS if workload in RUNNERS[r].workloads])
        comparison.check_checksums()
        yield comparison
