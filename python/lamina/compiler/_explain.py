"""`lamina.explain`: what a compiled function has become."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._capture import _mode
from lamina._capture._function import CompiledFunction
from lamina._capture._replay import Replayer
from lamina.nn.modules.module import Module


def replayer_of(compiled: Callable[..., Any]) -> Replayer:
    """The record of a compiled function's or module's calls."""
    target = getattr(compiled, "__func__", compiled)
    if isinstance(target, Module):
        inner = vars(target).get("_compiled") or target._compiled_call_impl
        if not isinstance(inner, CompiledFunction):
            return _mode.replayer_of(target)
        target = inner
    if not isinstance(target, CompiledFunction):
        raise TypeError(f"explain takes the result of lamina.compile, but got {compiled!r}")
    return target._replayer


def graphs_of(compiled: Callable[..., Any]) -> list[_C.Graph]:
    """The graphs that a compiled function or module has run, oldest first."""
    return replayer_of(compiled).capture.graphs()


def explain(compiled: Callable[..., Any]) -> str:
    """Describes what a compiled function or module has become, in the calls made so far.

    First come the things that cost speed, each with its line, reason and what to change: breaks,
    fallbacks to the host, recompilations, and what keeps calls from being replayed. Then each
    graph's steps are listed by source line.
    """
    replayer = replayer_of(compiled)
    capture = replayer.capture
    graphs = [graph.steps() for graph in capture.graphs()]
    fallbacks = {(at, name) for steps in graphs for kind, name, at in steps if kind == "host"}
    lines = [
        *(
            f"the graph broke {count} time(s){place} because {_with_advice(reason)}"
            for place, reason, count in sorted(capture.breaks())
        ),
        *(
            f"`{name}` falls back to the host{at and ' at ' + at} because {_NO_KERNEL}"
            for at, name in sorted(fallbacks)
        ),
        *(
            f"it was compiled again {count} time(s){place} because {_with_advice(reason)}"
            for place, reason, count in sorted(capture.recompilations())
        ),
    ]
    if (obstacle := replayer.obstacle()) is not None:
        place, reason = obstacle
        lines.append(f"calls are not replayed{place} because {_with_advice(reason)}")
    if replayer.replays:
        lines.append(f"{replayer.replays} call(s) were replayed, without running their Python")
    for number, steps in enumerate(graphs, start=1):
        kinds = Counter(kind for kind, _, _ in steps)
        summary = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        lines.append(f"graph {number}: {summary or 'no steps'}")
        for (kind, name, location), count in Counter(steps).items():
            lines.append(f"  {count:4} x {kind:11}{name:39} {location}".rstrip())
    return "\n".join(lines) or "no graph has run yet"


_NO_KERNEL = "the op has no kernel\n  -> it stays in the graph, but a GPU waits for it"


def _with_advice(reason: str) -> str:
    cause, _, advice = reason.partition("; ")
    return f"{cause}\n  -> {advice}" if advice else cause
