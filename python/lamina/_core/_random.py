"""Generators of random numbers.

A generator is a seed and an offset that counts its draws. Each element of a draw is a function of
those two and its position (Philox), so both modes and all devices give the same values, and one
default generator serves them all.
"""

from __future__ import annotations

import contextlib
import operator
import os
import struct
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lamina import _C
from lamina._core import _types
from lamina._core._marks import RuntimeScalar, pure
from lamina._core._undo.log import note_attribute

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "Generator",
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_STATE = struct.Struct("<Qq")  # The seed and the offset.
_uses_offset = RuntimeScalar("_offset")
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class Generator:
    """A stream of random numbers. It may be used from several threads and for any device."""

    def __init__(self, device: _types.DeviceLike = "cpu") -> None:
        self.device = _types.device(device)
        self._seed = 0
        self._offset = 0

    def manual_seed(self, seed: int) -> Self:
        """Restarts the stream from a 64-bit seed."""
        seed = operator.index(seed)
        if not -(1 << 63) <= seed < 1 << 64:
            raise ValueError(f"a seed must fit in 64 bits, but got {seed}")
        self._move_to(seed % (1 << 64), 0)
        return self

    def seed(self) -> int:
        """Restarts the stream from a seed that the operating system picks, and returns it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The position in the stream, as a tensor of bytes."""
        state = _STATE.pack(*self._position())
        return _C.copy_from_array(np.frombuffer(state, np.uint8), _types.uint8, _types.CPU)

    def set_state(self, new_state: Tensor) -> Self:
        """Returns to a position that `get_state` gave."""
        if not isinstance(new_state, _C.TensorBase) or new_state.dtype is not _types.uint8:
            raise TypeError("the state of a generator is a tensor of uint8")
        if new_state.shape != (_STATE.size,):
            raise RuntimeError(
                f"the state of a generator has {_STATE.size} bytes, but got {new_state.shape}"
            )
        self._move_to(*_STATE.unpack(bytes(new_state.tolist())))
        return self

    @pure
    def _position(self) -> tuple[int, int]:
        with _lock:
            return self._seed, self._offset

    @pure
    def _move_to(self, seed: int, offset: int) -> None:
        with _lock:
            note_attribute(self, "_seed")
            note_attribute(self, "_offset")
            self._seed, self._offset = seed, offset

    def __getstate__(self) -> dict[str, Any]:
        with _lock:
            return dict(vars(self))


Generator.__module__ = "lamina.random"
default_generator = Generator()
default_generator.seed()


def _next_seed_and_offset(
    generator: Generator | None = None, device: _types.device = _types.CPU
) -> tuple[int, int]:
    """Reserves one draw, of any size. The two integers are the first operands of a random op.

    An op on "meta" draws nothing, so building a model there leaves the stream where it was.
    """
    return _reserve_draws(0 if device.type == "meta" else 1, generator)


@pure
@_uses_offset
def _reserve_draws(count: int, generator: Generator | None = None) -> tuple[int, int]:
    """The seed, and the first of `count` offsets that nothing else will use."""
    if generator is None:
        generator = default_generator
    elif not isinstance(generator, Generator):
        raise TypeError(f"generator must be a Generator, but got {type(generator).__name__}")
    with _lock:
        note_attribute(generator, "_offset")
        key, offset = generator._seed, generator._offset
        generator._offset += count
    return key - (1 << 64) if key >= 1 << 63 else key, offset


def _move_offsets(moves: list[tuple[Generator, int, int]]) -> bool:
    """Takes generators from one offset to another, unless another thread has drawn from one."""
    with _lock:
        if any(generator._offset != start for generator, start, _ in moves):
            return False
        for generator, _, end in moves:
            generator._offset = end
    return True


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, which serves every device, and returns it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the default generator from the operating system, and returns the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed of the default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the default generator, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restores a state of the default generator."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: object = None, enabled: bool = True) -> Iterator[None]:
    """Restores the default generator when the block ends, and so the streams of all `devices`."""
    position = default_generator._position()
    try:
        yield
    finally:
        if enabled:
            default_generator._move_to(*position)
