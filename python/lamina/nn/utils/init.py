"""Building a module without initializing it."""

import inspect
from typing import Any

from lamina.nn.modules.module import Module

__all__ = ["skip_init"]


def skip_init[M: Module](module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """`module_cls(*args, **kwargs)`, but its parameters and buffers have no values set.

    The class must take a `device`, and make all its tensors there.
    """
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: expected a Module, but got {module_cls}")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: {module_cls.__name__} must take a 'device' argument")
    device = kwargs.get("device", "cpu")
    return module_cls(*args, **{**kwargs, "device": "meta"}).to_empty(device=device)
