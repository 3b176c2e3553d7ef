"""The accelerator, whatever its kind. The only kind is "cuda"."""

from lamina._core import _types
from lamina.cuda import current_device as current_device_index
from lamina.cuda import (
    current_stream,
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    set_stream,
    synchronize,
)
from lamina.cuda import device as device_index
from lamina.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "device_index",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device_index",
    "set_stream",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> _types.device | None:
    """`device("cuda")`, or None if there is no GPU, which is checked in any case."""
    return _types.device("cuda") if is_available() else None
