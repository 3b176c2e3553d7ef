"""The safetensors format, through the package of that name and its NumPy interface."""

import contextlib
import importlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lamina import _C
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.serialization import _memory
from lamina.serialization._source import Source

_DTYPES = {
    "BOOL": _types.bool_,
    "U8": _types.uint8,
    "U16": _types.uint16,
    "U32": _types.uint32,
    "U64": _types.uint64,
    "I8": _types.int8,
    "I16": _types.int16,
    "I32": _types.int32,
    "I64": _types.int64,
    "F8_E4M3": _types.float8_e4m3fn,
    "F8_E4M3FNUZ": _types.float8_e4m3fnuz,
    "F8_E5M2": _types.float8_e5m2,
    "F8_E5M2FNUZ": _types.float8_e5m2fnuz,
    "F16": _types.float16,
    "BF16": _types.bfloat16,
    "F32": _types.float32,
    "F64": _types.float64,
    "C64": _types.complex64,
}


def _package() -> Any:
    try:
        importlib.import_module("ml_dtypes")  # It teaches NumPy bfloat16 and float8.
        importlib.import_module("safetensors.numpy")
    except ImportError as error:
        raise ImportError(f"safetensors files need the package {error.name}") from error
    return importlib.import_module("safetensors")


def recognizes(start: bytes) -> bool:
    """A file starts with the length of its header, in 8 bytes, and the header is a JSON object."""
    return start[4:9] == b"\0\0\0\0{"


@contextlib.contextmanager
def _path_of(source: Source) -> Iterator[Any]:
    """The package reads only paths, so any other file is copied to one."""
    if source.path is not None:
        yield source.path
        return
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(source.rest(), copy)
        copy.flush()
        yield copy.name


@contextlib.contextmanager
def opened(source: Source, path: Any = None) -> Iterator[Any]:
    """The package's reader, which has checked the header against the file."""
    package = _package()
    try:
        with package.safe_open(path or source.path, framework="np") as file:
            yield file
    except package.SafetensorError as error:
        raise source.error(f"truncated or damaged, or no safetensors file: {error}") from None


def load(source: Source, place: _memory.Placer) -> dict[str, Tensor]:
    """Reads the data itself, since the package has no float8 for NumPy."""
    tensors = {}
    with _path_of(source) as path, opened(source, path) as checked, open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        for name in checked.keys():  # noqa: SIM118 (it is no dict)
            kind, shape = header[name]["dtype"], header[name]["shape"]
            if kind not in _DTYPES:
                raise source.error(f"not supported: '{name}' is of type {kind}, which lamina lacks")
            file.seek(start + header[name]["data_offsets"][0])
            block = _C.empty(shape, _DTYPES[kind], _types.CPU)
            tensors[name] = place(_memory.fill(block, source.within(file).read_into), "cpu")
    return tensors


def _to_array(tensor: Tensor) -> Any:
    memory = _memory.bytes_of(tensor.detach().to(_types.CPU).contiguous())
    return np.frombuffer(memory, tensor.dtype.name).reshape(tensor.shape)


def save(tensors: Mapping[str, Tensor], path: str, metadata: dict[str, str] | None) -> None:
    package = _package()
    if not isinstance(tensors, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise ValueError(
                f"safetensors holds only tensors by name, but {name!r} is a "
                f"{type(tensor).__name__}; lamina.save takes nested state"
            )
    arrays = {name: _to_array(tensor) for name, tensor in tensors.items()}
    try:
        package.numpy.save_file(arrays, path, metadata)
    except package.SafetensorError as error:
        raise OSError(f"cannot write safetensors: {error}") from None
