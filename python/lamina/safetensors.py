"""Files in the safetensors format, which other frameworks read and write too."""

import os
from collections.abc import Mapping

from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.serialization import _memory, _safetensors
from lamina.serialization._atomic import replacing
from lamina.serialization._source import Source

__all__ = ["load_file", "load_metadata", "save_file"]


def save_file(
    tensors: Mapping[str, Tensor],
    filename: str | os.PathLike[str],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes tensors by name, atomically. Tensors that share memory are each written in full."""
    with replacing(filename) as temporary:
        _safetensors.save(tensors, temporary, metadata)


def load_file(
    filename: str | os.PathLike[str], device: _types.DeviceLike = "cpu"
) -> dict[str, Tensor]:
    """Reads all tensors, to `device`."""
    with open(filename, "rb") as file:
        return _safetensors.load(Source(file, os.fspath(filename)), _memory.placer(device))


def load_metadata(filename: str | os.PathLike[str]) -> dict[str, str]:
    """The strings that were saved beside the tensors."""
    with (
        open(filename, "rb") as file,
        _safetensors.opened(Source(file, os.fspath(filename))) as read,
    ):
        return dict(read.metadata() or {})
