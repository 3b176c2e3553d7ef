"""Starting a collective, and the handle by which to wait for it."""

import atexit
import datetime
import os
from collections.abc import Callable
from typing import Any

from lamina import _C
from lamina._core._tensor import Tensor
from lamina.distributed._groups import ProcessGroup, seconds


class Work:
    """A collective that has been started. Its tensors must be left alone until it has ended."""

    def __init__(
        self, started: _C.distributed.Started, deliver: Callable[[Tensor], object] | None
    ) -> None:
        self._started = started
        self._deliver = deliver
        self._peer = -1

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """Returns True once the results can be used. A `timeout` replaces the group's."""
        limit = None if not timeout else seconds(timeout)
        _under_way.pop(self, None)
        self._peer = self._started.wait(limit)
        deliver, self._deliver = self._deliver, None
        if deliver is not None:
            deliver(self._started.result())
        return True

    def is_completed(self) -> bool:
        """Whether the results can be used. Raises if the collective has failed."""
        return self._started.is_done() and self.wait()

    def _output(self) -> Tensor:
        self.wait()
        return self._started.result()


# Those that nobody has waited for. Their results and errors must not be lost.
_under_way: dict[Work, None] = {}
os.register_at_fork(after_in_child=_under_way.clear)


@atexit.register
def _finish_all() -> None:
    for work in list(_under_way):
        if not _C.distributed.has_failed():
            work.wait()


def start(
    op: str,
    tensor: Tensor,
    group: ProcessGroup,
    label: str,
    *attributes: Any,
    deliver: Callable[[Tensor], object] | None = None,
    in_place: bool = False,
    step: int | None = None,
    at_once: bool = False,
) -> Work:
    """Starts an op of ir/ops/collectives.cc, which a compiled call records unless `at_once`.

    Args:
        label: What errors call it. It must be the same on all ranks, and so must `step`.
        deliver: Gets the result when that is there.
        in_place: The result replaces `tensor` instead.
    """
    tensor = tensor.detach()
    operand = tensor.contiguous()
    if in_place and operand is not tensor:
        deliver = tensor.copy_
    operands = (operand,) if step is None else (operand, step)
    arguments = (*operands, group._id, label, *attributes)
    work = Work(_C.distributed.start(op, arguments, in_place, at_once), deliver)
    if group.size() == 1 or (_C.is_tracing() and not at_once):
        work.wait()
    else:
        _under_way[work] = None
    return work


def handle(work: Work, async_op: bool) -> Work | None:
    """What a public collective returns."""
    if not async_op:
        work.wait()
    collect_finished()
    return work if async_op else None


def collect_finished() -> None:
    """Delivers the results, or raises the errors, of the oldest collectives if they have ended."""
    while _under_way and next(iter(_under_way)).is_completed():
        pass
