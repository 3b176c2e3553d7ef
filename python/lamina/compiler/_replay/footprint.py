"""Watches one call through `sys.monitoring`, and notes the names that its instructions use."""

import dis
import functools
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from sys import monitoring
from types import CodeType, FrameType, ModuleType
from typing import Any, Literal, NamedTuple

from lamina._C import staging as core
from lamina.compiler._staging.calls import known
from lamina.compiler._staging.effects import is_internal_file, words
from lamina.compiler._staging.journal import thread

_TOOL = monitoring.OPTIMIZER_ID
_EVENTS = monitoring.events
_COMPILER = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Code whose state is caches, and that acts only on what it is given.
_TRANSPARENT = (
    _COMPILER + "_replay" + os.sep,
    _COMPILER + "_staging" + os.sep,
    os.path.dirname(re.__file__) + os.sep,
    "<frozen importlib",
)

# Builtins that see more of their first argument than a name in the code shows.
REFLECTIVE = {each.__name__: each for each in (dir, getattr, hasattr, hash, id, vars)}
# Attributes that lead to all the others, and ones that lead to what no guard covers.
_OPENING = words(
    "__delattr__ __dict__ __dir__ __getattribute__ __getstate__ __reduce__ __reduce_ex__"
    " __setattr__"
)
_HIDDEN = words(
    "__closure__ __defaults__ __globals__ __kwdefaults__ __subclasses__ _base _version cache_clear"
    " cache_info dump gi_frame tb_frame tofile"
)
_FORMATS_ATTRIBUTE = re.compile(r"\{[\w\[\]]*\.[^\W\d]")

type _Kind = Literal["attribute", "cell", "global", "import", "refused"]

_KINDS: dict[str, _Kind] = {
    **dict.fromkeys(words("LOAD_ATTR LOAD_SUPER_ATTR STORE_ATTR DELETE_ATTR"), "attribute"),
    **dict.fromkeys(words("LOAD_DEREF STORE_DEREF DELETE_DEREF"), "cell"),
    **dict.fromkeys(words("LOAD_GLOBAL STORE_GLOBAL DELETE_GLOBAL"), "global"),
    "IMPORT_FROM": "attribute",
}


class Declined(Exception):
    """A call cannot be replayed. Has the place (" at file:line") and the reason."""


class _Use(NamedTuple):
    kind: _Kind
    name: str  # Or the reason for a refusal.
    line: int | None


class _Uses:
    """What each instruction of one code object names, by offset."""

    def __init__(self, code: CodeType) -> None:
        self.at: dict[int, list[_Use]] = {}
        self.second_arguments: dict[int, str] = {}  # Of calls, where they are constant.
        # A prefix stands for its instruction, and takes the jumps to it.
        instructions: list[dis.Instruction] = []
        prefixes: list[dis.Instruction] = []
        for instruction in dis.get_instructions(code):
            prefixes.append(instruction)
            if instruction.opname == "EXTENDED_ARG":
                continue
            instructions.append(instruction._replace(is_jump_target=prefixes[0].is_jump_target))
            line = instruction.positions.lineno if instruction.positions else None
            uses = [_Use(*use, line) for use in _named_by(instructions[-3:])]
            self.at.update({prefix.offset: uses for prefix in prefixes if uses})
            if (name := _second_argument(instructions[-3:])) is not None:
                self.second_arguments[instruction.offset] = name
            prefixes = []


def _named_by(latest: list[dis.Instruction]) -> Iterator[tuple[_Kind, str]]:
    """For the last of a few instructions."""
    *before, instruction = latest
    name = instruction.argval
    if instruction.opname in _KINDS:
        yield _KINDS[instruction.opname], name
    match instruction.opname:
        case "LOAD_GLOBAL" if name in REFLECTIVE:
            # In rewritten code, `callee` gets the function first.
            is_called = (instruction.arg or 0) & 1 or before[-1].argval == "callee"
            if not is_called:
                yield "refused", f"it passes `{name}` to other code"
        case "LOAD_CONST" if isinstance(name, str) and _FORMATS_ATTRIBUTE.search(name):
            yield "refused", "a format string reads attributes"
        case "IMPORT_NAME":
            yield ("refused", "it has a relative import") if before[0].argval else ("import", name)
        case "LOAD_BUILD_CLASS" | "LOAD_NAME":
            yield "refused", "it defines a class, or imports a module"
        case "MATCH_CLASS":
            if instruction.arg:
                yield "refused", "it matches the attributes of a class by position"
            for attribute in before[-1].argval:
                yield "attribute", attribute


def _second_argument(latest: list[dis.Instruction]) -> str | None:
    call = latest[-1]
    if call.opname != "CALL" or call.arg not in (2, 3):
        return None
    second, *others = latest[-call.arg :]
    is_straight = not any(each.is_jump_target for each in others)
    is_last_simple = latest[-2].opname in ("LOAD_CONST", "LOAD_FAST")
    is_text = second.opname == "LOAD_CONST" and type(second.argval) is str
    return second.argval if is_straight and is_last_simple and is_text else None


@dataclass
class Footprint:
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
    # The functions that use each attribute: lamina's by their names, and all others as "".
    users: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    places: dict[str, str] = field(default_factory=dict)  # Where the user's code first has a name.
    refusal: tuple[str, str] | None = None

    def opens_all(self) -> bool:
        """Whether any attribute of any object may have been read."""
        return not _OPENING.isdisjoint(self.attributes)

    def has_run(self, code: CodeType) -> bool:
        """Itself, or as a twin."""
        return id(code) in self.codes or not self.codes.keys().isdisjoint(
            map(id, known(code).twins.values())
        )

    def absorb(self, other: "Footprint") -> bool:
        """Adds what another call has used. Returns whether any of it is new."""
        size = self._size()
        self.codes |= other.codes
        self.attributes |= other.attributes
        self.cells |= other.cells
        self.imports |= other.imports
        self.opened |= other.opened
        self.modules |= other.modules
        self.places = other.places | self.places
        for namespace, names in other.namespaces.items():
            self.namespaces[namespace] |= names
        for name, users in other.users.items():
            self.users[name] |= users
        return self._size() > size

    def _size(self) -> int:
        named = (self.codes, self.attributes, self.cells, self.imports, self.opened)
        return sum(map(len, (*named, *self.namespaces.values(), *self.users.values())))


class _Run:
    """One code object, in the call that is watched."""

    def __init__(self, code: CodeType, frame: FrameType) -> None:
        self.code = code
        self.offsets: list[int] = []
        self.namespaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self.is_internal = is_internal_file(code.co_filename)
        caller: FrameType | None = frame
        while caller is not None and is_internal_file(caller.f_code.co_filename):
            caller = caller.f_back
        self.place = f" at {caller.f_code.co_filename}:{caller.f_lineno}" if caller else ""

    def place_of(self, use: _Use) -> str:
        is_exact = use.line is not None and not self.is_internal
        return f" at {self.code.co_filename}:{use.line}" if is_exact else self.place


class _Watcher:
    """Events are shared by all threads, so only one call is watched at a time."""

    current: "_Watcher | None" = None

    def __init__(self, footprint: Footprint) -> None:
        self.thread = threading.get_ident()
        self._footprint = footprint
        self._runs: dict[int, _Run] = {}
        self._reflections: set[tuple[int, int, int]] = set()  # A code, an offset and a class.

    def start(self) -> None:
        _Watcher.current = self
        monitoring.register_callback(_TOOL, _EVENTS.PY_START, self._on_start)
        monitoring.register_callback(_TOOL, _EVENTS.INSTRUCTION, self._on_instruction)
        monitoring.register_callback(_TOOL, _EVENTS.CALL, self._on_call)
        monitoring.set_events(_TOOL, _EVENTS.PY_START)

    def stop(self) -> None:
        monitoring.set_events(_TOOL, 0)
        for run in self._runs.values():
            monitoring.set_local_events(_TOOL, run.code, 0)
        for event in (_EVENTS.PY_START, _EVENTS.INSTRUCTION, _EVENTS.CALL):
            monitoring.register_callback(_TOOL, event, None)
        _Watcher.current = None
        monitoring.free_tool_id(_TOOL)

    def _on_start(self, code: CodeType, offset: int) -> Any:
        if code.co_filename.startswith(_TRANSPARENT):
            return monitoring.DISABLE
        if threading.get_ident() != self.thread or thread.is_busy:
            return None
        frame = sys._getframe(1)
        run = self._runs.get(id(code))
        if run is None:
            run = self._runs[id(code)] = _Run(code, frame)
            monitoring.set_local_events(_TOOL, code, _EVENTS.INSTRUCTION | _EVENTS.CALL)
        run.namespaces[id(frame.f_globals)] = frame.f_globals, frame.f_builtins
        return None

    def _on_instruction(self, code: CodeType, offset: int) -> Any:
        if threading.get_ident() != self.thread:
            return None
        self._runs[id(code)].offsets.append(offset)
        return monitoring.DISABLE

    def _on_call(self, code: CodeType, offset: int, function: Any, first: object) -> Any:
        if threading.get_ident() != self.thread:
            return None
        if type(function) is functools.partial and function.func is core.call_after:
            function = function.args[1]
        if function is id or function is hash:
            self._footprint.identified.add(id(first))
        elif function is getattr or function is hasattr or function is vars or function is dir:
            owner = first if issubclass(type(first), type | ModuleType) else type(first)
            self._reflections.add((id(code), offset, id(owner)))
        else:
            return monitoring.DISABLE
        return None

    def finish(self) -> None:
        footprint = self._footprint
        for run in self._runs.values():
            entry = known(run.code)
            entry.uses = entry.uses or _Uses(run.code)
            footprint.codes[id(run.code)] = run.code
            for offset in run.offsets:
                for use in entry.uses.at.get(offset, ()):
                    self._note(run, use)
        for code, offset, owner in self._reflections:
            run = self._runs[code]
            if (name := known(run.code).uses.second_arguments.get(offset)) is None:
                footprint.opened.add(owner)
            else:
                self._note(run, _Use("attribute", name, None))

    def _note(self, run: _Run, use: _Use) -> None:
        footprint, name = self._footprint, use.name
        if name not in footprint.places:
            footprint.places[name] = run.place_of(use)
        if use.kind == "refused":
            footprint.refusal = footprint.refusal or (run.place_of(use), name)
        elif use.kind == "attribute":
            footprint.attributes.add(name)
            footprint.users[name].add(run.code.co_qualname if run.is_internal else "")
            if name in _HIDDEN:
                footprint.refusal = footprint.refusal or (run.place_of(use), f"it uses `{name}`")
        elif use.kind == "cell":
            footprint.cells.add(name)
        elif use.kind == "import":
            footprint.imports.update((name, name.partition(".")[0]))
        else:
            for own, builtins in run.namespaces.values():
                for namespace in (own,) if name in own else (own, builtins):
                    footprint.namespaces[id(namespace)].add(name)
                    footprint.modules[id(namespace)] = namespace.get("__name__")


def watch[T](body: Callable[[], T]) -> tuple[T, Footprint]:
    """Calls `body`, and gives its result and what it has used."""
    footprint = Footprint()
    if not _claim_tool():
        footprint.refusal = "", "another thread or tool has the optimizer's id of sys.monitoring"
        return body(), footprint
    watcher = _Watcher(footprint)
    try:
        watcher.start()
        result = body()
    finally:
        watcher.stop()
    watcher.finish()
    return result, footprint


def _claim_tool() -> bool:
    try:
        monitoring.use_tool_id(_TOOL, "lamina")
    except ValueError:
        return False
    return True


def _forget_other_thread() -> None:
    """In a forked child, where its call never ends."""
    watcher = _Watcher.current
    if watcher is not None and watcher.thread != threading.get_ident():
        watcher.stop()


os.register_at_fork(after_in_child=_forget_other_thread)
