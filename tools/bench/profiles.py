"""Prints where the time of a compiled step goes. It runs in this process, with the usual cache."""

import functools
from collections.abc import Callable

import lamina
from lamina.profiler import profile
from tools.bench import common, decoding
from tools.bench.run import BUILDERS
from tools.bench.workloads import lamina_step

_ROWS = 25


def _print(title: str, call: Callable[[], object]) -> None:
    ms = common.measure(
        call, lambda _: 0, seconds=0.5, least_samples=2, untimed=common.RECORDING_CALLS
    )["median_ms"]
    with profile() as result:
        call()
    print(f"{title}: {ms:g} ms without the profiler\n")
    for by_layer in (False, True):
        rows = result.key_averages(group_by_layer=by_layer)
        print(rows.table(sort_by="self_cpu_time_total", row_limit=_ROWS), end="\n\n")


def print_workload(name: str) -> None:
    """By kernel, and then by kernel and layer."""
    work = BUILDERS[name](lamina)
    with lamina.set_grad_enabled(work.grad_enabled):
        _print(name, functools.partial(lamina_step(lamina, work, compiled=True), *work.inputs))


def print_decoding(precision: str) -> None:
    """Of reading the prompt, and of writing."""
    model = decoding.in_precision(decoding.random_llama(), precision)
    decoder = decoding.Decoder(model, compiled=True)
    _print(f"Reading {decoding.PROMPT} tokens in {precision}", decoder.read)
    _print(f"Writing {decoding.WRITTEN} tokens in {precision}", decoder.write)
