"""Causal attention over a long sequence, with its gradients: time and memory beside PyTorch."""

from collections.abc import Iterator, Sequence

from tools.bench.runners import RUNNERS
from tools.bench.speed import Comparison, Race
from tools.bench.tables import Column, doubts, section, time_columns

WORKLOAD = "causal_attention"
# The others are held against the last.
COMPETITORS = ("graph", "eager", "torch", "torch-tuned")
_TOLERANCES = dict.fromkeys(["output", "q", "k", "v"], 1e-4)


def compare(race: Race) -> Iterator[Comparison]:
    """There is one."""
    comparison = race(WORKLOAD, COMPETITORS)
    comparison.check_checksums()
    comparison.check_fingerprints(_TOLERANCES)
    yield comparison


def _added_mib(runner: str) -> Column:
    def read(comparison: Comparison) -> float | None:
        runs = comparison.runs.get(runner, [])
        return max((run["peak_mib"] - run["setup_mib"] for run in runs), default=None)

    return read


def tables(comparisons: Sequence[Comparison]) -> str:
    """The memory includes that of the output and the gradients."""
    memory = {RUNNERS[name].title: _added_mib(name) for name in COMPETITORS}
    text = section("Milliseconds for forward and backward.", time_columns(), comparisons)
    text += section("MiB that they add to the peak of the process.", memory, comparisons)
    return (text + doubts(comparisons)).removesuffix("\n")
