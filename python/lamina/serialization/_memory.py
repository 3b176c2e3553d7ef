"""Between tensors and the flat blocks of memory that files hold."""

import dataclasses
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina import _C, cuda
from lamina._core import _types
from lamina._core._tensor import Tensor

type MapLocation = (
    _types.DeviceLike | Mapping[str, Any] | Callable[[Tensor, str], Tensor | None] | None
)
# Takes a block on the CPU and the name of the device that it was saved from.
type Placer = Callable[[Tensor, str], Tensor]

_MOST_DIMENSIONS = 64
_MOST_ELEMENTS = 1 << 48


def placer(map_location: MapLocation) -> Placer:
    """The function that puts each block where `map_location` says."""

    def place(block: Tensor, location: str) -> Tensor:
        target: Any = map_location
        if callable(target):
            if (placed := target(block, location)) is not None:
                return placed  # type: ignore[no-any-return]
            target = None
        elif isinstance(target, Mapping):
            target = target.get(location)
        return block.to(_present_device(location) if target is None else target)

    return place


def _present_device(location: str) -> _types.device:
    kind, _, index = location.partition(":")
    if kind != "cpu" and not (kind == "cuda" and int(index or 0) < cuda.device_count()):
        raise RuntimeError(
            f"the checkpoint has tensors on '{location}', which this machine lacks; load it with "
            "map_location='cpu'"
        )
    return _types.device(location)


def bytes_of(block: Tensor) -> memoryview:
    """The memory of a contiguous CPU tensor."""
    return _C.to_array(block).reshape(-1).view(np.uint8).data


def fill(block: Tensor, read_into: Callable[[memoryview], None]) -> Tensor:
    """Reads the content of a contiguous CPU tensor."""
    memory = bytes_of(block)
    read_into(memory)
    if block.dtype is _types.bool_:  # Kernels count on a bool being 0 or 1.
        np.minimum(memory, 1, out=np.asarray(memory))
    return block


def new_block(length: int, dtype: _types.dtype, device: _types.device = _types.CPU) -> Tensor:
    _require_sizes([length])
    return _C.empty((length,), dtype, device)


def meta_tensor(shape: Sequence[int], strides: Sequence[int], dtype: _types.dtype) -> Tensor:
    """For a tensor that a file describes without any block."""
    for sizes in (shape, strides):
        _require_sizes(sizes)
    return view_block(new_block(_extent(shape, strides), dtype, _types.META), shape, strides, 0)


def _require_sizes(sizes: object) -> None:
    if not isinstance(sizes, list | tuple) or len(sizes) > _MOST_DIMENSIONS:
        raise ValueError(f"a tensor must have a list of up to {_MOST_DIMENSIONS} sizes")
    if not all(type(size) is int and 0 <= size <= _MOST_ELEMENTS for size in sizes):
        raise ValueError(f"{reprlib.repr(sizes)} must be whole numbers from 0 to 2**48")


def view_block(block: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
    """A leaf that lies in `block`. Raises ValueError if it would reach outside."""
    for sizes in (shape, strides, [offset]):
        _require_sizes(sizes)
    _require_sizes([math.prod(filter(None, shape))])
    is_valid = len(shape) == len(strides)
    if is_valid and 0 in shape:
        return _C.empty(shape, block.dtype, block.device)
    if not is_valid or offset + _extent(shape, strides) > block.numel():
        raise ValueError(
            f"a tensor of shape {list(shape)}, strides {list(strides)} and offset {offset} does "
            f"not fit in {block.numel()} elements"
        )
    return _C.as_strided(block, shape, strides, block.storage_offset() + offset).detach()


def _extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from a tensor's first to its last in memory."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


@dataclasses.dataclass
class Block:
    """A stretch of one storage, in elements, and the tensors that lie in it, by their numbers."""

    start: int
    end: int
    tensors: dict[int, Tensor]

    @property
    def last(self) -> Tensor:
        """A tensor that reaches the end."""
        return max(self.tensors.values(), key=lambda tensor: _span(tensor)[1])

    def content(self) -> memoryview:
        flat = _C.as_strided(self.last, (self.end - self.start,), (1,), self.start)
        return bytes_of(flat.to(_types.CPU))


def _span(tensor: Tensor) -> tuple[int, int]:
    start = tensor.storage_offset()
    return start, start + _extent(tensor.shape, tensor._strides())


def find_blocks(tensors: Sequence[Tensor]) -> list[Block]:
    """Groups the tensors that overlap in memory, so that each stretch is saved once."""
    by_storage: dict[object, list[int]] = {}
    for number, tensor in enumerate(tensors):
        origin = tensor._address() - tensor.storage_offset() * tensor.dtype.itemsize
        has_address = tensor.numel() > 0 and not tensor.is_meta
        key = (tensor.device, tensor.dtype, origin) if has_address else number
        by_storage.setdefault(key, []).append(number)
    blocks: list[Block] = []
    for numbers in by_storage.values():
        block = None
        for number in sorted(numbers, key=lambda number: _span(tensors[number])):
            start, end = _span(tensors[number])
            if block is None or start >= block.end:
                blocks.append(block := Block(start, end, {}))
            block.end = max(block.end, end)
            block.tensors[number] = tensors[number]
    return [_without_gaps(block) for block in blocks]


def _without_gaps(block: Block) -> Block:
    """A column of a matrix is saved without the rest of the matrix, unless that is saved too."""
    (number, tensor), *others = block.tensors.items()
    if others or tensor.numel() >= block.end - block.start:
        return block
    copy = tensor.contiguous()
    return Block(*_span(copy), {number: copy})


def as_class(kind: type[Tensor], tensor: Tensor) -> Tensor:
    """`tensor` as an instance of a subclass, whose constructor is not run."""
    if kind is Tensor:
        return tensor
    return Tensor._make_subclass(kind, tensor, tensor.requires_grad)
