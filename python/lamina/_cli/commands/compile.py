"""Compile a model ahead of time: to IR at any stage, to LLVM IR or PTX, or to a program file."""

import argparse
import contextlib
import math
import os
import sys
from pathlib import Path

from lamina import _C
from lamina._cli import diagnostics, models, pretrained, progress, saved_run, transfer
from lamina.program import _ptx
from lamina.program._export import export
from lamina.serialization._atomic import replacing

_STAGES = ("traced", "typed", "fused", "llvm", "ptx", "dot", "program")
_SUFFIXES = {".ll": "llvm", ".ptx": "ptx", ".dot": "dot", ".lamina": "program"}
_MOST_PRINTED_ELEMENTS = 2**18


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.usage = "%(prog)s MODEL [--input SPEC ...] [--emit STAGE] [-o FILE] [option ...]"
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a run of lamina train, which needs no --input; FILE.py:NAME or PACKAGE:NAME, where "
        "NAME is a function, a module, or a module class that needs no arguments; a built-in "
        "model, such as hrnet_w32; a .mlir file; or a program",
    )
    models.add_arguments(
        parser, "the values of a dynamic size (default: all from 1 to 2**20 that the model takes)"
    )
    parser.add_argument(
        "--target",
        help="cpu, which is this processor; x86-64-v2, -v3 or -v4, for any processor of that "
        "level; or a GPU such as sm_80 or sm_90, which need not be present (default: cpu, or "
        "sm_80 for PTX)",
    )
    parser.add_argument(
        "--emit",
        choices=_STAGES,
        metavar="STAGE",
        help="traced, typed or fused for MLIR; llvm or ptx for the kernels; dot for Graphviz; "
        "program for `lamina exec` (default: fused, unless FILE is .ll, .ptx, .dot or .lamina)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.add_argument(
        "--embed-weights",
        action="store_true",
        help=f"put weights in MLIR even if they have over {_MOST_PRINTED_ELEMENTS:,} elements",
    )
    parser.epilog = (
        "example: lamina compile resnet18 --input 'f32[N,3,224,224]' --emit program -o net.lamina"
    )


def _note(text: str) -> None:
    progress.erase()
    print(f"lamina compile: note: {text}", file=sys.stderr)


def _stored_source(arguments: argparse.Namespace) -> _C.program.Source:
    """From a file of IR, or a program."""
    for flag in ("input", "range", "train", "amp", "amp_dtype", "as_torch"):
        if getattr(arguments, flag):
            raise ValueError(
                f"--{flag.replace('_', '-')} is for a Python model, but {arguments.model} has "
                "been traced already"
            )
    path = Path(arguments.model)
    if path.suffix == ".mlir":
        source = _C.program.parse(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), bytes(path))
    else:
        source = _C.program.read_source(bytes(path))
    if not arguments.weights:
        return source
    names = {name for name, *_ in source.weights()}
    state, _ = transfer.unwrapped(pretrained.read(arguments.weights).state, names)
    for name, dtype, shape, _ in source.weights():
        if getattr(state.get(name), "shape", None) != shape:
            raise ValueError(f"'{arguments.weights}' has no tensor '{name}' of sizes {list(shape)}")
        source.set_weight(name, state[name].detach().to(dtype).contiguous())
    return source


def _source(arguments: argparse.Namespace) -> _C.program.Source:
    suffix = Path(arguments.model).suffix
    is_traced = os.path.isfile(arguments.model) and not saved_run.is_run(arguments.model)
    if suffix in (".mlir", ".lamina") or (suffix != ".py" and is_traced):
        return _stored_source(arguments)
    source, notes = export(*models.prepare(arguments))
    for note in notes:
        _note(note)
    return source


def _program(source: _C.program.Source, target: str) -> bytes:
    if missing := [name for name, _, _, has_value in source.weights() if not has_value]:
        raise ValueError(
            f"the IR has no values for {len(missing)} weights, such as '{missing[0]}'; give "
            "--weights, or print the IR with --embed-weights"
        )
    content, why_no_code = source.program(target)
    if why_no_code:
        _note(f"this program will not run from C++, because {why_no_code}")
    return content


def _text(source: _C.program.Source, stage: str, target: str, embed_weights: bool) -> str:
    if stage == "ptx":
        return _ptx.join(source.ptx(target))
    if stage in ("llvm", "dot"):
        return source.llvm(target) if stage == "llvm" else source.dot(target)
    elements = sum(math.prod(shape) for _, _, shape, _ in source.weights())
    return source.ir(target, stage, embed_weights or elements <= _MOST_PRINTED_ELEMENTS)


def _choose_target(target: str | None, stage: str) -> str:
    target = target or ("sm_80" if stage == "ptx" else "cpu")
    if target.startswith("x86-64"):
        os.environ["LAMINA_CPU"], target = target, "cpu"
    if stage == "ptx" and target == "cpu":
        raise ValueError("--emit ptx needs a GPU as its --target, such as sm_90")
    _C.program.check_target(target)
    return target


def run(arguments: argparse.Namespace) -> None:
    """Compiles. Only the result goes to standard output, and a file is replaced atomically."""
    output = None if arguments.output == "-" else arguments.output
    stage = arguments.emit or _SUFFIXES.get(Path(output or "").suffix, "fused")
    target = _choose_target(arguments.target, stage)
    if stage == "program" and output is None and sys.stdout.isatty():
        raise ValueError("a program is binary; write it to a file with -o FILE")
    if arguments.embed_weights and stage not in _STAGES[:3]:
        raise ValueError("--embed-weights is for --emit traced, typed or fused")

    with diagnostics.pointing_at_source(), contextlib.redirect_stdout(sys.stderr):
        with progress.stage("tracing", 0, 2):
            source = _source(arguments)
        with progress.stage("compiling", 1, 2):
            if stage == "program":
                content = _program(source, target)
            else:
                content = _text(source, stage, target, arguments.embed_weights).encode()
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        with replacing(output) as temporary:
            Path(temporary).write_bytes(content)
