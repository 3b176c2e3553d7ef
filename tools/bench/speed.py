"""Times the runners in turn on one workload, and reads the comparison off their runs."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tools.bench.runners import RUNNERS, Figures, Launcher, RunError, did_the_same_work


@dataclass
class Comparison:
    """The runs of one workload, by runner."""

    workload: str
    runs: dict[str, list[Figures]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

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
        own = "graph" if self.workload in RUNNERS["graph"].workloads else "eager"
        return self.speedup(own, self.best_peer())


def compare(
    launcher: Launcher, workload: str, caches: Mapping[str, Path], rounds: int, seconds: float
) -> Comparison:
    """Each runner in `caches` keeps its cache from round to round, so only the first is cold."""
    comparison = Comparison(workload)
    runners = [name for name in caches if workload in RUNNERS[name].workloads]
    for _ in range(rounds):
        for name in list(runners):
            try:
                run = launcher.run(name, workload, caches[name] / workload, seconds)
            except RunError as error:
                comparison.problems.append(str(error))
                runners.remove(name)
                print(f"{workload:16}{name:15}{'failed':>10}", file=sys.stderr)
            else:
                comparison.runs.setdefault(name, []).append(run)
                print(f"{workload:16}{name:15}{run['median_ms']:10g} ms", file=sys.stderr)
    if not did_the_same_work(run for runs in comparison.runs.values() for run in runs):
        sums = {name: [run["checksum"] for run in runs] for name, runs in comparison.runs.items()}
        comparison.problems.append(f"the checksums of {workload} differ: {sums}")
    return comparison
