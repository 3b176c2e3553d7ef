"""The small value types of the API: dtypes, devices, shapes, layouts and memory formats."""

from __future__ import annotations

import functools
import math
import re
import threading
from typing import Any, NamedTuple, Self, SupportsIndex, overload

from lamina import _C
from lamina._core._marks import pure, unwatched

__all__ = [
    "Size", "bfloat16", "channels_last", "channels_last_3d", "complex64", "complex128",
    "contiguous_format", "device", "dtype", "finfo", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "float16", "float32", "float64", "get_default_device",
    "iinfo", "int8", "int16", "int32", "int64", "layout", "memory_format", "preserve_format",
    "set_default_device", "strided", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


class _Singleton:
    """An attribute of the `lamina` module that prints and pickles by its name."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"lamina.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class Traits(NamedTuple):
    """A row of the core's table of dtypes."""

    short_name: str
    category: str  # "bool", "integer", "float" or "complex".
    bits: int
    is_signed: bool
    fraction_bits: int
    exponent_bias: int
    specials: str  # "ieee", or for a float without infinities "fn" or "fnuz".


class dtype(_Singleton):
    """The type of a tensor's elements."""

    __slots__ = ("_traits", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._traits = traits = Traits(*_C.dtype_traits[name])
        self.itemsize = traits.bits // 8
        self.is_floating_point = traits.category == "float"
        self.is_complex = traits.category == "complex"
        self.is_signed = traits.is_signed

    def to_real(self) -> dtype:
        """The dtype of each part of a complex dtype. Any other is its own."""
        return DTYPES[f"float{4 * self.itemsize}"] if self.is_complex else self

    def to_complex(self) -> dtype:
        """The smallest complex dtype that holds this floating-point or complex one."""
        if not self.is_floating_point and not self.is_complex:
            raise RuntimeError(f"to_complex: {self} is not floating point")
        return complex128 if self.to_real() is float64 else complex64


class layout(_Singleton):
    """How a tensor stores its elements. Every tensor is `strided`."""


class memory_format(_Singleton):
    """The order in which a tensor's dimensions lie in memory."""


for _public in (dtype, layout, memory_format):
    _public.__module__ = "lamina"

DTYPES: dict[str, dtype] = {name: dtype(name) for name in _C.dtype_traits}

bool_ = DTYPES["bool"]
uint8 = DTYPES["uint8"]
uint16 = DTYPES["uint16"]
uint32 = DTYPES["uint32"]
uint64 = DTYPES["uint64"]
int8 = DTYPES["int8"]
int16 = DTYPES["int16"]
int32 = DTYPES["int32"]
int64 = DTYPES["int64"]
float8_e4m3fn = DTYPES["float8_e4m3fn"]
float8_e4m3fnuz = DTYPES["float8_e4m3fnuz"]
float8_e5m2 = DTYPES["float8_e5m2"]
float8_e5m2fnuz = DTYPES["float8_e5m2fnuz"]
float16 = DTYPES["float16"]
bfloat16 = DTYPES["bfloat16"]
float32 = DTYPES["float32"]
float64 = DTYPES["float64"]
complex64 = DTYPES["complex64"]
complex128 = DTYPES["complex128"]

# These are only stored: arithmetic on them is done in float32.
NARROW_FLOATS = tuple(t for t in DTYPES.values() if t.is_floating_point and t.itemsize < 4)
NOT_IN_NUMPY = tuple(each for each in NARROW_FLOATS if each is not float16)

strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")


class Size(tuple[int, ...]):
    """The shape of a tensor: a tuple of integers."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | Size:
        item = tuple.__getitem__(self, index)
        return Size(item) if isinstance(item, tuple) else item

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: tuple[int, ...]) -> Size:
        return Size(tuple.__add__(other, self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple.__mul__(self, count))

    def __repr__(self) -> str:
        return f"lamina.Size({list(self)})"


class device:
    """Where a tensor lives: "cpu", "cuda" or "meta", with an optional index.

    "cpu:0", "cpu:1", ... are distinct devices, and "cpu" is "cpu:0". A bare "cuda" stands for the
    current GPU. A tensor on "meta" has a shape and a dtype, but no memory and no values. In a
    `with` block, the device is the default for new tensors.
    """

    __slots__ = ("_text", "index", "type")
    type: str
    index: int | None

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        if isinstance(type, bool) or not isinstance(type, str | int | device):
            raise TypeError(f"a device is a string, an integer or a device, but got {type!r}")
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        self._text = text if index is None else f"{text}:{index}"
        match = re.fullmatch(r"(cpu|cuda|meta)(?::(0|[1-9][0-9]*))?", self._text)
        if match is None:
            raise RuntimeError(
                "a device is 'cpu', 'cuda' or 'meta', with an optional index, "
                f"but got {self._text!r}"
            )
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])

    def _key(self) -> str:
        return "cpu" if self._text == "cpu:0" else self._text

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self._text,)

    @pure
    def __enter__(self) -> Self:
        _defaults.devices.append(self)
        return self

    @pure
    def __exit__(self, *exception: object) -> None:
        _defaults.devices.pop()


Size.__module__ = device.__module__ = "lamina"

type DeviceLike = device | str | int

CPU = device("cpu")
META = device("meta")
_cached_device = functools.lru_cache(device)


@unwatched
def _parsed(text: str) -> device:
    return _cached_device(text)


class _ThreadDefaults(threading.local):
    def __init__(self) -> None:
        # The default device, then that of each open `with` block.
        self.devices = [CPU]


_defaults = _ThreadDefaults()


def resolve_device(given: DeviceLike | None) -> device:
    """The one device that an argument means; None is the default device."""
    if given is None:
        given = _defaults.devices[-1]
    elif not isinstance(given, device):
        given = _parsed(given) if isinstance(given, str) else device(given)
    if given.type == "cuda" and given.index is None:
        return device("cuda", _C.cuda.current_device())
    return given


def get_default_device() -> device:
    """The device of new tensors in this thread."""
    return resolve_device(None)


def set_default_device(device: DeviceLike | None) -> None:
    """Sets the device of new tensors in this thread. None restores the CPU."""
    _defaults.devices[0] = CPU if device is None else type(CPU)(device)


class finfo:
    """The range and precision of a floating-point dtype, by default the default one."""

    def __init__(self, type: dtype | None = None) -> None:
        type = _C.get_default_dtype() if type is None else type
        if not isinstance(type, dtype) or not type.to_real().is_floating_point:
            raise TypeError(f"finfo takes a floating-point dtype, but got {type}; use iinfo")
        traits = type.to_real()._traits
        self.dtype = type.to_real().name
        self.bits = traits.bits
        self.eps = math.ldexp(1, -traits.fraction_bits)
        # Without infinities, the highest exponent holds numbers too, of which "fn" gives up one.
        exponents: int = 2 ** (self.bits - traits.fraction_bits - 1)
        highest = exponents - (2 if traits.specials == "ieee" else 1) - traits.exponent_bias
        self.max = math.ldexp(2 - self.eps * (2 if traits.specials == "fn" else 1), highest)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - traits.exponent_bias)
        self.resolution = 10.0 ** -math.floor(-math.log10(self.eps))

    def __repr__(self) -> str:
        return (
            f"finfo(resolution={self.resolution:g}, min={self.min:g}, max={self.max:g}, "
            f"eps={self.eps:g}, smallest_normal={self.tiny:g}, tiny={self.tiny:g}, "
            f"dtype={self.dtype})"
        )


class iinfo:
    """The range of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        if not isinstance(type, dtype) or type._traits.category != "integer":
            raise TypeError(f"iinfo takes an integer dtype, but got {type}; use finfo")
        self.dtype = type.name
        self.bits = 8 * type.itemsize
        self.min = -(1 << (self.bits - 1)) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
