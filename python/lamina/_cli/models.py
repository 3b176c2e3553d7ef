"""The model that a command line names, and the flags that `compile` and `explain` share."""

import argparse
import re
from collections.abc import Mapping
from typing import Any

import lamina
from lamina import nn
from lamina._cli import model_file, pretrained, run_export, transfer
from lamina.amp._levels import LEVELS, initialize
from lamina.program import _specs
from lamina.program._call import Call, FunctionModule, Invoke, invoke_plainly

_HALF_TYPES = {
    "float16": lamina.float16,
    "bfloat16": lamina.bfloat16,
    "fp16": lamina.float16,
    "bf16": lamina.bfloat16,
}


def _size_range(text: str) -> tuple[str, tuple[int, int]]:
    match = re.fullmatch(r"(\w+)=(\d{1,15}):(\d{1,15})", text, re.ASCII)
    if match and 1 <= int(match[2]) < int(match[3]):
        return match[1], (int(match[2]), int(match[3]))
    raise argparse.ArgumentTypeError(
        f"must be NAME=MIN:MAX with 1 <= MIN < MAX, as in N=1:64, but got {text!r}"
    )


def add_arguments(parser: argparse.ArgumentParser, range_help: str) -> None:
    """Declares the flags that say how the model is called."""
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="SPEC",
        help="the type of the next argument: 'f32[8,3,32,32]'; with a dynamic size, 'f32[N,3]' or "
        "'f32[32*H]'; a list, tuple or dict, '[f32[2],f32[4]]' or '{ids: i64[2]}'; by keyword, "
        "'mask=bool[8]'",
    )
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        type=_size_range,
        metavar="N=MIN:MAX",
        help=range_help,
    )
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="a checkpoint of lamina or PyTorch, a safetensors file, a run, or a name on Hugging "
        "Face (default: the model's own weights, with seed 0)",
    )
    parser.add_argument(
        "--train",
        action="store_true",
        help="put a module in training mode, and include the gradients",
    )
    parser.add_argument(
        "--amp",
        choices=(*LEVELS, *_HALF_TYPES),
        metavar="LEVEL",
        help="mixed precision, O0 (float32, the default) to O3; float16 or bfloat16 means O1 in it",
    )
    parser.add_argument(
        "--amp-dtype",
        choices=("float16", "bfloat16"),
        help="the half type of O1 to O3 (default: float16)",
    )
    parser.add_argument(
        "--as-torch", action="store_true", help="let the model's file import lamina as torch"
    )


def _built_in(name: str, state: Mapping[str, Any]) -> nn.Module:
    from lamina.vision.models._registry import CLASSIFIERS, DETECTORS

    if name in DETECTORS:
        return DETECTORS[name]()
    if name not in CLASSIFIERS:
        raise ValueError(
            f"MODEL must be a run, FILE.py:NAME or one of {', '.join(CLASSIFIERS | DETECTORS)}, "
            f"but got '{name}'"
        )
    # A checkpoint shows how many classes and channels the model was trained with.
    options = {}
    state = transfer.unwrapped(dict(state), {"bn1.weight", "fc.weight", "classifier.weight"})[0]
    for key, option, dim in (
        ("conv1.weight", "in_channels", 1),
        ("fc.weight", "num_classes", 0),
        ("classifier.weight", "num_classes", 0),
    ):
        if getattr(state.get(key), "ndim", 0) > 1:
            options[option] = state[key].shape[dim]
    return CLASSIFIERS[name](**options)


def _load(model: nn.Module, state: dict[str, Any]) -> None:
    children = list(model.children())
    inner, _ = transfer.unwrapped(state, model.state_dict())
    is_of_child = isinstance(model, FunctionModule) and len(children) == 1
    if is_of_child and inner.keys().isdisjoint(model.state_dict()):
        model = children[0]
        inner, _ = transfer.unwrapped(state, model.state_dict())
    model.load_state_dict(inner)


def _set_precision(model: nn.Module, amp: str | None, amp_dtype: str | None) -> None:
    if amp_dtype and amp not in LEVELS[1:]:
        raise ValueError("--amp-dtype needs --amp O1, O2 or O3")
    if amp is not None:
        level, half = (amp, amp_dtype or "float16") if amp in LEVELS else ("O1", amp)
        initialize(model, (), level, dtype=_HALF_TYPES[half])


def _model(arguments: argparse.Namespace, has_inputs: bool) -> tuple[nn.Module, Invoke]:
    if arguments.model.endswith(".py"):
        raise ValueError(f"say what to take from the file, as in {arguments.model}:NAME")
    if arguments.as_torch:
        lamina.install_as_torch()
    state = pretrained.read(arguments.weights).state if arguments.weights else None
    lamina.manual_seed(0)
    if ":" in arguments.model:
        model, invoke = model_file.load(arguments.model, has_inputs)
    else:
        model, invoke = _built_in(arguments.model, state or {}), invoke_plainly
    if state is not None:
        _load(model, state)
    return model, invoke


def prepare(arguments: argparse.Namespace) -> tuple[Call, dict[str, tuple[int, int]]]:
    """The call that the flags describe, and the declared ranges of its dynamic sizes."""
    run = run_export.run_named(arguments)
    ranges: run_export.Ranges = {}
    if run is not None:
        model, texts, ranges = run_export.prepare(run, arguments)
    inputs = [_specs.parse(text) for text in (arguments.input if run is None else texts)]
    ranges |= dict(arguments.range)
    if unknown := ranges.keys() - _specs.size_names(inputs):
        raise ValueError(
            f"--range names {', '.join(sorted(unknown))}, which no --input has as a size"
        )
    invoke: Invoke = invoke_plainly
    if run is None:
        model, invoke = _model(arguments, bool(inputs))
    if not isinstance(model, FunctionModule):
        model.train(arguments.train)
    _set_precision(model, arguments.amp, arguments.amp_dtype)
    return Call(model, inputs, arguments.train, invoke), ranges
