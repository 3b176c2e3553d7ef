"""From a model to the source of a program."""

import re

from lamina import _C
from lamina._core._tensor import Tensor
from lamina.program._call import Call
from lamina.program._state import ADVICE
from lamina.program._variants import Range, find_variants


def export(call: Call, ranges: dict[str, Range]) -> tuple[_C.program.Source, list[str]]:
    """Gives the source, and notes for the user. `ranges` has those that the user has declared."""
    named = [
        (name, tensor)
        for name, tensor in call.model.state_dict(keep_vars=True).items()
        if isinstance(tensor, Tensor)
    ]
    # A weight keeps its name only if its memory is its own and has the order of a checkpoint's.
    for _, tensor in named:
        if not tensor.is_contiguous():
            tensor.data = tensor.data.contiguous()
    try:
        variants, notes = find_variants(call, ranges)
    except RuntimeError as error:
        error.args = tuple(map(_in_terms_of_programs, error.args))
        raise
    traced = [(each.region, each.traces[0], each.traces[1]) for each in variants]
    return _C.program.export(traced, call.size_names, named), notes


def _in_terms_of_programs(message: object) -> object:
    """Rewords the errors of graph mode, through which a model is traced."""
    if not isinstance(message, str):
        return message
    return re.sub(
        "this tensor has no value, because .*",
        f"this tensor was computed from the inputs of an earlier call. {ADVICE}",
        message.replace("with fullgraph=True a call", "a program"),
    )
