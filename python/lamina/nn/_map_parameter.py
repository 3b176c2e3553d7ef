"""What stands for a `MapTensor` among the parameters of a model."""

from __future__ import annotations

import copy
import threading
from typing import Any, Self

import numpy as np

from lamina import _C
from lamina._core._marks import pure
from lamina._core._tensor import Tensor
from lamina._core._undo.log import outside_arms
from lamina.nn.parameter import Parameter


class _Lock:
    """A compiled call may hold it while an earlier op may yet fail, but not in a staged arm."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    @pure
    def __enter__(self) -> None:
        outside_arms("uses a MapTensor, whose keys cannot depend on the path")
        self._lock.acquire()

    @pure
    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class MapParameter(Parameter):
    """Has the dtype and device of the map's rows, but no elements.

    `grad` has a row for each key that was looked up. A key's gradient is in one of them, and its
    repeats are zeros, so code that scales or clips gradients in place needs no special case.
    """

    core: _C.Map
    # For calls that change the map. They take several ops, between which other threads may run.
    lock: _Lock
    _pickles_itself = True

    def __new__(cls, mean: Tensor, std: float, seed: int, requires_grad: bool) -> Self:
        self = super().__new__(cls, mean.new_empty(0, *mean.shape), requires_grad)
        self.core = _C.new_map(mean, std, seed)
        self.lock = _Lock()
        return self

    def share_memory_(self) -> Self:
        raise NotImplementedError("a MapTensor cannot be shared between processes")

    @property
    def grad(self) -> Tensor | None:
        return self.core.gradient()[0] if self.core.has_gradient() else None

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is None:
            self.core.clear_gradient()
        elif (rows := self.grad) is not None and rows.shape == value.shape:
            rows.data = value
        else:
            raise RuntimeError("the gradient of a MapTensor can only come from looking up its keys")

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        """`Module.to` converts parameters in this way, and the rows follow."""
        if value.shape != self.shape:
            raise RuntimeError("the rows of a MapTensor are set by key, as in `m[keys] = rows`")
        vars(_C.TensorBase)["data"].fset(self, value)
        self.core.convert(value.dtype, value.device)

    def rows_of(self, keys: Tensor) -> Tensor:
        """The rows of `keys`, without inserting any and without a history."""
        with self.lock:
            return self.core.get(keys, False, None)

    def keyed_gradient(self) -> tuple[Tensor, Tensor] | None:
        """Each key that has a gradient, in ascending order, and a copy of its row."""
        if not self.core.has_gradient():
            return None
        rows, slots, keys = self.core.gradient()
        used = slots.nonzero()[:, 0]
        used = used[keys[used].argsort()]
        return keys[used], rows[used]

    def replace(self, keys: Tensor, rows: Tensor, seed: int) -> None:
        """Keys that stay are not erased in between, so that they keep their optimizer state."""
        with self.lock:
            self.core.set_seed(seed)
            stale = np.setdiff1d(self.core.keys().numpy(), keys.cpu().numpy())
            self.core.erase(_C.share_array(stale))
            self.core.set(keys, rows)

    def __repr__(self) -> str:
        return f"Parameter for the rows of a MapTensor, each {list(self.shape[1:])} of {self.dtype}"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        keys = self.core.keys()
        arguments = (*self.core.initializer(), self.requires_grad)
        return type(self), arguments, (keys, self.rows_of(keys))

    def __setstate__(self, state: tuple[Tensor, Tensor]) -> None:
        self.core.set(*state)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        _, arguments, state = self.__reduce_ex__(None)
        result = memo[id(self)] = type(self)(*arguments)
        result.__setstate__(state)
        return result


def drop_or_zero_grad(parameter: Tensor, set_to_none: bool) -> None:
    """A map's gradient is always dropped, since its rows belong to the keys of one step."""
    if set_to_none or isinstance(parameter, MapParameter):
        parameter.grad = None
    elif (grad := parameter.grad) is not None:
        grad.detach_().zero_()
