"""As much of PyTorch's storages as `safetensors.torch` needs in order to read a file."""

import os
from typing import Any, Self

import numpy as np

from lamina._core import _types
from lamina._core._functions.conversion import from_numpy
from lamina._core._tensor import Tensor


class _Bytes(Tensor):
    """Freshly read bytes, which unlike other tensors can be taken for another dtype."""

    def view(self, dtype: _types.dtype) -> Tensor:  # type: ignore[override]
        if dtype is not _types.bfloat16:
            return from_numpy(self.numpy().view(dtype.name))
        widened = self.numpy().view(np.uint16).astype(np.uint32) << 16
        return from_numpy(widened.view(np.float32)).bfloat16()


class UntypedStorage:
    """The bytes of a file. Only `from_file` makes one, and a slice is read when it is taken."""

    _path: str
    _size: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("storages are not supported, except to read safetensors files")

    @classmethod
    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> Self:
        """The first `nbytes` of a file."""
        if shared:
            raise NotImplementedError("a storage cannot write to its file; pass shared=False")
        storage = cls.__new__(cls)
        storage._path, storage._size = os.path.abspath(filename), nbytes
        return storage

    def untyped(self) -> Self:
        """The storage itself."""
        return self

    def __getitem__(self, part: slice) -> Tensor:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise NotImplementedError(f"a storage takes only slices without a step, but got {part}")
        positions = range(self._size)[part]
        data = np.fromfile(self._path, np.uint8, len(positions), offset=positions.start)
        if len(data) != len(positions):
            raise OSError(f"{self._path} ends before byte {positions.stop}")
        return _Bytes(from_numpy(data))
