"""Run a program that `lamina compile` wrote, on inputs from NumPy's files."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import lamina
from lamina._cli import flags
from lamina._core import _types
from lamina.program._program import Program, load_program, named_leaves
from lamina.serialization._atomic import replacing
from lamina.utils._pytree import tree_unflatten


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.usage = "%(prog)s FILE [--input X.npy ...] [-o OUT] [option ...]"
    parser.add_argument(
        "program", metavar="FILE", help="it holds machine code, so it must be trusted"
    )
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="X.npy",
        help="the next tensor of the arguments; a list, tuple or dict takes one file for each of "
        "its tensors, and bfloat16 or float8 is read from float32",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="a .npy file for a result of one tensor, or a .npz file for all (default: print them)",
    )
    parser.add_argument(
        "--info", action="store_true", help="show what it takes and gives, and stop"
    )
    parser.add_argument("--device", type=flags.device, help="default: the one it was compiled for")
    parser.add_argument(
        "--seed",
        type=flags.integer(0, 2**64 - 1),
        default=0,
        metavar="N",
        help="for random ops (default: 0)",
    )
    parser.epilog = "example: lamina exec net.lamina --input images.npy -o logits.npy"


def _read(path: str, expected: str, device: lamina.device) -> lamina.Tensor:
    with open(path, "rb") as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
            tensor = lamina.tensor(array.astype(array.dtype.newbyteorder("="), copy=False))
        except (ValueError, TypeError, MemoryError) as error:
            raise ValueError(f"'{path}' is not a .npy file of numbers: {error}") from None
    for dtype in _types.NOT_IN_NUMPY:
        if expected.startswith(f"{dtype._traits.short_name}[") and tensor.dtype is lamina.float32:
            tensor = tensor.to(dtype)
    return tensor.to(device)


def _arguments(program: Program, paths: list[str]) -> dict[str, Any]:
    inputs = [leaf for name, types in program._types.items() for leaf in named_leaves(types, name)]
    if len(paths) != len(inputs):
        listed = ", ".join(f"{name}: {spelled}" for name, spelled in inputs)
        raise ValueError(
            f"the program takes {len(inputs)} tensor(s) ({listed}), with one --input each, "
            f"but got {len(paths)}"
        )
    tensors = [
        _read(path, spelled, program.device)
        for path, (_, spelled) in zip(paths, inputs, strict=True)
    ]
    arguments: dict[str, Any] = tree_unflatten(tensors, program._types)
    return arguments


def _write(path: str, outputs: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {
        name: (value.float() if value.dtype in _types.NOT_IN_NUMPY else value).cpu().numpy()
        for name, value in outputs.items()
        if isinstance(value, lamina.Tensor)
    }
    is_archive = Path(path).suffix == ".npz"
    if not is_archive and len(arrays) != 1:
        raise ValueError(f"the program gives {len(arrays)} tensors, so -o needs a .npz file")
    with replacing(path) as temporary, open(temporary, "wb") as file:
        if is_archive:
            np.savez(file, **arrays)
        else:
            np.save(file, *arrays.values())


def run(arguments: argparse.Namespace) -> None:
    """Runs the program once."""
    program = load_program(arguments.program, arguments.device)
    if arguments.info:
        print(repr(program).removeprefix("<Program ").removesuffix(">"))
        return
    given = _arguments(program, arguments.input)
    before = {
        path: leaf for name, value in given.items() for path, leaf in named_leaves(value, name)
    }
    versions = {path: leaf._version for path, leaf in before.items()}
    lamina.manual_seed(arguments.seed)
    result = program(**given)
    outputs = {} if result is None else dict(named_leaves(result, "result"))
    # What the program has done to its arguments is an output too.
    for name, value in given.items():
        for path, leaf in named_leaves(value, name):
            if leaf is not before.get(path, object()) or leaf._version != versions[path]:
                outputs[path] = leaf
    if arguments.output:
        _write(arguments.output, outputs)
        return
    for name, value in outputs.items():
        print(f"{name} = {value!r}")
