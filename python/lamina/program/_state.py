"""Keeps a model's changing Python state out of its program.

A first call may set things up, such as a table. Whatever a later call changes is state, which a
program cannot hold. It is replaced by an `Unknown` while the model is traced: counting calls does
no harm, but a model that goes by the count is refused at that line.
"""

import collections
import contextlib
import enum
import numbers
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from lamina import _C
from lamina._core._files import is_internal_file
from lamina._core._messages import is_for_message
from lamina._core._symbolic import is_symbolic
from lamina._core._tensor import Tensor
from lamina.program._snapshot import Place, Snapshot

ADVICE = "A program can keep state only in tensors that it updates in place"

_ONLY_WRITE = "append", "appendleft", "extend", "insert", "add", "update", "clear"


class StateError(RuntimeError):
    """The model depends on state that a program cannot hold."""


def _users_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back is not None and is_internal_file(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Unknown:
    """Stands for a value that differs from call to call. It can be updated, but not looked at."""

    __slots__ = ("_errors", "_place")

    def __init__(self, place: Place, errors: list[StateError]) -> None:
        self._place = place
        self._errors = errors  # Kept, since the model may catch them.

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self._errors.append(
            StateError(
                f"the model depends on `{self._place.name}` at {_users_line()}, which changes "
                f"from call to call. {ADVICE}"
            )
        )
        raise self._errors[-1]

    def _derive(self, *operands: object, **options: object) -> "Unknown":
        is_plain = (Unknown, numbers.Number, str, tuple, list)
        if not all(isinstance(each, is_plain) for each in (*operands, *options.values())):
            self._refuse()
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _derive
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _derive
    __pow__ = __rpow__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _derive
    __neg__ = __abs__ = __next__ = __getitem__ = _derive

    __bool__ = __index__ = __int__ = __float__ = __len__ = __iter__ = __contains__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __array__ = _refuse
    __matmul__ = __rmatmul__ = __round__ = _refuse

    def __call__(self, *arguments: object, **options: object) -> "Unknown":
        """For the methods of a random stream. Any other function could write to a tensor."""
        if self._place.contents is None:
            self._refuse()
        return self._derive(*arguments, **options)

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in _ONLY_WRITE or not isinstance(self._place.contents, int | list):
            self._refuse()
        return lambda *_, **__: None

    def __format__(self, spec: str) -> str:
        return f"<{self._place.name}>" if is_for_message() else self._refuse()

    def __repr__(self) -> str:
        return format(self)


def _follows_sizes(value: Any) -> bool:
    """Looks into the containers whose items are no places of their own."""
    if isinstance(value, tuple | set | frozenset | collections.deque):
        return any(map(_follows_sizes, value))
    return _C.program.has_dynamic_sizes(value) if isinstance(value, Tensor) else is_symbolic(value)


def _holds_flag(place: Place) -> bool:
    """Whether it changes from or to a value that is tested by identity, which no `Unknown` sees."""
    return any(isinstance(value, bool | enum.Enum) for value in (place.value, place.read()))


class ModelState:
    """Puts the model in the same state for each trace, and finds what its calls change."""

    def __init__(self, model: object) -> None:
        self._model = model
        self._initial = self._settled = Snapshot(model, "self")
        self.is_settled = False
        # Whether the first call has left anything for the later ones.
        self.first_call_differs = False
        self.changing: dict[object, Place] = {}

    def values(self) -> list[Any]:
        """All that the model can reach."""
        return [place.value for place in self._settled.places()]

    def names(self) -> str:
        """Of the places that change."""
        return ", ".join(dict.fromkeys(f"`{place.name}`" for place in self.changing.values()))

    @contextlib.contextmanager
    def first_call(self) -> Iterator[None]:
        """Keeps what the block changes, unless it raises or that depends on the dynamic sizes."""
        try:
            yield
        except BaseException:
            self._initial.restore()
            raise
        self.is_settled = True
        changes = {place.identity: place for place in self._initial.changes()}
        if not changes:
            return
        self.first_call_differs = True
        for place in Snapshot(self._model, "self").places():
            if _follows_sizes(place.value):
                self.changing[place.identity] = place
                place.write(changes[place.identity].value if place.identity in changes else None)
        self._settled = Snapshot(self._model, "self")

    @contextlib.contextmanager
    def later_call(self, as_first: bool = False) -> Iterator[None]:
        """Undoes what the block changes, which from then on is among `changing`."""
        errors: list[StateError] = []
        known = list(self.changing.values())
        if as_first:
            self._settled.changes()  # So that it knows of all that is about to be removed.
            self._initial.restore()
        before = [place.read() for place in known]
        for place in known:
            place.write(Unknown(place, errors))
        try:
            yield
        finally:
            for place, value in zip(known, before, strict=True):
                place.write(value)
            changes = self._settled.changes()
            flags = [] if as_first else list(filter(_holds_flag, changes))
            if not as_first:
                self.changing = {place.identity: place for place in changes} | self.changing
            if changes:
                self._settled.restore()
            if errors:
                raise errors[0]
        if flags:
            raise StateError(
                f"`{flags[0].name}` changes from call to call, and a test of it with `is` cannot "
                f"be followed. {ADVICE}"
            )
