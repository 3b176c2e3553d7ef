"""The class of a module's weights. Files and graph mode know it, and so it lies below `nn`."""

from typing import Any, Self, cast

from lamina import _C
from lamina._core import _overrides
from lamina._core._functions.creation import empty
from lamina._core._tensor import Tensor


class _ParameterMeta(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return super().__instancecheck__(instance) or (
            cls is Parameter and isinstance(instance, Tensor) and hasattr(instance, "_is_param")
        )


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A leaf tensor that shares memory with `data`. A module registers one that it is assigned.

    Ops on it give plain tensors. If `data` is of a subclass that survives ops, the result keeps
    that class, and `isinstance` takes it for a parameter.
    """

    __torch_function__ = _overrides.exempt

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if not isinstance(data, Tensor) or not _C.overrides.overriding((data,)):
            return _C.TensorBase.__new__(cls, empty(0) if data is None else data, requires_grad)
        leaf = data.detach()
        if type(leaf) is not type(data):
            raise RuntimeError(
                f"a {type(data).__name__} can be a Parameter only if detach() keeps its class, "
                f"but that gave a {type(leaf).__name__}"
            )
        vars(leaf)["_is_param"] = True
        return cast("Self", leaf.requires_grad_(requires_grad))

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = super().__deepcopy__(memo)
        result.grad = None
        return result


Parameter.__module__ = "lamina.nn.parameter"
