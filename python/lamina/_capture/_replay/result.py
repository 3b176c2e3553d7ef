"""How to build a call's result again, around other tensors."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._C import replay as core
from lamina._capture._replay import natives
from lamina._capture._replay.read_set import Declined
from lamina._core import _types
from lamina._core._tensor import Tensor

# Takes the result's tensors, followed by the objects from outside that the guards have picked.
type Builder = Callable[[list[Any]], Any]

_DEEPEST = 32


class Result:
    """A call's result, taken apart."""

    def __init__(self, value: object, guards: core.Guards, root: object) -> None:
        self.tensors: list[_C.TensorBase] = []
        self._guards, self._root = guards, root
        self._seen: set[int] = set()
        self._first_pick: list[int] = []  # Known only once all tensors are.
        self.build = self._builder(value, 0)
        self._first_pick.append(len(self.tensors))

    def _builder(self, value: Any, depth: int) -> Builder:
        if natives.is_constant(value) or type(value) is _types.Size:
            return lambda _: value
        if (node := self._guards.find(self._root, value)) is not None:
            pick, first = self._guards.pick(node), self._first_pick
            return lambda values: values[first[0] + pick]
        if type(value) is Tensor and not any(core.parts_of(value, None)[2]):
            position = len(self.tensors)
            self.tensors.append(value)
            return lambda values: values[position]
        if depth == _DEEPEST or (id(value) in self._seen and not isinstance(value, tuple)):
            raise Declined("", "its result holds one container twice, or nests too deeply")
        self._seen.add(id(value))
        return self._container(value, depth + 1)

    def _container(self, value: Any, depth: int) -> Builder:
        kind = type(value)
        native: Any = core.native_base(kind)
        has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
        if native not in (OrderedDict, dict, list, object, tuple) or has_slots:
            raise Declined("", f"its result holds a {kind.__name__}")
        if hasattr(kind, "__del__"):
            raise Declined("", f"its result holds a {kind.__name__}, which has a finalizer")

        def builders(items: Any) -> list[Builder]:
            return [self._builder(item, depth) for item in items]

        is_mapping = issubclass(native, dict)
        items = [] if native is object else builders(native.__iter__(value))
        entries = builders(native.values(value)) if is_mapping else []
        attributes = core.parts_of(value, None)[2]
        names, fields = attributes[::2], builders(attributes[1::2])

        def build(values: list[Any]) -> Any:
            parts = [item(values) for item in items]
            made = tuple.__new__(kind, parts) if native is tuple else native.__new__(kind)
            if native is list:
                list.extend(made, parts)
            elif is_mapping:
                for key, entry in zip(parts, entries, strict=True):
                    native.__setitem__(made, key, entry(values))
            if names:
                own = object.__getattribute__(made, "__dict__")
                own.update(zip(names, [field(values) for field in fields], strict=True))
            return made

        return build
