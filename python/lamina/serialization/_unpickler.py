"""An unpickler that runs no code that a file names, unless it is told to."""

import collections
import contextlib
import dataclasses
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

from lamina._core._tensor import Tensor
from lamina.serialization._limits import BeyondLimit, Meter
from lamina.serialization._memory import Placer
from lamina.serialization._source import Source

# A class or function; or one of those and the name that the file has for it.
type Global = Callable[..., Any] | tuple[Callable[..., Any], str]

_user_globals: list[Global] = []


def add_safe_globals(safe_globals: Iterable[Global]) -> None:
    """Lets `load` call these classes and functions, with arguments of the file's choice."""
    _user_globals.extend(each for each in safe_globals if each not in _user_globals)


def get_safe_globals() -> list[Global]:
    """What `add_safe_globals` and `safe_globals` have allowed."""
    return list(_user_globals)


def clear_safe_globals() -> None:
    """Takes back all that `add_safe_globals` has allowed."""
    _user_globals.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Global]) -> Iterator[None]:
    """As `add_safe_globals`, for the length of a `with` block."""
    added = list(safe_globals)
    _user_globals.extend(added)
    try:
        yield
    finally:
        for each in added:
            if each in _user_globals:
                _user_globals.remove(each)


def _named(entry: Global) -> tuple[str, Any]:
    if isinstance(entry, tuple):
        return entry[1], entry[0]
    return f"{entry.__module__}.{entry.__qualname__}", entry


def _latin1_bytes(text: str, encoding: str) -> bytes:
    """How protocol 2 spells bytes. The real `encode` would import any codec that the file names."""
    if encoding != "latin1":
        raise ValueError(f"bytes cannot have the encoding {encoding!r}")
    return text.encode("latin1")


_PLAIN_TYPES = (
    *(bool, int, float, complex, bytes, bytearray, list, tuple, dict, set, frozenset, range, slice),
    *(collections.OrderedDict, collections.Counter, collections.defaultdict, collections.deque),
)
_PLAIN_GLOBALS: dict[str, Any] = {
    **dict(map(_named, _PLAIN_TYPES)),
    "_codecs.encode": _latin1_bytes,
}
_CONTAINERS = (list, dict, set, collections.deque)

# The instructions that put values together, and how many they take from the stack. None stands for
# all since the last mark.
_MAKERS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3} | dict.fromkeys(
    ("TUPLE", "LIST", "DICT", "FROZENSET")
)
_FILLERS = {"APPEND": 1, "SETITEM": 2, "BUILD": 1} | dict.fromkeys(
    ("APPENDS", "SETITEMS", "ADDITEMS")
)
_CALLS = {"REDUCE": 2, "NEWOBJ": 2, "NEWOBJ_EX": 3}
# Those that hash their operands, by the distance from one key to the next.
_HASHERS = {"DICT": 2, "SETITEM": 2, "SETITEMS": 2, "FROZENSET": 1, "ADDITEMS": 1}

# A pickle that is not valid can raise any of these.
_DAMAGE = (
    pickle.UnpicklingError,
    struct.error,
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class Refusal(pickle.UnpicklingError):
    """The file holds something that `weights_only` forbids."""


class Unsupported(Exception):
    """What a file holds, said by a function that does not know the file. It becomes a `Refusal`."""


class Unread:
    """Stands for a class or function that may not run, and for whatever a pickle makes with it."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = __init__

    def __call__(self, *arguments: Any) -> "Unread":
        return Unread()


@dataclasses.dataclass(frozen=True)
class Policy:
    """The arguments of `load`."""

    weights_only: bool
    encoding: str
    place: Placer
    # For a reader that wants only the tensors: what `weights_only` forbids becomes `Unread`.
    skips_forbidden: bool = False


class Unpickler(pickle._Unpickler):
    """A format's subclass defines `persistent_load`, and may give names its own meaning.

    It is the Python implementation because only that one lets an instruction be checked.
    """

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]
    read: Callable[[int], bytes]

    def __init__(self, source: Source, policy: Policy) -> None:
        super().__init__(source, encoding=policy.encoding)
        self.source = source
        self.policy = policy
        self._allowed = dict(map(_named, _user_globals))
        if policy.skips_forbidden:
            self._allowed |= [_named(Unread)]
        self._meter = Meter()

    def load_checked(self) -> Any:
        """`load`, with a pickle that is invalid or beyond the limits blamed on the file."""
        self.memo.clear()
        try:
            return self.load()
        except Refusal:
            raise
        except Unsupported as what:
            raise Refusal(f"{self.source.name} holds {what}") from None
        except BeyondLimit as limit:
            advice = "if you trust it, pass weights_only=False"
            raise self.source.error(f"{limit}; {advice}") from None
        except _DAMAGE as error:
            raise self.source.error(f"damaged: its pickle is invalid ({error!r})") from error

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if full_name in self._allowed:
            return self._allowed[full_name]
        if not self.policy.weights_only:
            return super().find_class(module, name)
        if full_name in _PLAIN_GLOBALS:
            return _PLAIN_GLOBALS[full_name]
        if self.policy.skips_forbidden:
            return Unread
        raise self._refusal(full_name)

    def _run_checked(self, name: str, count: int | None, run: Callable[[Any], None]) -> None:
        operands = self.stack[:] if count is None else self.stack[-count:]
        self._meter.bytes_read = self.source.position
        if name in _FILLERS:
            target = self.metastack[-1][-1] if count is None else self.stack[-count - 1]
            # Attributes must not be set on a class, a function or a dtype, nor items on a tensor.
            is_plain = (
                type(target) is collections.OrderedDict
                if name == "BUILD"
                else isinstance(target, _CONTAINERS)
            )
            if not is_plain and type(target) not in self._allowed.values():
                raise self._refusal(_named(type(target))[0])
        if name in _CALLS:
            self._check_call(*operands)
        if name in _HASHERS or name == "BUILD":
            self._meter.visit(operands[:: _HASHERS.get(name, 1)])
        with self.source.as_damage(RuntimeError):  # Such as that of an integer with a gradient.
            run(self)
        self._meter.hold(self.stack[-1], operands, levels=int(name not in _CALLS))

    def _check_call(self, callee: Any, arguments: Any, keywords: Any = None) -> None:
        if type(arguments) is not tuple:
            raise TypeError("the arguments of a call are not a tuple")
        if callee in self._allowed.values():
            return
        self._meter.visit([arguments])
        if not isinstance(callee, type):
            return  # A format's functions check their own arguments.
        # Given a number, these would allocate that much.
        is_buffer = callee in (bytes, bytearray)
        is_sized = is_buffer and not all(isinstance(each, bytes | str) for each in arguments)
        if keywords or is_sized or issubclass(callee, Tensor):
            raise TypeError(f"no pickle of a {callee.__name__} has such arguments")

    def _load_persistent(self) -> None:
        if self.policy.weights_only:
            self._meter.bytes_read = self.source.position
            self._meter.visit(self.stack[-1:])
        self.stack.append(self.persistent_load(self.stack.pop()))

    def _load_bytearray(self) -> None:
        # The standard one allocates what the file claims, before it finds that the file is shorter.
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _instantiate(self, kind: type, arguments: list[Any]) -> None:
        if self.policy.weights_only and kind is not Unread:
            raise self._refusal("an instance of an old-style class")
        super()._instantiate(kind, arguments)  # type: ignore[misc]

    def _refusal(self, name: str) -> Refusal:
        return Refusal(
            f"{self.source.name} refers to {name}, and loading that could run any code. If you "
            "trust the file, allow it with lamina.serialization.safe_globals([...]), or pass "
            "weights_only=False."
        )


def _checked(name: str, count: int | None) -> Callable[[Unpickler], None]:
    run: Callable[[Any], None] = pickle._Unpickler.dispatch[getattr(pickle, name)[0]]

    def instruction(self: Unpickler) -> None:
        if self.policy.weights_only:
            self._run_checked(name, count, run)
        else:
            run(self)

    return instruction


Unpickler.dispatch |= {
    getattr(pickle, name)[0]: _checked(name, count)
    for name, count in (_MAKERS | _FILLERS | _CALLS).items()
} | {
    pickle.BINPERSID[0]: Unpickler._load_persistent,
    pickle.BYTEARRAY8[0]: Unpickler._load_bytearray,
}
