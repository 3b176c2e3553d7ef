"""The bar on standard error that says how far a command has come."""

import contextlib
import datetime
import shutil
import sys
import time
from collections.abc import Iterable, Iterator

_SECONDS_BETWEEN_LINES = 5
_SECONDS_BETWEEN_REDRAWS = 0.2
_BAR_WIDTH = 10
_ERASE_LINE = "\r\x1b[K"


def erase() -> None:
    """Makes room on a terminal for other output."""
    if sys.stderr.isatty():
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _draw(line: str) -> None:
    # A line that wraps cannot be erased.
    shown = line[: shutil.get_terminal_size().columns - 1]
    print(_ERASE_LINE + shown, end="\r", file=sys.stderr, flush=True)


def _bar(title: str, done: int, total: int) -> str:
    return f"{title}: {done * 100 // total}% [{'#' * (done * _BAR_WIDTH // total):{_BAR_WIDTH}}]"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")


class Progress:
    """A terminal gets one line that is redrawn, and a file a new line every few seconds.

    The bar of a passing phase leaves no line behind, and does not appear if the phase is short.
    """

    def __init__(
        self, counts: range, unit: str = "image", images_each: int = 1, is_passing: bool = False
    ) -> None:
        self._counts = counts
        self._unit = unit
        self._images_each = images_each
        self._is_passing = is_passing
        self._is_terminal = sys.stderr.isatty()
        self._pause = _SECONDS_BETWEEN_REDRAWS if self._is_terminal else _SECONDS_BETWEEN_LINES
        self._started = time.monotonic()
        self._next_time = self._started + self._pause * is_passing

    def show(self, done: int, title: str, remark: str = "") -> None:
        """Reports that the count has reached `done`, unless it has just reported."""
        now, total = time.monotonic(), self._counts.stop
        is_final = done == total and not self._is_passing
        if now < self._next_time and not is_final:
            return
        self._next_time = now + self._pause
        elapsed = now - self._started
        pace = elapsed / (done - self._counts.start)
        speed = self._images_each / pace
        line = (
            f"{_bar(title, done, total)} {self._unit} {done}/{total}, "
            f"{_clock(elapsed)}<{_clock(pace * (total - done))}, "
            f"{speed:.{0 if speed >= 100 else 2}f} images/s{remark and ', '}{remark}"
        )
        if self._is_terminal and not is_final:
            _draw(line)
        else:
            erase()
            print(line, file=sys.stderr, flush=True)

    def over[T](self, batches: Iterable[T], batch_size: int, title: str) -> Iterator[T]:
        """Counts each batch when the next is asked for."""
        for number, batch in enumerate(batches, 1):
            yield batch
            self.show(min(number * batch_size, self._counts.stop), title)
        erase()


@contextlib.contextmanager
def stage(title: str, done: int, total: int) -> Iterator[None]:
    """Shows a terminal that the block is the next of several stages."""
    if sys.stderr.isatty():
        _draw(_bar(title, done, total))
    try:
        yield
    finally:
        erase()
