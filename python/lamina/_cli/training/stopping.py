"""Stopping a run at a signal, at a moment when it can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator
from types import FrameType

from lamina._cli.diagnostics import Stopped
from lamina._cli.ranks import Ranks


class Stopper:
    """Notes SIGTERM and Ctrl-C, which may come in the middle of an update, and acts later."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._signal = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Takes over the signals, unless they are ignored, as Ctrl-C is in a background job."""
        is_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, self._note)
            for number in (signal.SIGTERM, signal.SIGINT)
            if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self._signal == signal.SIGINT:  # The user will not wait.
            raise KeyboardInterrupt
        self._signal = number

    def check(self) -> None:
        """Raises `Stopped` on all ranks if any has had a signal. All must call it."""
        if number := max(self._ranks.gather(self._signal)):
            raise Stopped(number)

    def until_stopped[T](self, batches: Iterable[T]) -> Iterator[T]:
        """Ends early after a signal. Follow it with `check`."""
        try:
            for batch in batches:
                if self._signal:
                    return
                yield batch
        except Exception:
            # A scheduler signals every process of a job, which ends the loader's workers.
            if not self._signal:
                raise

    def checked[T](self, batches: Iterable[T]) -> Iterator[T]:
        """`until_stopped`, and then `check`."""
        yield from self.until_stopped(batches)
        self.check()
