"""The content of lamina's format: an index of tensors, a pickle of all else, and blocks of memory.

Files must stay readable for good. So they name none of lamina's own functions or classes for
tensors, dtypes, devices and sizes: each is a "persistent id" of the pickle, made of plain data.
"""

import io
import itertools
import json
import operator
import pickle
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from lamina._core import _types, view_as_complex
from lamina._core._parameter import Parameter
from lamina._core._tensor import Tensor
from lamina.serialization import _container, _memory
from lamina.serialization._source import Source
from lamina.serialization._unpickler import Policy, Refusal, Unpickler

_PICKLE_PROTOCOL = 4
_CLASSES: dict[str, type[Tensor]] = {"tensor": Tensor, "parameter": Parameter}
_CLASS_NAMES = {kind: name for name, kind in _CLASSES.items()}
# Booleans, integers, floats, complex numbers and strings.
_ARRAY_KINDS = "biufcSU"
_INDEX_DAMAGE = (ValueError, LookupError, TypeError, RecursionError)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PICKLE_PROTOCOL)
        self.tensors: list[Tensor] = []
        self._numbers: dict[int, int] = {}

    def persistent_id(self, obj: object) -> tuple[Any, ...] | None:
        if isinstance(obj, Tensor) and not hasattr(obj, "_pickles_itself"):
            if id(obj) in self._numbers:
                return "tensor again", self._numbers[id(obj)]
            self._numbers[id(obj)] = len(self.tensors)
            self.tensors.append(obj)
            kind = _CLASS_NAMES.get(type(obj), type(obj))
            return "tensor", self._numbers[id(obj)], kind, dict(getattr(obj, "__dict__", {}))
        if isinstance(obj, _types.dtype | _types.layout | _types.memory_format):
            return type(obj).__name__, obj.name
        if isinstance(obj, _types.device):
            return "device", str(obj)
        if isinstance(obj, _types.Size):
            return "size", tuple(obj)
        if isinstance(obj, np.generic) and obj.dtype.kind in _ARRAY_KINDS and obj.nbytes:
            return "numpy scalar", obj.dtype.str, obj.tobytes()
        if type(obj) is np.ndarray and obj.dtype.kind in _ARRAY_KINDS:
            return "numpy array", obj.dtype.str, obj.shape, obj.tobytes()
        return None


def encode(obj: object) -> tuple[bytes, Iterable[memoryview]]:
    """The index and the other sections. Blocks leave their devices one by one, on demand."""
    structure = io.BytesIO()
    pickler = _Pickler(structure)
    pickler.dump(obj)
    blocks = _memory.find_blocks([tensor.detach() for tensor in pickler.tensors])
    entries = {
        number: {
            "block": block_number,
            "shape": tensor.shape,
            "strides": tensor._strides(),
            "offset": tensor.storage_offset() - block.start,
            "requires_grad": pickler.tensors[number].requires_grad,
        }
        for block_number, block in enumerate(blocks)
        for number, tensor in block.tensors.items()
    }
    index = {
        "structure_bytes": structure.tell(),
        "blocks": [
            {
                "dtype": block.last.dtype.name,
                "length": block.end - block.start,
                "device": str(block.last.device),
            }
            for block in blocks
        ],
        "tensors": [entries[number] for number in range(len(entries))],
    }
    contents = (block.content() for block in blocks if not block.last.is_meta)
    sections = itertools.chain([structure.getbuffer()], contents)
    return json.dumps(index, separators=(",", ":")).encode(), sections


class _Unpickler(Unpickler):
    def __init__(self, source: Source, policy: Policy, tensors: list[Tensor]) -> None:
        super().__init__(source, policy)
        self._tensors = tensors

    def persistent_load(self, pid: Any) -> Any:
        with self.source.as_damage(RuntimeError):
            return self._value_of(pid)

    def _value_of(self, pid: Any) -> Any:
        match pid:
            case ("tensor", int(number), kind, dict(attributes)):
                self._tensors[number] = _memory.as_class(
                    _CLASSES.get(kind, kind), self._tensors[number]
                )
                if attributes:
                    vars(self._tensors[number]).update(attributes)
                return self._tensors[number]
            case ("tensor again", int(number)):
                return self._tensors[number]
            case ("complex", Tensor() as pairs):
                # Release 1 stored these as pairs, which need not have been aligned.
                is_aligned = pairs.is_contiguous() and pairs.storage_offset() % 2 == 0
                pairs = pairs if is_aligned else pairs.clone(memory_format=_types.contiguous_format)
                return view_as_complex(pairs.detach()).detach().requires_grad_(pairs.requires_grad)
            case ("dtype" | "layout" | "memory_format" as kind, str(name)):
                value = getattr(_types, "bool_" if name == "bool" else name, None)
                if type(value) is getattr(_types, kind):
                    return value
            case ("device", str(name)):
                return _types.device(name)
            case ("size", tuple(sizes)):
                return _types.Size(sizes)
            case ("numpy scalar", str(dtype), bytes(data)):
                return np.frombuffer(data, dtype)[0]
            case ("numpy array", str(dtype), tuple(shape), bytes(data)):
                return np.frombuffer(data, dtype).reshape(shape).copy()
        raise Refusal(
            f"{self.source.name} holds {reprlib.repr(pid)}, which this lamina cannot load"
        )


def decode(source: Source, policy: Policy) -> Any:
    """Reads a checkpoint. The pickle runs last, when the whole file has proved intact."""
    reader = _container.Reader(source)
    with source.as_damage(*_INDEX_DAMAGE):
        index = json.loads(reader.index)
        structure = reader.read(index["structure_bytes"], "structure")
        layouts = [
            (entry["length"], _types.DTYPES[entry["dtype"]], str(entry["device"]))
            for entry in index["blocks"]
        ]
    blocks = []
    for length, dtype, device in layouts:
        with source.as_damage(*_INDEX_DAMAGE):
            if device == "meta":  # It has no section, and no values to put elsewhere.
                blocks.append(_memory.new_block(length, dtype, _types.META))
                continue
            source.expect(operator.index(length) * dtype.itemsize)
            block = _memory.new_block(length, dtype)
        _memory.fill(block, lambda memory: reader.read_into(memory, "tensor data"))
        blocks.append(policy.place(block, device))
    reader.finish()
    with source.as_damage(*_INDEX_DAMAGE, RuntimeError):
        tensors = [_tensor(blocks[entry["block"]], entry) for entry in index["tensors"]]
    unpickler = _Unpickler(source.within(io.BytesIO(structure)), policy, tensors)
    # The pickle is intact, so an error is that of the classes that it names, if it may name any.
    return unpickler.load_checked() if policy.weights_only else unpickler.load()


def _tensor(block: Tensor, entry: dict[str, Any]) -> Tensor:
    tensor = _memory.view_block(block, entry["shape"], entry["strides"], entry["offset"])
    return tensor.requires_grad_(entry["requires_grad"])
