"""Messages from one rank to another. A send ends once its receive has been issued.

A receive meets the sends with its `tag` in the order in which they were made, and must have their
dtype and number of elements.
"""

import dataclasses
from collections.abc import Callable, Sequence

from lamina import _C
from lamina._core._tensor import Tensor
from lamina.distributed._arguments import plain
from lamina.distributed._groups import GroupLike, is_outsider, position, resolve
from lamina.distributed._work import Work, handle, start

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]

_ANY_RANK = -1


def _checked_tag(tag: int) -> int:
    if not 0 <= tag < 1 << 21:
        raise ValueError(f"tag must be at least 0 and less than 2**21, but got {tag}")
    return tag


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Starts sending `tensor` to rank `dst`."""
    if is_outsider(group):
        return None
    members = resolve(group)
    peer = position(members, "dst", dst, group_dst)
    label = f"send(dst={members._ranks[peer]}, tag={tag})"
    return handle(start("send", plain(tensor), members, label, peer, _checked_tag(tag)), True)


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Starts filling `tensor` from rank `src`, by default from whichever sends first."""
    if is_outsider(group):
        return None
    members = resolve(group)
    is_open = src is None and group_src is None
    peer = _ANY_RANK if is_open else position(members, "src", src, group_src)
    label = f"recv(src={None if is_open else members._ranks[peer]}, tag={tag})"
    work = start("receive", plain(tensor), members, label, peer, _checked_tag(tag), in_place=True)
    return handle(work, True)


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Sends `tensor` to rank `dst`."""
    if (work := isend(tensor, dst, group, tag, group_dst)) is not None:
        work.wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fills `tensor` from rank `src`, by default from any. Returns the sender's rank."""
    if is_outsider(group):
        return -1
    members, is_open = resolve(group), src is None and group_src is None
    if is_open and _C.is_tracing():
        reason = "recv without src returns the sender's rank"
        return int(_C.call_eagerly(reason, recv, (tensor, None, group, tag), {}))
    work = irecv(tensor, src, group, tag, group_src)
    assert work is not None
    work.wait()
    return members._ranks[work._peer if is_open else position(members, "src", src, group_src)]


@dataclasses.dataclass
class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Work | None]
    tensor: Tensor
    peer: int | None = None
    group: GroupLike = None
    tag: int = 0
    group_peer: int | None = None

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError(f"op must be isend or irecv, but got {self.op!r}")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts all of the calls, and returns their handles."""
    works = [p.op(p.tensor, p.peer, p.group, p.tag, p.group_peer) for p in p2p_op_list]
    return [work for work in works if work is not None]
