"""Report devices and libraries, and check the libraries against generated kernels on each GPU."""

import argparse
import functools
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import lamina
import lamina.nn.functional as F
from lamina import _C, Tensor
from lamina._core import _types
from lamina.compiler._explain import graphs_of
from lamina.cuda._libraries import settings

# A precision's dtype, and how far two results may differ, relative to the largest value.
_PRECISIONS = {
    "float32": (_types.float32, 1e-4),
    "tf32": (_types.float32, 5e-3),
    "float16": (_types.float16, 5e-3),
    "bfloat16": (_types.bfloat16, 3e-2),
    "float64": (_types.float64, 1e-11),
}


@dataclass(frozen=True)
class _Probe:
    """A use of a library. Its gradients are checked with it."""

    name: str
    function: Callable[..., Tensor]
    shapes: tuple[tuple[int, ...], ...]


# Sizes differ from each other, so that a transposed operand or a flipped filter shows.
_PROBES = (
    _Probe("matmul", lamina.matmul, ((24, 40), (40, 16))),
    _Probe("matmul, odd and offset", lambda a, b: a[:, 1:] @ b.T, ((7, 14), (5, 13))),
    _Probe("matmul, batched", lamina.matmul, ((3, 1, 8, 24), (2, 24, 16))),
    _Probe("linear", F.linear, ((24, 40), (16, 40), (16,))),
    _Probe("conv1d", functools.partial(F.conv1d, padding=1), ((2, 8, 11), (16, 8, 3))),
    _Probe("conv2d", functools.partial(F.conv2d, padding=1), ((2, 8, 7, 6), (16, 8, 3, 2), (16,))),
    _Probe(
        "conv2d, strided and grouped",
        functools.partial(F.conv2d, stride=(2, 1), dilation=(1, 2), groups=3),
        ((2, 6, 9, 8), (9, 2, 3, 2)),
    ),
    _Probe("conv3d", F.conv3d, ((2, 4, 4, 5, 6), (8, 4, 2, 3, 2))),
)


def _compute(probe: _Probe, dtype: _types.dtype, device: str) -> tuple[list[Tensor], _C.Graph]:
    """The result and the gradients for fixed data, and the graph that gave them."""
    rng = np.random.default_rng(0)

    def draw(shape: tuple[int, ...]) -> Tensor:
        return lamina.tensor(rng.standard_normal(shape), dtype=dtype, device=device)

    @lamina.compile(fullgraph=True, dynamic=False)
    def with_gradients(*inputs: Tensor) -> list[Tensor]:
        result = probe.function(*inputs)
        weights = draw(result.shape)
        return [result.detach(), *lamina.autograd.grad([result], inputs, [weights])]

    results = with_gradients(*(draw(shape).requires_grad_() for shape in probe.shapes))
    return [result.cpu().double() for result in results], graphs_of(with_gradients)[-1]


def _difference(actual: list[Tensor], expected: list[Tensor]) -> float:
    pairs = ((a.numpy(), b.numpy()) for a, b in zip(actual, expected, strict=True))
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def _check(probe: _Probe, precision: str, device: str) -> tuple[str, str]:
    """A verdict, and an explanation unless it is "ok"."""
    dtype, tolerance = _PRECISIONS[precision]
    tf32 = precision == "tf32"
    with settings(cublas_enabled=False, cudnn_enabled=False):
        generated, _ = _compute(probe, dtype, device)
    with settings(matmul_tf32=tf32, convolution_tf32=tf32):
        library, graph = _compute(probe, dtype, device)
        refusals = graph.refusals()
    on_cpu, _ = _compute(probe, dtype, "cpu")
    for what, difference in (
        ("the generated kernel differs from the CPU", _difference(generated, on_cpu)),
        ("the library differs from the generated kernel", _difference(library, generated)),
    ):
        if not difference <= tolerance:
            return "FAILED", f"{what} by {difference:.1e}, where {tolerance:.0e} is allowed"
    if refusals:
        return "generated", f"generated kernels stand in, since {refusals[0]}"
    return "ok", ""


def _check_device(device: str) -> int:
    """Prints a table of verdicts and their explanations, and returns the number of failures."""
    print(f"\n{device:30}" + "".join(f"{name:11}" for name in _PRECISIONS).rstrip())
    failures = 0
    notes: dict[str, list[str]] = {}
    for probe in _PROBES:
        row = f"  {probe.name:28}"
        for precision in _PRECISIONS:
            try:
                verdict, note = _check(probe, precision, device)
            except RuntimeError as error:
                verdict, note = "FAILED", str(error)
            row += f"{verdict:11}"
            failures += verdict == "FAILED"
            if note:
                notes.setdefault(note, []).append(f"{probe.name} in {precision}")
        print(row.rstrip(), flush=True)
    for note, (first, *others) in notes.items():
        print(f"  {first}{f' and {len(others)} more' if others else ''}: {note}")
    return failures


def _facts() -> Iterator[tuple[str, str]]:
    yield "lamina", lamina.__version__
    yield "Python", f"{platform.python_version()}, with NumPy {np.__version__}"
    yield "cpu", f"{platform.machine()}, {lamina.get_num_threads()} threads"
    for name, (path, version, problem) in _C.cuda.describe_libraries().items():
        yield name, f"not usable: {problem}" if problem else f"{version} at {path}"
    for index in range(lamina.cuda.device_count()):
        name, major, minor, memory, processors = lamina.cuda.get_device_properties(index)
        yield (
            f"cuda:{index}",
            f"{name}, sm_{major}{minor}, {processors} multiprocessors, {memory / 2**30:.1f} GiB",
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument(
        "--gpu", type=int, action="append", metavar="INDEX", help="check this GPU (default: all)"
    )


def run(arguments: argparse.Namespace) -> None:
    """Raises if a check fails. A missing driver or library is reported, but is no failure."""
    for subject, fact in _facts():
        print(f"{subject:10}{fact}", flush=True)
    indices = arguments.gpu or range(lamina.cuda.device_count())
    for index in indices:
        lamina.cuda.get_device_properties(index)  # Raises if there is no such GPU.
    failures = sum(_check_device(f"cuda:{index}") for index in indices)
    if failures:
        raise RuntimeError(f"{failures} of the checks failed")
    print("\nAll checks passed." if indices else "\nThere is no GPU to check.")
