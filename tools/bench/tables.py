"""Figures as Markdown."""

import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from tools.bench.runners import RUNNERS
from tools.bench.speed import Comparison

Cell = str | float | None
Column = Callable[[Comparison], Cell]

RATIO = "Best peer / lamina"
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "Geometric mean": statistics.geometric_mean,
    "Worst": min,
}
# Above this load from other processes, a time says little.
_MOST_FOREIGN_CORES = 0.15


def _text(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or "-"
    return np.format_float_positional(cell, precision=3, fractional=False, trim="-")


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Numbers get three significant digits."""
    first, *others = (f"| {' | '.join(map(_text, row))} |\n" for row in (header, *rows))
    return "".join([first, "|---|" + "--:|" * (len(header) - 1) + "\n", *others])


def section(
    title: str,
    columns: Mapping[str, Column],
    comparisons: Sequence[Comparison],
    summarized: Collection[str] = (),
) -> str:
    """Leaves out the columns and rows that have no figure.

    The `summarized` columns get a geometric mean and a worst, but only if no row lacks its figure.
    """
    cells = {name: list(map(read, comparisons)) for name, read in columns.items()}
    kept = {name: column for name, column in cells.items() if any(column)}
    names: list[Cell] = [f"`{comparison.workload}`" for comparison in comparisons]
    rows = list(zip(names, *kept.values(), strict=True))
    numbers = {name: [x for x in kept.get(name, []) if isinstance(x, float)] for name in summarized}
    whole = {name: column for name, column in numbers.items() if len(column) == len(rows) > 1}
    for label, summarize in _SUMMARIES.items():
        rows.append((label, *(summarize(whole[name]) if name in whole else None for name in kept)))
    rows = [row for row in rows if any(row[1:])]
    return f"{title}\n\n{table(['Workload', *kept], rows)}\n" if rows else ""


def _time(runner: str) -> Column:
    def read(comparison: Comparison) -> Cell:
        ms = comparison.ms(runner)
        return f"**{_text(ms)}**" if runner == comparison.best_peer() else ms

    return read


def time_columns() -> dict[str, Column]:
    """Each runner's milliseconds, with the best peer in bold, and compiled lamina's lead."""
    times = {runner.title: _time(name) for name, runner in RUNNERS.items()}
    return times | {RATIO: Comparison.speedup_over_best_peer}


def doubts(comparisons: Sequence[Comparison]) -> str:
    """Paragraphs that name the disturbed runs and the failed ones."""
    text = ""
    disturbed = [
        f"`{comparison.workload}` ({RUNNERS[name].title})"
        for comparison in comparisons
        for name in comparison.runs
        if (run := comparison.fastest(name)) and run["foreign_cores"] > _MOST_FOREIGN_CORES
    ]
    if disturbed:
        text += f"Other processes were busy during {', '.join(disturbed)}.\n\n"
    if failed := [f"`{c.workload}`" for c in comparisons if c.problems]:
        text += f"A run failed or gave other results on {', '.join(failed)}.\n\n"
    return text


def _start(runner: str, cold: bool) -> Column:
    return lambda comparison: comparison.start_s(runner, cold)


def _memory(runner: str) -> Column:
    return lambda comparison: comparison.peak_mib(runner)


def speed_tables(comparisons: Sequence[Comparison]) -> str:
    """The times of steps, the times of starts, and memory; then what casts doubt on them."""
    times = time_columns()
    times["Stock / lamina eager"] = lambda comparison: comparison.speedup("eager", "torch")
    starts = {
        f"{RUNNERS[name].title}, {'cold' if cold else 'warm'}": _start(name, cold)
        for name in ("graph", "torch-compile")
        for cold in (True, False)
    }
    memory = {runner.title: _memory(name) for name, runner in RUNNERS.items()}
    sections = {
        "Milliseconds for a step; the best peer is in bold.": times,
        "Seconds for the first three calls.": starts,
        "Peak resident memory of the process, in MiB.": memory,
    }
    text = "".join(section(title, columns, comparisons) for title, columns in sections.items())
    return (text + doubts(comparisons)).removesuffix("\n")
