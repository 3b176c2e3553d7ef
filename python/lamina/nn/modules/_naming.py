"""Finds the name that a module has for a tensor, for messages about devices."""

import inspect
from typing import Any

from lamina._core._tensor import Tensor
from lamina.nn.modules._devices import tensors_in


def _name_within(root: Any, tensor: Tensor) -> str | None:
    for path, module in root.named_modules():
        # The wrapper of a compiled module is left out, so that both modes give one name.
        prefix = f"{path}.".replace("_orig_mod.", "") if path else ""
        for kind, attributes in (
            ("parameter", module._parameters),
            ("buffer", module._buffers),
            ("attribute", vars(module)),
        ):
            for name, value in attributes.items():
                for subscripts, candidate in tensors_in(value):
                    if candidate is tensor:
                        return f"{kind} '{prefix}{name}{subscripts}'"
    return None


def name_tensor(module_type: type[Any], tensor: Tensor) -> str | None:
    """Names a tensor, or the one it is a view of, from the outermost running module that has it."""
    running: dict[int, Any] = {}
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if isinstance(owner, module_type) and "_modules" in vars(owner):
            running.pop(id(owner), None)
            running[id(owner)] = owner
        frame = frame.f_back
    for wanted in (tensor, tensor._base):
        for module in reversed(running.values()):
            if wanted is not None and (name := _name_within(module, wanted)):
                return name
    return None
