"""What a function declares to graph mode, where it is defined.

A compiled call runs Python that may have to be taken back, and watches each of its instructions.
Only these marks exempt a function from that. They belong to its code, so neither its name nor its
file can earn one.
"""

import enum
from collections.abc import Callable
from types import CodeType
from typing import Any, ClassVar

from lamina import _C


class _Mark(enum.IntEnum):
    """As `CodeMark` in python/bindings/code_info.h."""

    PURE = 1
    HOOK = 2
    UNWATCHED = 3
    WATCHED = 4


def _marked[F: Callable[..., Any]](function: F, mark: _Mark) -> F:
    _C.monitor.mark(function.__code__, mark)
    return function


def pure[F: Callable[..., Any]](function: F) -> F:
    """Its own instructions leave nothing to undo, or announce it. What it calls is still watched.

    Its `try` and `with` blocks need not see the error of an op. An `__enter__` and `__exit__` with
    this mark may switch a mode and switch it back.
    """
    return _marked(function, _Mark.PURE)


def hook[F: Callable[..., Any]](function: F) -> F:
    """As `pure`, for a function that only passes a call on. Replay ignores what it reads."""
    return _marked(function, _Mark.HOOK)


def unwatched[F: Callable[..., Any]](function: F) -> F:
    """Neither it nor what it calls is part of the user's program: at most it fills a cache."""
    return _marked(function, _Mark.UNWATCHED)


def watched[F: Callable[..., Any]](function: F) -> F:
    """What it calls is the user's program again, though an `unwatched` function has called it."""
    return _marked(function, _Mark.WATCHED)


class RuntimeScalar:
    """A number that may change between replays, as long as it reaches nothing but ops.

    It is an attribute, or with `key` an entry of each dict in the list that the attribute holds.
    Decorate the functions that use the attribute in that way. Any other use makes it a constant.
    """

    by_attribute: ClassVar[dict[str, "RuntimeScalar"]] = {}

    def __init__(self, attribute: str, key: str | None = None) -> None:
        self.key = key
        self.users: list[CodeType] = []
        self.by_attribute[attribute] = self

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        self.users.append(function.__code__)
        return function
