"""A Llama in each precision: its tokens a second beside llama.cpp, and its perplexity."""

from collections.abc import Callable, Iterator, Sequence

from tools.bench import perplexity
from tools.bench.decoding import PROMPT, WRITTEN
from tools.bench.runners import RUNNERS, Figures
from tools.bench.speed import Comparison, Race
from tools.bench.tables import Column, doubts, section

COMPETITORS = ("graph", "eager", "llama.cpp")

_Read = Callable[[Figures], float]


def compare(race: Race, precisions: Sequence[str], tables: Sequence[str]) -> Iterator[Comparison]:
    """`tables` has "speed", "perplexity" or both."""
    for precision in precisions:
        comparison = race(f"llama/{precision}", COMPETITORS if "speed" in tables else ())
        if "perplexity" in tables and not comparison.problems:
            comparison.facts["perplexity"] = perplexity.measure(precision)
        yield comparison


def _best(runner: str, read: _Read) -> Callable[[Comparison], float | None]:
    return lambda comparison: max(map(read, comparison.runs.get(runner, [])), default=None)


def _rates(read: _Read) -> dict[str, Column]:
    def ratio(comparison: Comparison) -> float | None:
        own, peer = (_best(name, read)(comparison) for name in ("graph", "llama.cpp"))
        return own / peer if own and peer and not comparison.problems else None

    rates: dict[str, Column] = {RUNNERS[name].title: _best(name, read) for name in COMPETITORS}
    return rates | {"lamina / llama.cpp": ratio}


def _perplexities(comparisons: Sequence[Comparison]) -> dict[str, Column]:
    found = {c.workload: c.facts["perplexity"] for c in comparisons if "perplexity" in c.facts}
    texts = {workload: f"{value:.3f}" for workload, value in found.items()}
    base = found.pop("llama/float32", None)
    rises = {workload: f"{value / base - 1:+.2%}" for workload, value in found.items() if base}
    return {
        "Perplexity": lambda comparison: texts.get(comparison.workload),
        "Over float32": lambda comparison: rises.get(comparison.workload),
    }


def _memory_columns(runner: str) -> dict[str, Column]:
    """Of the fastest run. The share counts the weights, and not the cached keys and values."""

    def of_fastest(read: _Read) -> Column:
        return lambda comparison: read(run) if (run := comparison.fastest(runner)) else None

    def share(run: Figures) -> float:
        return float(100 * run["weight_bytes"] / (run["median_ms"] / 1e3) / run["memory_speed"])

    title = RUNNERS[runner].title
    return {
        f"{title}, MB": of_fastest(lambda run: run["weight_bytes"] / 1e6),
        f"{title}, limit in GB/s": of_fastest(lambda run: run["memory_speed"] / 1e9),
        f"{title}, % of it": of_fastest(share),
    }


def tables(comparisons: Sequence[Comparison]) -> str:
    """Each rate is the best of its runner's rounds."""
    writing = _rates(lambda run: 1e3 / run["median_ms"])
    memory = {title: read for name in COMPETITORS for title, read in _memory_columns(name).items()}
    reading = _rates(lambda run: 1e3 * PROMPT / run["read_ms"])
    sections = {
        f"Tokens a second, writing {WRITTEN} after {PROMPT}.": writing,
        f"Tokens a second, reading {PROMPT}.": reading,
        "The weights that a written token reads, and the memory's speed just afterwards.": memory,
        "The pretrained weights, on Python's reference manual.": _perplexities(comparisons),
    }
    text = "".join(section(title, columns, comparisons) for title, columns in sections.items())
    return (text + doubts(comparisons)).removesuffix("\n")
