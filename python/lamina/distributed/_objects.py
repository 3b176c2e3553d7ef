"""Collectives on Python objects, which travel as pickles. Each ends the graph of a compiled call.

Unpickling runs code, so the ranks of a job must trust each other.
"""

import itertools
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina import _C, _core
from lamina._core import _types
from lamina.distributed._arguments import require_one_each
from lamina.distributed._groups import GroupLike, ProcessGroup, is_outsider, position, resolve
from lamina.distributed._work import collect_finished, start

__all__ = ["all_gather_object", "broadcast_object_list", "gather_object", "scatter_object_list"]


def _exchange(members: ProcessGroup, label: str, sent: Sequence[bytes]) -> list[bytes]:
    """Sends one string to each rank, and returns one from each."""
    if _C.is_tracing():
        reason = f"{label} exchanges Python objects"
        return list(_C.call_eagerly(reason, _exchange, (members, label, sent), {}))
    ones, lengths = [1] * members.size(), [len(each) for each in sent]
    announced = _core.tensor(lengths, device="cpu")
    expected = start("all_to_all", announced, members, label, ones, ones)._output().tolist()
    data = _core.tensor(np.frombuffer(b"".join(sent), np.uint8), device="cpu")
    received = start("all_to_all", data, members, label, lengths, expected)._output().numpy()
    collect_finished()
    bounds = itertools.pairwise(itertools.accumulate(expected, initial=0))
    return [received[first:last].tobytes() for first, last in bounds]


def gathered(obj: object, members: ProcessGroup, label: str) -> list[Any]:
    """A copy of each rank's `obj`."""
    return list(map(pickle.loads, _exchange(members, label, [pickle.dumps(obj)] * members.size())))


def gathered_on(root: int, obj: object, members: ProcessGroup, label: str) -> list[Any]:
    """Likewise on the group's rank `root`, and nothing on the others."""
    sent = [pickle.dumps(obj) if rank == root else b"" for rank in range(members.size())]
    return [pickle.loads(each) for each in _exchange(members, label, sent) if each]


def all_gather_object(object_list: list[Any], obj: object, group: GroupLike = None) -> None:
    """Fills `object_list` with a copy of each rank's `obj`."""
    if not is_outsider(group):
        require_one_each(object_list, "object_list", resolve(group).size())
        object_list[:] = gathered(obj, resolve(group), "all_gather_object")


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    group_dst: int | None = None,
) -> None:
    """Fills the list on rank `dst`, by default 0, with a copy of each rank's `obj`."""
    if is_outsider(group):
        return
    members = resolve(group)
    root = position(members, "dst", dst, group_dst, default=0)
    if members.rank() == root:
        require_one_each(object_gather_list, "object_gather_list", members.size())
    elif object_gather_list:
        raise ValueError(f"only rank {members._ranks[root]} may give object_gather_list")
    objects = gathered_on(root, obj, members, f"gather_object(dst={members._ranks[root]})")
    if object_gather_list:
        object_gather_list[:] = objects


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: _types.DeviceLike | None = None,
    group_src: int | None = None,
) -> None:
    """Gives every rank the objects of rank `src`, by default 0. Pickles need no `device`."""
    if is_outsider(group):
        return
    members = resolve(group)
    root = position(members, "src", src, group_src, default=0)
    data = pickle.dumps(list(object_list)) if members.rank() == root else b""
    label = f"broadcast_object_list({len(object_list)} objects, src={members._ranks[root]})"
    received = _exchange(members, label, [data] * members.size())[root]
    if members.rank() != root:
        object_list[:] = pickle.loads(received)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    group_src: int | None = None,
) -> None:
    """Makes each rank's entry of the list on rank `src` the first of its own output list."""
    if is_outsider(group):
        return
    members = resolve(group)
    root = position(members, "src", src, group_src, default=0)
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError("scatter_object_output_list must be a list with at least one entry")
    sent = [b""] * members.size()
    if members.rank() == root:
        require_one_each(scatter_object_input_list, "scatter_object_input_list", members.size())
        sent = [pickle.dumps(obj) for obj in scatter_object_input_list or ()]
    label = f"scatter_object_list(src={members._ranks[root]})"
    scatter_object_output_list[0] = pickle.loads(_exchange(members, label, sent)[root])
