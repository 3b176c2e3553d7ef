"""The tensors that a module owns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeGuard

from lamina import _C, _core
from lamina._core import _overrides, _types
from lamina._core._parameter import Parameter
from lamina._core._tensor import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"]


class Buffer(Tensor):
    """A tensor that a module registers as a buffer when it is assigned."""

    persistent: bool
    __torch_function__ = _overrides.exempt

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        self = _C.TensorBase.__new__(cls, _core.empty(0) if data is None else data)
        self.requires_grad = data is not None and data.requires_grad
        self.persistent = persistent
        return self


class UninitializedTensorMixin(Tensor):
    """A tensor whose shape is not known yet. It holds no elements, and no op takes it."""

    cls_to_become: ClassVar[type[Tensor]]
    # What does not depend on the shape. The first two are the accessors of properties.
    _ALLOWED = frozenset([
        "__get__", "__set__", "__hash__", "bfloat16", "char", "copy_", "cpu", "cuda", "double",
        "float", "get_device", "half", "int", "is_complex", "is_floating_point", "long",
        "requires_grad_", "short", "size", "to",
    ])  # fmt: skip
    _pickles_itself = True

    def materialize(
        self,
        shape: Sequence[int],
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        """Makes this very object an ordinary tensor of that shape, with no values set."""
        self.data = self.data.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(
            "an uninitialized parameter or buffer has no shape; call its module once, or load a "
            "state dict into it"
        )

    def share_memory_(self) -> NoReturn:
        raise RuntimeError("an uninitialized parameter or buffer has no memory to share")

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func.__name__ not in cls._ALLOWED:
            raise ValueError(
                f"Attempted to use an uninitialized parameter in {func.__name__}; call its module "
                "once, or load a state dict into it"
            )
        return _overrides.exempt(func, types, args, kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self) or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = type(self)(self.requires_grad, self.device, self.dtype)
        vars(result).update(vars(self))
        return result


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether it is a parameter or buffer that waits for its shape."""
    return isinstance(param, UninitializedTensorMixin)


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[misc]
    """A `Parameter` once it is materialized. Until then only its device and dtype can change."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
    ) -> Self:
        return Tensor._make_subclass(cls, _core.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin):
    """A `Tensor` once it is materialized. A module registers one that it is assigned."""

    cls_to_become = Tensor
    persistent: bool

    def __new__(
        cls,
        requires_grad: bool = False,
        device: _types.DeviceLike | None = None,
        dtype: _types.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        self = Tensor._make_subclass(cls, _core.empty(0, device=device, dtype=dtype), requires_grad)
        self.persistent = persistent
        return self
