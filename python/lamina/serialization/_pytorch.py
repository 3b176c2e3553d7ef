"""Reading what `torch.save` writes: a zip archive, or before PyTorch 1.6 a row of pickles.

In both, a pickle refers to storages by persistent ids, and makes tensors of them by calling
functions of PyTorch. Here, those names stand for lamina's own functions.
"""

import dataclasses
import io
import reprlib
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._core import _types
from lamina._core._parameter import Parameter
from lamina._core._tensor import Tensor
from lamina.serialization import _memory
from lamina.serialization._source import Source
from lamina.serialization._unpickler import Policy, Refusal, Unpickler, Unsupported

# The number that the first pickle of the older format holds, as it is encoded.
_LEGACY_MAGIC = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_LEGACY_LENGTH = struct.Struct("<q")

# `zipfile` takes a damaged flag for a feature that it lacks.
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
# PyTorch compresses nothing, but people pack archives again.
_MOST_COMPRESSION = 100
_FREELY_UNPACKED_BYTES = 64 << 20
_ENCRYPTED = 1

# What stands for each class of storage.
_STORAGES = {
    "BoolStorage": _types.bool_,
    "ByteStorage": _types.uint8,
    "CharStorage": _types.int8,
    "ShortStorage": _types.int16,
    "IntStorage": _types.int32,
    "LongStorage": _types.int64,
    "HalfStorage": _types.float16,
    "BFloat16Storage": _types.bfloat16,
    "FloatStorage": _types.float32,
    "DoubleStorage": _types.float64,
    "ComplexFloatStorage": _types.complex64,
    "ComplexDoubleStorage": _types.complex128,
}


@dataclasses.dataclass
class _Storage:
    block: Tensor


def _rebuild_tensor(
    storage: _Storage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,
    flags: dict[str, bool] | None = None,
) -> Any:
    if flags and any(flags.values()):
        raise Unsupported(f"a lazy view, with {reprlib.repr(flags)}; save the tensor's clone()")
    if not isinstance(shape, tuple) or not isinstance(strides, tuple):
        raise TypeError("a tensor's shape and strides must be tuples")
    return _memory.view_block(storage.block, shape, strides, offset).requires_grad_(requires_grad)


def _rebuild_untyped(
    storage: _Storage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: _types.dtype,
    flags: dict[str, bool] | None = None,
) -> Any:
    """For the dtypes that have no class of storage: the file has only their bytes."""
    if not isinstance(dtype, _types.dtype) or dtype in _STORAGES.values():
        raise TypeError(f"a storage of bytes cannot hold {reprlib.repr(dtype)}")
    if storage.block.dtype is not _types.uint8 or storage.block.numel() % dtype.itemsize:
        raise ValueError(f"the storage does not hold whole elements of {dtype}")
    typed = _Storage(storage.block.view(dtype))
    return _rebuild_tensor(typed, offset, shape, strides, requires_grad, hooks, flags)


def _rebuild_meta_tensor(
    dtype: _types.dtype, shape: tuple[int, ...], strides: tuple[int, ...], requires_grad: bool
) -> Tensor:
    return _memory.meta_tensor(shape, strides, dtype).requires_grad_(requires_grad)


def _with_attributes(tensor: Tensor, state: Any) -> Tensor:
    for attributes in state if isinstance(state, tuple) else (state,):
        if attributes:
            vars(tensor).update(dict.items(attributes))
    return tensor


def _rebuild_parameter(
    data: Tensor, requires_grad: bool, hooks: object, state: Any = None
) -> Tensor:
    return _with_attributes(Parameter(data, requires_grad), state)


def _rebuild_subclass(
    rebuild: Callable[..., Tensor], kind: type[Tensor], arguments: tuple[Any, ...], state: Any
) -> Tensor:
    if rebuild not in (_rebuild_tensor, _rebuild_untyped) or not isinstance(arguments, tuple):
        raise TypeError("a subclass of tensor must be rebuilt from a dense tensor")
    return _with_attributes(_memory.as_class(kind, rebuild(*arguments)), state)


_STAND_INS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch._utils._rebuild_tensor_v3": _rebuild_untyped,
    "torch._utils._rebuild_meta_tensor_no_storage": _rebuild_meta_tensor,
    "torch._utils._rebuild_parameter": _rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": _rebuild_parameter,
    "torch._tensor._rebuild_from_type_v2": _rebuild_subclass,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.Size": _types.Size,
    "torch.device": _types.device,
    **{f"torch.{dtype.name}": dtype for dtype in _types.DTYPES.values()},
    "torch.storage.UntypedStorage": _types.uint8,
    **{f"torch.{name}": dtype for name, dtype in _STORAGES.items()},
    **{f"torch.cuda.{name}": dtype for name, dtype in _STORAGES.items()},
}


class _Unpickler(Unpickler):
    """`provide(key, length, dtype)` makes a storage's block, and fills it now or later."""

    def __init__(
        self, source: Source, policy: Policy, provide: Callable[[str, int, _types.dtype], Tensor]
    ) -> None:
        super().__init__(source, policy)
        self._provide = provide
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (full_name := f"{module}.{name}") in _STAND_INS:
            return _STAND_INS[full_name]
        is_foreign = module.partition(".")[0] != "torch"
        if is_foreign or full_name in self._allowed or self.policy.skips_forbidden:
            return super().find_class(module, name)
        raise Refusal(
            f"{self.source.name} holds a {full_name}, which lamina cannot load. It reads "
            "PyTorch's dense tensors and state dicts: save model.state_dict() in place of a model."
        )

    def persistent_load(self, pid: Any) -> Any:
        match pid:
            case ("storage", _types.dtype() as dtype, str(key), str(location), int(length), *view):
                if any(part is not None for part in view):
                    raise Refusal(f"{self.source.name} holds a view of a storage")
                if key not in self.storages:
                    block = self._provide(key, length, dtype)
                    self.storages[key] = _Storage(self.policy.place(block, location))
                return self.storages[key]
        raise ValueError(f"{reprlib.repr(pid)} is no storage")


def is_zip(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04")


def load_zip(source: Source, policy: Policy) -> Any:
    """The archive has one folder, which holds `data.pkl`, and each storage as `data/KEY`."""
    try:
        archive = zipfile.ZipFile(file := source.rest())
    except (*_ZIP_DAMAGE, ValueError) as error:
        raise source.error(
            f"truncated or damaged: its zip directory is unreadable ({error})"
        ) from None
    _check_entries(source, archive.infolist(), file.seek(0, io.SEEK_END))
    names = archive.namelist()
    folder = next(
        (name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")), None
    )
    if folder is None:
        raise source.error("a zip archive, but no checkpoint of PyTorch: it has no data.pkl")
    if f"{folder}constants.pkl" in names:
        raise source.error("a TorchScript program; save the model's state_dict() instead")

    def provide(key: str, length: int, dtype: _types.dtype) -> Tensor:
        entry = archive.getinfo(f"{folder}data/{key}")
        if entry.file_size != length * dtype.itemsize:
            raise source.error(f"damaged: storage {key} has the wrong length")
        with archive.open(entry) as data:
            return _memory.fill(_memory.new_block(length, dtype), source.within(data).read_into)

    with archive, source.as_damage(*_ZIP_DAMAGE, UnicodeError):
        if f"{folder}byteorder" in names and archive.read(f"{folder}byteorder") != b"little":
            raise source.error("from a big-endian machine, which lamina does not support")
        # Read whole, so that it passes its checksum before any of it runs.
        structure = io.BytesIO(archive.read(f"{folder}data.pkl"))
        return _Unpickler(source.within(structure), policy, provide).load_checked()


def _check_entries(source: Source, entries: list[zipfile.ZipInfo], length: int) -> None:
    for entry in entries:
        is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_plain or entry.flag_bits & _ENCRYPTED or not 0 <= entry.header_offset < length:
            raise source.error(f"damaged, encrypted or oddly compressed at {entry.filename!r}")
    unpacked = sum(entry.file_size for entry in entries)
    if unpacked > _FREELY_UNPACKED_BYTES + _MOST_COMPRESSION * length:
        raise source.error(f"damaged, or made to expand from {length:,} to {unpacked:,} bytes")


def is_legacy(start: bytes) -> bool:
    return start.startswith(b"\x80") and _LEGACY_MAGIC in start


def load_legacy(source: Source, policy: Policy) -> Any:
    """Three pickles about the file come first, then the object, the keys and their storages."""
    blocks: dict[str, Tensor] = {}
    promised = 0

    def provide(key: str, length: int, dtype: _types.dtype) -> Tensor:
        nonlocal promised
        promised += length * dtype.itemsize
        source.expect(promised)
        return blocks.setdefault(key, _memory.new_block(length, dtype))

    unpickler = _Unpickler(source, policy, provide)
    *_, result, keys = (unpickler.load_checked() for _ in range(5))
    are_names = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    if not are_names or sorted(keys) != sorted(blocks):
        raise source.error("damaged: its list of storages does not match its tensors")
    for key in keys:
        block, storage = blocks.pop(key), unpickler.storages[key]
        (length,) = _LEGACY_LENGTH.unpack(source.read(_LEGACY_LENGTH.size))
        if length != block.numel():
            raise source.error(f"damaged: storage {key} has the wrong length")
        _memory.fill(block, source.read_into)
        # The tensors were made, and moved to their devices, before their data came.
        if storage.block is not block:
            _C.copy_(storage.block, block)
    return result
