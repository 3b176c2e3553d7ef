"""Python's operators on tensors. An operand may be a tensor, a number or a NumPy array."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lamina import _C
from lamina._core._functions import arithmetic, conversion
from lamina._core._functions.support import ops

if TYPE_CHECKING:
    from lamina._C import Tensor

type Operator = Callable[[Tensor, Any], Tensor]


def _retry(function: Any, error: TypeError, *operands: Any) -> Any:
    """Runs when an op refuses an operand, so that the usual case pays for no test."""
    device = next(x.device for x in operands if isinstance(x, _C.TensorBase))
    if any(isinstance(x, np.ndarray) for x in operands):
        return function(
            *(
                conversion.tensor(x, device=device) if isinstance(x, np.ndarray) else x
                for x in operands
            )
        )
    if all(isinstance(x, (_C.TensorBase, numbers.Complex)) for x in operands):
        raise error
    return NotImplemented


def _forward(function: Callable[..., Tensor]) -> Operator:
    def operator(self: Tensor, other: Any) -> Tensor:
        try:
            return function(self, other)
        except TypeError as error:
            return _retry(function, error, self, other)  # type: ignore[no-any-return]

    if isinstance(function, _C.Op):
        vars(operator)["_op"] = function  # For `_overrides`, which can then skip this frame.
    return operator


def _reflected(function: Callable[..., Tensor]) -> Operator:
    def operator(self: Tensor, other: Any) -> Tensor:
        try:
            return function(other, self)
        except TypeError as error:
            return _retry(function, error, other, self)  # type: ignore[no-any-return]

    return operator


def _augmented(name: str) -> Operator:
    into = getattr(ops, name).into

    def update(self: Tensor, other: Any) -> Tensor:
        into(self, self, other)
        return self

    return _forward(update)


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    op = getattr(ops, name)
    return lambda self: op(self)


class Operators(_C.TensorBase):
    """The operators of `Tensor`."""

    __slots__ = ()
    # Makes NumPy leave `array + tensor` to the tensor.
    __array_priority__ = 1000
    __hash__ = object.__hash__

    __add__ = _forward(ops.add)
    __radd__ = _reflected(ops.add)
    __iadd__ = _augmented("add")
    __sub__ = _forward(ops.sub)
    __rsub__ = _reflected(ops.sub)
    __isub__ = _augmented("sub")
    __mul__ = _forward(ops.mul)
    __rmul__ = _reflected(ops.mul)
    __imul__ = _augmented("mul")
    __truediv__ = _forward(ops.div)
    __rtruediv__ = _reflected(ops.div)
    __itruediv__ = _augmented("div")
    __floordiv__ = _forward(ops.floor_divide)
    __rfloordiv__ = _reflected(ops.floor_divide)
    __ifloordiv__ = _augmented("floor_divide")
    __mod__ = _forward(ops.remainder)
    __rmod__ = _reflected(ops.remainder)
    __imod__ = _augmented("remainder")
    __and__ = _forward(ops.bitwise_and)
    __rand__ = _reflected(ops.bitwise_and)
    __iand__ = _augmented("bitwise_and")
    __or__ = _forward(ops.bitwise_or)
    __ror__ = _reflected(ops.bitwise_or)
    __ior__ = _augmented("bitwise_or")
    __xor__ = _forward(ops.bitwise_xor)
    __rxor__ = _reflected(ops.bitwise_xor)
    __ixor__ = _augmented("bitwise_xor")
    __lshift__ = _forward(ops.bitwise_left_shift)
    __rlshift__ = _reflected(ops.bitwise_left_shift)
    __ilshift__ = _augmented("bitwise_left_shift")
    __rshift__ = _forward(ops.bitwise_right_shift)
    __rrshift__ = _reflected(ops.bitwise_right_shift)
    __irshift__ = _augmented("bitwise_right_shift")
    __pow__ = _forward(arithmetic.pow)
    __rpow__ = _reflected(ops.pow)
    __ipow__ = _forward(lambda self, other: arithmetic.pow(self, other, out=self))
    __matmul__ = _forward(ops.matmul)
    __rmatmul__ = _reflected(ops.matmul)

    __eq__ = _forward(ops.eq)  # type: ignore[assignment]
    __ne__ = _forward(ops.ne)  # type: ignore[assignment]
    __lt__ = _forward(ops.lt)
    __le__ = _forward(ops.le)
    __gt__ = _forward(ops.gt)
    __ge__ = _forward(ops.ge)

    __neg__ = _unary("neg")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_not")
