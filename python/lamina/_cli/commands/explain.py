"""Run a model in graph mode, and report its graphs, kernels and breaks by source line."""

import argparse
import contextlib
import functools
import sys
from typing import Any

import lamina
from lamina._cli import diagnostics, models
from lamina.program._call import Call, losses_and_outputs
from lamina.program._specs import TensorSpec

_DEFAULT_SIZES = (2, 3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.usage = "%(prog)s MODEL [--input SPEC ...] [option ...]"
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="FILE.py:NAME or PACKAGE:NAME, where NAME is a function, a module, or a module class "
        "that needs no arguments; a built-in model, such as hrnet_w32; or a run of lamina train",
    )
    models.add_arguments(parser, "the values of a dynamic size in the two calls (default: 2:3)")
    parser.epilog = (
        "The model is called twice, on random floats and on integers that are 1. "
        "example: lamina explain model.py:Net --input 'f32[8,3,32,32]'"
    )


def _example(spec: TensorSpec, sizes: dict[str, int]) -> lamina.Tensor:
    make = lamina.randn if spec.dtype.is_floating_point else lamina.ones
    return make(spec.shape(sizes), dtype=spec.dtype)


def _report(call: Call, ranges: dict[str, tuple[int, int]]) -> str:
    @lamina.compile
    def step(*arguments: Any) -> Any:
        differentiable = list(call.differentiable(arguments).values()) if call.train else []
        result = call.apply(arguments)
        if not call.train:
            return result
        losses, outputs = losses_and_outputs(result)
        weights = list(map(lamina.ones_like, losses or outputs))
        return result, lamina.autograd.grad(
            losses or outputs, differentiable, weights, allow_unused=True
        )

    for end in (0, 1):
        sizes = {name: ranges.get(name, _DEFAULT_SIZES)[end] for name in call.size_names}
        step(*(each.build(functools.partial(_example, sizes=sizes)) for each in call.inputs))
    return str(lamina.explain(step))


def run(arguments: argparse.Namespace) -> None:
    """Prints what `lamina.explain` gives."""
    with diagnostics.pointing_at_source(), contextlib.redirect_stdout(sys.stderr):
        report = _report(*models.prepare(arguments))
    print(report)
