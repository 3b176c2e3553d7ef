"""What `UntypedStorage` needs of the core. A storage is named by any tensor that is on it."""

from collections.abc import Sequence

from lamina._C import Tensor, TensorBase
from lamina._core._types import device as Device
from lamina._core._types import dtype as DType

def serial(tensor: TensorBase) -> int:
    """A number that no other storage of this process has had."""

def size(tensor: TensorBase) -> int:
    """In bytes."""

def descriptor(tensor: TensorBase) -> int:
    """The file behind a storage in shared memory, and else -1."""

def is_resizable(tensor: TensorBase) -> bool: ...
def view(
    tensor: TensorBase, dtype: DType, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Tensor:
    """Any tensor that lies within the storage."""

def part(tensor: TensorBase, start: int, size: int) -> Tensor:
    """Some of the bytes, as a storage of their own that shares the memory."""

def resize(tensor: TensorBase, size: int) -> None: ...
def share(tensor: TensorBase) -> None:
    """Moves the storage to shared memory."""

def map_shared(descriptor: int, size: int, device: Device) -> Tensor:
    """The first bytes of a file, in the storage that already maps them if there is one."""
