"""NVIDIA GPUs. The driver and the libraries are loaded when they are first needed."""

import importlib
from typing import Any

from lamina._C import OutOfMemoryError
from lamina._core import _legacy, _types
from lamina.cuda import _libraries
from lamina.cuda._devices import (
    current_device,
    device,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    synchronize,
)
from lamina.cuda._memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_peak_memory_stats,
)
from lamina.cuda._random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from lamina.cuda._streams import (
    Event,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    set_stream,
    stream,
)

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "Event",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "OutOfMemoryError",
    "ShortTensor",
    "Stream",
    "StreamContext",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]

BFloat16Tensor = _legacy.tensor_type(_types.bfloat16, True)
BoolTensor = _legacy.tensor_type(_types.bool_, True)
ByteTensor = _legacy.tensor_type(_types.uint8, True)
CharTensor = _legacy.tensor_type(_types.int8, True)
DoubleTensor = _legacy.tensor_type(_types.float64, True)
FloatTensor = _legacy.tensor_type(_types.float32, True)
HalfTensor = _legacy.tensor_type(_types.float16, True)
IntTensor = _legacy.tensor_type(_types.int32, True)
LongTensor = _legacy.tensor_type(_types.int64, True)
ShortTensor = _legacy.tensor_type(_types.int16, True)

_libraries.add_pip_folders()


def __getattr__(name: str) -> Any:
    if name in ("amp", "nccl"):  # `amp` is made of layers above this one.
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
