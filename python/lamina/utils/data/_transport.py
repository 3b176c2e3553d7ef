"""How a batch gets from a worker to the loader: in a file in memory, whose descriptor is sent.

So a worker never waits for the loader to read, and a killed one leaves nothing behind. The file
holds the large tensors, each on pages of its own, which the loader maps instead of copying. Then
comes a pickle of all else, and last the pickle's position.
"""

import ctypes
import io
import mmap
import os
import pickle
import struct
import tempfile
from typing import IO, Any

import numpy as np

from lamina import _C
from lamina._core import _copying, _types
from lamina._core._tensor import Tensor

# A process may have only some 65,000 mappings, and a script may keep every batch.
_LEAST_MAPPED_BYTES = 1 << 20
_POSITION = struct.Struct("<Q")
_libc = ctypes.CDLL(None)


def pack(reply: object) -> IO[bytes]:
    """A file that holds `reply`."""
    # Unlike /dev/shm, it has no quota. Portable builds of Python lack `os.memfd_create`.
    descriptor = _libc.memfd_create(b"lamina-batch", 0)
    file = os.fdopen(descriptor, "wb") if descriptor >= 0 else tempfile.TemporaryFile()  # noqa: SIM115
    try:
        structure = io.BytesIO()
        _Pickler(structure, file).dump(reply)
        file.writelines([structure.getbuffer(), _POSITION.pack(file.tell())])
        file.flush()
    except BaseException:
        file.close()
        raise
    return file


def unpack(descriptor: int) -> Any:
    """What `pack` put into the file, which is closed."""
    with os.fdopen(descriptor, "rb") as file:
        file.seek(-_POSITION.size, os.SEEK_END)
        file.seek(*_POSITION.unpack(file.read()))
        return _Unpickler(file).load()


def _mapped(
    descriptor: int, offset: int, shape: tuple[int, ...], order: list[int], dtype: _types.dtype
) -> Tensor:
    flat = _C.map_file(descriptor, offset, _types.Size(shape).numel(), dtype)
    return flat.view(shape).permute(np.argsort(order).tolist()).detach()


class _Pickler(pickle.Pickler):
    def __init__(self, structure: IO[bytes], pages: IO[bytes]) -> None:
        super().__init__(structure, pickle.HIGHEST_PROTOCOL)
        self._pages = pages

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is not Tensor or obj.device != _types.CPU or obj.requires_grad or vars(obj):
            return NotImplemented
        if obj.nbytes < _LEAST_MAPPED_BYTES:
            # A view would take its base along, which may be a whole data set.
            return NotImplemented if obj._base is None else _copying.reduce(obj.clone())
        order = _C.memory_order(obj)
        elements = _C.to_array(obj.permute(order).contiguous())
        offset = self._pages.seek(-self._pages.tell() % mmap.PAGESIZE, os.SEEK_CUR)
        self._pages.write(elements.data)
        return _mapped, (offset, elements.shape, order, obj.dtype)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._descriptor = file.fileno()

    def find_class(self, module: str, name: str) -> Any:
        found, descriptor = super().find_class(module, name), self._descriptor
        return (lambda *place: _mapped(descriptor, *place)) if found is _mapped else found
