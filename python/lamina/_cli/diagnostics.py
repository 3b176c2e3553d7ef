"""Errors that show the line at fault, with a caret under it."""

import contextlib
import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterator

from lamina._core._files import is_internal_file
from lamina.program._specs import SpecError

# How the core names a place.
_PLACE = re.compile(r"\bat ((?:(?! at )[^\n])+?):(\d+)(?::(\d+))?")
_LONGEST_LINE = 200


class SourceError(RuntimeError):
    """An error whose `excerpt` is to be printed above it."""

    def __init__(self, message: str, excerpt: str) -> None:
        super().__init__(message)
        self.excerpt = excerpt


class Stopped(Exception):
    """A command has obeyed a signal. The notes say what became of its work."""

    def __init__(self, signal: int) -> None:
        super().__init__()
        self.signal = signal


def _underlined(line: str, start: int = 0, end: int | None = None) -> str:
    start = max(start, len(line) - len(line.lstrip()))
    end = len(line.rstrip()) if end is None else end
    first = start - _LONGEST_LINE // 2 if start > _LONGEST_LINE else len(line) - len(line.lstrip())
    shown = re.sub(r"\s", " ", line[first : start + _LONGEST_LINE].rstrip())
    return (
        f"    {shown}\n    {' ' * (start - first)}{'^' * min(max(end - start, 1), _LONGEST_LINE)}\n"
    )


def _excerpt(file: str, number: int, start: int = 0, end: int | None = None) -> str:
    line = linecache.getline(file, number)
    return (
        f'  File "{file}", line {number}\n{_underlined(line, start, end)}' if line.strip() else ""
    )


def _from_frames(error: BaseException) -> str:
    """The innermost line of the user's own code, or else of a package that it calls."""
    paths = sysconfig.get_paths()
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and not is_internal_file(frame.filename)
    ]
    own = [
        frame
        for frame in frames
        if not frame.filename.startswith((paths["stdlib"], paths["purelib"]))
    ]
    installed = [frame for frame in frames if frame.filename.startswith(paths["purelib"])]
    if not (own or installed):
        return ""
    frame = (own or installed)[-1]
    encoded = linecache.getline(frame.filename, frame.lineno or 0).encode()

    def column(offset: int | None) -> int:  # Python counts them in bytes.
        return len(encoded[:offset].decode(errors="replace").rstrip("\n"))

    end = frame.end_colno if frame.end_lineno == frame.lineno else None
    return _excerpt(frame.filename, frame.lineno or 0, column(frame.colno or 0), column(end))


def _locate(error: BaseException) -> str:
    if isinstance(error, SpecError):
        return _underlined(error.text, error.start, error.end)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        end = error.end_offset if error.end_lineno == error.lineno else None
        return _excerpt(error.filename, error.lineno, (error.offset or 1) - 1, end and end - 1)
    if excerpt := _from_frames(error):
        return excerpt
    if error.__cause__ is not None and (excerpt := _locate(error.__cause__)):
        return excerpt
    for file, number, column in _PLACE.findall(str(error)):
        span = (int(column) - 1, int(column)) if column else ()
        if excerpt := _excerpt(file, int(number), *span):
            return excerpt
    return ""


def describe(error: BaseException) -> str:
    """The error in words, with its type unless that says nothing."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"'{error.filename}': {error.strerror}"
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    if not text or not isinstance(error, OSError | ValueError | RuntimeError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    # A loader's worker adds its traceback as a note, which is for --traceback to show.
    notes = [note for note in getattr(error, "__notes__", ()) if "Traceback (most" not in note]
    return "\n".join([text, *notes])


@contextlib.contextmanager
def pointing_at_source() -> Iterator[None]:
    """Turns an error of the block into a `SourceError`, if its line can be found."""
    try:
        yield
    except (Exception, SystemExit) as error:
        excerpt = _locate(error)
        if not excerpt:
            raise
        raise SourceError(describe(error), excerpt) from error
