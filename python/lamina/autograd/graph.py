"""Hooks on the tensors that autograd saves for the backward pass."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._core import Tensor, _types
from lamina._core._marks import pure

__all__ = ["disable_saved_tensors_hooks", "save_on_cpu", "saved_tensors_hooks"]

# Takes a tensor, and gives the function that gets it back.
type _Pack = Callable[[Tensor], Callable[[], Tensor]]


class _Thread(threading.local):
    refusal: str | None = None  # The message of `disable_saved_tensors_hooks`.


_thread = _Thread()


class _Packing:
    """A block in which autograd saves no tensor, but hands each to `pack`."""

    @pure
    def __init__(self, pack: _Pack) -> None:
        self._pack = pack
        self._outer: list[_Pack | None] = []

    @pure
    def __enter__(self) -> None:
        if _thread.refusal is not None:
            raise RuntimeError(_thread.refusal)
        self._outer.append(_C.swap_saved_tensor_hooks(self._pack))

    @pure
    def __exit__(self, *exception: object) -> None:
        _C.swap_saved_tensor_hooks(self._outer.pop())


def _pack_with(
    pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor], tensor: Tensor
) -> Callable[[], Tensor]:
    # The backward pass would unpack it whether or not this path is taken.
    _C.refuse_staging("it saves a tensor with saved_tensors_hooks")
    return functools.partial(unpack_hook, pack_hook(tensor))


class saved_tensors_hooks(_Packing):
    """A block in which autograd stores `pack_hook(tensor)` in place of each tensor that it needs.

    The backward pass calls `unpack_hook` on that, each time that it needs the tensor. Only the
    innermost pair of hooks applies. Writes to a tensor after it was packed are not noticed.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        super().__init__(functools.partial(_pack_with, pack_hook, unpack_hook))
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook


class save_on_cpu(saved_tensors_hooks):
    """A block whose saved tensors wait on the CPU, and go back to their devices when needed.

    The arguments change nothing: copies to any GPU go through pinned memory.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(_to_cpu, _from_cpu)


def _to_cpu(tensor: Tensor) -> tuple[_types.device, Tensor]:
    return tensor.device, tensor.cpu()


def _from_cpu(packed: tuple[_types.device, Tensor]) -> Tensor:
    device, tensor = packed
    return tensor.to(device)


class disable_saved_tensors_hooks:
    """A block that raises a `RuntimeError` with this message if hooks are, or become, active."""

    def __init__(self, error_message: str) -> None:
        self._message = error_message
        self._outer: list[str | None] = []

    @pure
    def __enter__(self) -> None:
        if _C.has_saved_tensor_hooks():
            raise RuntimeError(self._message)
        self._outer.append(_thread.refusal)
        _thread.refusal = self._message

    @pure
    def __exit__(self, *exception: object) -> None:
        _thread.refusal = self._outer.pop()
