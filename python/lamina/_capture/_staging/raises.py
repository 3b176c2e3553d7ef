"""An exception that an arm raises becomes a check in the graph, which raises it if the arm runs."""

import functools
import traceback
from collections.abc import Iterator, Sequence
from typing import NoReturn

from lamina._C import staging as core
from lamina._core._files import is_internal_file
from lamina._core._marks import unwatched

_PLAIN = (bool, bytes, complex, float, int, str, type(None))


def carried_by(value: object) -> Iterator[object]:
    """All that an exception holds, other than numbers and text."""
    if isinstance(value, BaseException):
        parts = (value.args, *vars(value).values(), value.__cause__, value.__context__)
        for part in parts:
            yield from carried_by(part)
    elif isinstance(value, tuple):
        for item in value:
            yield from carried_by(item)
    elif type(value) not in _PLAIN:
        yield value


def raise_later(error: BaseException) -> None:
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_internal_file(frame.f_code.co_filename)
    ]
    # A frame holds its callers' variables, and the graph would have to compute them all.
    link: BaseException | None = error
    while link is not None and link.__traceback__ is not None:
        link.__traceback__ = None
        link = link.__cause__ or link.__context__
    # A stored program has only this text. One that was formatted may differ on each call.
    text = error.args[0] if len(error.args) == 1 and isinstance(error.args[0], str) else None
    is_constant = bool(frames) and any(text is constant for constant in frames[-1][0].co_consts)
    summary = type(error).__name__ + (f": {text}" if text and is_constant else "")
    places = [(code.co_filename, code.co_name, line) for code, line in frames]
    core.raise_later(summary, functools.partial(_raise, error, places))


@unwatched
def _raise(error: BaseException, places: Sequence[tuple[str, str, int]]) -> NoReturn:
    for place in reversed(places):
        core.add_traceback(error, *place)
    raise error
