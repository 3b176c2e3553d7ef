"""Observes one call, and notes the names that its instructions use."""

import string
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType, ModuleType
from typing import Any

from lamina._C import monitor
from lamina._capture._code import bytecode_of, known
from lamina._capture._cpython import Use
from lamina._capture._replay import natives
from lamina._capture._speculation import effects
from lamina._capture._speculation.effects import Call, Effect
from lamina._capture._speculation.instructions import call_of
from lamina._core._files import is_internal_file
from lamina._core._marks import RuntimeScalar, unwatched

# Attributes that lead to all the others, and ones that lead to what no guard covers.
_OPENING = frozenset([
    "__delattr__", "__dict__", "__dir__", "__getattribute__", "__getstate__", "__reduce__",
    "__reduce_ex__", "__setattr__",
])  # fmt: skip
_HIDDEN = frozenset([
    "__closure__", "__defaults__", "__globals__", "__kwdefaults__", "_base", "_version",
    "gi_frame", "tb_frame", "__annotations__", "__doc__", "__qualname__", "maxlen",
])  # fmt: skip


class Declined(Exception):
    """A call cannot be replayed. Has the place (" at file:line") and the reason."""


@dataclass
class ReadSet:
    """What a call has used. It holds none of the user's objects, and names a few by their `id`."""

    codes: dict[int, CodeType] = field(default_factory=dict)  # Those that have run.
    attributes: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    # Names of globals, by their dict, and the name of the module that each dict may belong to.
    namespaces: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    modules: dict[int, object] = field(default_factory=dict)
    # Classes, and modules, of which any attribute may have been read, in any instance.
    opened: set[int] = field(default_factory=set)
    identified: set[int] = field(default_factory=set)  # Objects whose address has been read.
    # Those of the attributes that are used other than as a `RuntimeScalar`.
    constants: set[str] = field(default_factory=set)
    places: dict[str, str] = field(default_factory=dict)  # Where the user's code first has a name.
    refusal: tuple[str, str] | None = None

    def opens_all(self) -> bool:
        """Whether any attribute of any object may have been read."""
        return not _OPENING.isdisjoint(self.attributes)

    def has_run(self, code: CodeType) -> bool:
        """Itself, or rewritten."""
        return id(code) in self.codes or id(known(code).rewritten) in self.codes

    def absorb(self, other: "ReadSet") -> bool:
        """Adds what another call has used. Returns whether any of it is new."""
        size = self._size()
        self.codes |= other.codes
        self.attributes |= other.attributes
        self.constants |= other.constants
        self.cells |= other.cells
        self.imports |= other.imports
        self.opened |= other.opened
        self.modules |= other.modules
        self.places = other.places | self.places
        for namespace, names in other.namespaces.items():
            self.namespaces[namespace] |= names
        return self._size() > size

    def _size(self) -> int:
        named = (self.codes, self.attributes, self.constants, self.cells, self.imports, self.opened)
        return sum(map(len, (*named, *self.namespaces.values())))


class _Run:
    """One code object, in the call that is observed."""

    def __init__(self, code: CodeType, frame: FrameType) -> None:
        self.code = code
        self.uses: dict[tuple[int, Use], None] = {}  # With their offsets, in order.
        self.offsets: set[int] = set()
        self.namespaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._is_internal = is_internal_file(code.co_filename)
        caller: FrameType | None = frame
        while caller is not None and is_internal_file(caller.f_code.co_filename):
            caller = caller.f_back
        self._place = f" at {caller.f_code.co_filename}:{caller.f_lineno}" if caller else ""

    def place_of(self, offset: int) -> str:
        if self._is_internal:
            return self._place
        line = next(line for _, end, line in self.code.co_lines() if offset < end)
        return self._place if line is None else f" at {self.code.co_filename}:{line}"


class _Observer:
    def __init__(self) -> None:
        self.read_set = ReadSet()
        self._runs: dict[int, _Run] = {}

    @unwatched
    def on_start(self, code: CodeType) -> None:
        frame = sys._getframe(1)
        run = self._runs.get(id(code)) or self._runs.setdefault(id(code), _Run(code, frame))
        run.namespaces[id(frame.f_globals)] = frame.f_globals, frame.f_builtins

    @unwatched
    def on_instruction(self, code: CodeType, offset: int, operands: tuple[Any, ...]) -> None:
        if (run := self._runs.get(id(code))) is None:
            return  # It was running before the call.
        if offset not in run.offsets:
            run.offsets.add(offset)
            for use in bytecode_of(code).instructions[offset].uses:
                run.uses[offset, use] = None
        if operands:
            call = call_of(bytecode_of(code).instructions[offset], operands)
            if found := self._use_by(effects.unbound(*(call or operands[:1]))):
                run.uses[offset, found] = None

    def _use_by(self, call: Call) -> Use | None:
        """For a call of native code."""
        function, arguments, keywords = call
        if effects.is_watched(function) or not callable(function):
            return None
        if not natives.is_repeatable(function) and not natives.is_setting(function):
            return Use("refused", f"it uses {effects.name_of(function)}, which may have effects")
        if _reflects(function):
            return self._reflection(function, arguments)
        if (effects.effect_of(function) or Effect.NONE) & (Effect.CALLS | Effect.KEEPS_FUNCTION):
            for argument in filter(callable, (*arguments, *keywords.values())):
                if _reflects(callback := effects.unbound(argument).function):
                    return Use("refused", f"it passes {effects.name_of(callback)} to other code")
        return None

    def _reflection(self, function: Any, arguments: tuple[Any, ...]) -> Use | None:
        first, second = (*arguments, None, None)[:2]
        name = getattr(function, "__name__", "")
        if name.endswith(("attr", "attr__", "attribute__")) and type(second) is str:
            return Use("attribute", second)
        if arguments and name in ("__hash__", "hash", "id"):
            self.read_set.identified.add(id(first))
        elif arguments and name in ("dir", "vars"):
            owner = first if issubclass(type(first), type | ModuleType) else type(first)
            self.read_set.opened.add(id(owner))
        elif name.startswith("format") and isinstance(first, str):
            return Use("refused", "a format string reads attributes") if _has_dot(first) else None
        elif name in _OPENING:
            return Use("attribute", name)
        else:
            return Use("refused", f"it reads attributes through {effects.name_of(function)}")
        return None

    def finish(self) -> None:
        for run in self._runs.values():
            self.read_set.codes[id(run.code)] = run.code
            for offset, use in run.uses:
                self._note(run, offset, use)

    def _note(self, run: _Run, offset: int, use: Use) -> None:
        read_set, name = self.read_set, use.name
        if name not in read_set.places:
            read_set.places[name] = run.place_of(offset)
        if use.kind == "refused":
            read_set.refusal = read_set.refusal or (run.place_of(offset), name)
        elif use.kind == "attribute":
            read_set.attributes.add(name)
            scalar = RuntimeScalar.by_attribute.get(name)
            if scalar is not None and not any(run.code is user for user in scalar.users):
                read_set.constants.add(name)
            if name in _HIDDEN:
                read_set.refusal = read_set.refusal or (run.place_of(offset), f"it uses `{name}`")
        elif use.kind == "cell":
            read_set.cells.add(name)
        elif use.kind == "import":
            read_set.imports.update((name, name.partition(".")[0]))
        else:
            for own, builtins in run.namespaces.values():
                for namespace in (own,) if name in own else (own, builtins):
                    read_set.namespaces[id(namespace)].add(name)
                    read_set.modules[id(namespace)] = namespace.get("__name__")


def _reflects(function: Any) -> bool:
    return Effect.REFLECTS in (effects.effect_of(function) or Effect.NONE)


def _has_dot(template: str) -> bool:
    try:
        fields = list(string.Formatter().parse(template))
    except ValueError:
        return False  # Formatting will say what is wrong.
    return any("." in (name or "") or (spec and _has_dot(spec)) for _, name, spec, _ in fields)


def watch[T](body: Callable[[], T]) -> tuple[T, ReadSet]:
    """Calls `body`, and gives its result and what it has used."""
    observer = _Observer()
    observed = monitor.observe(body, observer.on_start, observer.on_instruction)
    if observed is None:
        return body(), ReadSet(refusal=("", "another thread or tool keeps it from being watched"))
    observer.finish()
    return observed[0], observer.read_set
