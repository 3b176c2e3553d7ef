"""The safetensors format, through the package of that name and its NumPy interface."""

import contextlib
import importlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lamina import _C
from lamina._complex import ComplexTensor, view_as_complex, view_as_real
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.serialization import _memory
from lamina.serialization._source import Source

_DTYPES = {
    "BOOL": _types.bool_,
    "U8": _types.uint8,
    "I8": _types.int8,
    "I16": _types.int16,
    "I32": _types.int32,
    "I64": _types.int64,
    "F16": _types.float16,
    "BF16": _types.bfloat16,
    "F32": _types.float32,
    "F64": _types.float64,
    "C64": _types.complex64,
}


def _package() -> Any:
    try:
        importlib.import_module("ml_dtypes")  # It teaches NumPy bfloat16.
        importlib.import_module("safetensors.numpy")
    except ImportError as error:
        raise ImportError(f"safetensors files need the package {error.name}") from error
    return importlib.import_module("safetensors")


def recognizes(start: bytes) -> bool:
    """A file starts with the length of its header, in 8 bytes, and the header is a JSON object."""
    return start[4:9] == b"\0\0\0\0{"


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Any]:
    """The package's reader. It takes only paths, so any other file is copied to one."""
    package = _package()
    with contextlib.ExitStack() as stack:
        path = source.path
        if path is None:
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(source.rest(), copy)
            copy.flush()
            path = copy.name
        try:
            yield stack.enter_context(package.safe_open(path, framework="np"))
        except package.SafetensorError as error:
            raise source.error(f"truncated or damaged, or no safetensors file: {error}") from None


def load(source: Source, place: _memory.Placer) -> dict[str, Tensor]:
    tensors = {}
    with opened(source) as file:
        for name in file.keys():  # noqa: SIM118 (it is no dict)
            kind = file.get_slice(name).get_dtype()
            if kind not in _DTYPES:
                raise source.error(f"not supported: '{name}' is of type {kind}, which lamina lacks")
            tensors[name] = _to_tensor(file.get_tensor(name), _DTYPES[kind], place)
    return tensors


def _to_tensor(array: Any, dtype: _types.dtype, place: _memory.Placer) -> Any:
    if dtype.is_complex:
        pairs = array[..., None].view(np.float32)
        return view_as_complex(_to_tensor(pairs, _types.float32, place))

    def read_into(memory: memoryview) -> None:
        memory[:] = array.reshape(-1).view(np.uint8).data

    return place(_memory.fill(_C.empty(array.shape, dtype, _types.CPU), read_into), "cpu")


def _to_array(tensor: Tensor | ComplexTensor) -> Any:
    real = view_as_real(tensor) if isinstance(tensor, ComplexTensor) else tensor
    memory = _memory.bytes_of(real.detach().to(_types.CPU).contiguous())
    return np.frombuffer(memory, tensor.dtype.name).reshape(tensor.shape)


def save(tensors: Mapping[str, Tensor], path: str, metadata: dict[str, str] | None) -> None:
    package = _package()
    if not isinstance(tensors, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor | ComplexTensor):
            raise ValueError(
                f"safetensors holds only tensors by name, but {name!r} is a "
                f"{type(tensor).__name__}; lamina.save takes nested state"
            )
    arrays = {name: _to_array(tensor) for name, tensor in tensors.items()}
    try:
        package.numpy.save_file(arrays, path, metadata)
    except package.SafetensorError as error:
        raise OSError(f"cannot write safetensors: {error}") from None
