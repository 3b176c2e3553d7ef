"""Collectives on tensors. Every rank of the group must make the same calls in the same order.

Each returns None, or with `async_op` a `Work`. Gradients do not flow through them. `src` and `dst`
are ranks of the world, and `group_src` and `group_dst` those of the group.
"""

import datetime
import enum
import functools
import math
from collections.abc import Sequence

from lamina import _C, _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.distributed._arguments import (
    one_each,
    plain,
    require_alike,
    require_one_each,
    require_whole,
)
from lamina.distributed._groups import GroupLike, ProcessGroup, is_outsider, position, resolve
from lamina.distributed._work import Work, handle, start

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
]


class ReduceOp(enum.Enum):
    """How the ranks' elements are combined. An average of integers is rounded toward zero."""

    SUM = "sum"
    AVG = "average"
    PRODUCT = "product"
    MIN = "min"
    MAX = "max"
    BAND = "bitwise_and"
    BOR = "bitwise_or"
    BXOR = "bitwise_xor"


def _reduction(op: ReduceOp, tensor: object) -> str:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, but got {op!r}")
    if (
        isinstance(tensor, Tensor)
        and tensor.is_complex()
        and op not in (ReduceOp.SUM, ReduceOp.AVG)
    ):
        raise ValueError(f"complex tensors take only SUM and AVG, but got {op}")
    return op.value


def _fill(target: Tensor, source: Tensor) -> None:
    target.copy_(source.reshape(target.shape))


def _fill_each(targets: Sequence[Tensor], source: Tensor) -> None:
    parts = source.reshape(-1).split([target.numel() for target in targets])
    for target, part in zip(targets, parts, strict=True):
        _fill(target, part)


def _exchange(
    members: ProcessGroup,
    label: str,
    sent: Sequence[Tensor],
    received: Sequence[Tensor],
) -> Work:
    """Sends one tensor to each rank, and fills one from each."""
    flat = _core.cat([tensor.reshape(-1) for tensor in sent])
    counts = ([tensor.numel() for tensor in tensors] for tensors in (sent, received))
    deliver = functools.partial(_fill_each, received)
    return start("all_to_all", flat, members, label, *counts, deliver=deliver)


def _only_for(root: int, tensor: Tensor, ranks: int) -> list[Tensor]:
    return [tensor if rank == root else tensor.new_empty(0) for rank in range(ranks)]


def _meet(members: ProcessGroup, label: str) -> Work:
    work = start(
        "all_reduce", _core.empty(0, dtype=_types.bool_, device="cpu"), members, label, "sum"
    )
    if members.size() > 1:
        _C.distributed.flush_effects(
            "the Python after a barrier must not run before the other ranks arrive"
        )
    return work


def barrier(
    group: GroupLike = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Waits until every rank has got here. The hosts meet, so `device_ids` are not needed."""
    if is_outsider(group):
        return None
    return handle(_meet(resolve(group), "barrier"), async_op)


def monitored_barrier(
    group: GroupLike = None, timeout: datetime.timedelta | None = None, wait_all_ranks: bool = False
) -> None:
    """A barrier with a time-out of its own. Like any, it names all the ranks that are missing."""
    if not is_outsider(group):
        arguments = (resolve(group), "monitored_barrier")
        _C.call_eagerly("a barrier has a time-out of its own", _meet, arguments, {}).wait(timeout)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Gives `tensor` on every rank the values that it has on rank `src`."""
    if is_outsider(group):
        return None
    members = resolve(group)
    root = position(members, "src", src, group_src)
    label = f"broadcast(src={members._ranks[root]})"
    work = start(
        "broadcast_from", plain(tensor), members, label, root, in_place=members.rank() != root
    )
    return handle(work, async_op)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Replaces `tensor` with its reduction over the ranks, which is the same on all to the bit."""
    if is_outsider(group):
        return None
    members, reduction = resolve(group), _reduction(op, tensor)
    label = f"all_reduce(op={op.name})"
    work = start("all_reduce", plain(tensor), members, label, reduction, in_place=True)
    return handle(work, async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replaces `tensor` on rank `dst` with its reduction over the ranks. The others keep theirs."""
    if is_outsider(group):
        return None
    members, reduction = resolve(group), _reduction(op, tensor)
    root = position(members, "dst", dst, group_dst)
    label = f"reduce(dst={members._ranks[root]}, op={op.name})"
    is_root = members.rank() == root
    work = start("all_reduce", plain(tensor), members, label, reduction, in_place=is_root)
    return handle(work, async_op)


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Fills `tensor_list` with each rank's `tensor`. Their sizes may differ if the list's do."""
    if is_outsider(group):
        return None
    members, own = resolve(group), plain(tensor)
    require_one_each(tensor_list, "tensor_list", members.size())
    targets = [plain(entry) for entry in tensor_list]
    for target in targets:
        require_alike(own, target)
    one_each([targets[members.rank()]], "tensor_list", 1, own)
    if any(target.numel() != own.numel() for target in targets):
        return handle(_exchange(members, "all_gather", [own] * members.size(), targets), async_op)
    deliver = functools.partial(_fill_each, one_each(targets, "tensor_list", members.size(), own))
    work = start("all_gather", own, members, "all_gather", members.size(), deliver=deliver)
    return handle(work, async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Fills the output with the ranks' inputs, concatenated or stacked in dimension 0."""
    if is_outsider(group):
        return None
    members, own, target = resolve(group), plain(input_tensor), plain(output_tensor)
    require_whole(target, own, members.size())
    deliver = functools.partial(_fill, target)
    work = start("all_gather", own, members, "all_gather", members.size(), deliver=deliver)
    return handle(work, async_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fills `gather_list` on rank `dst`, by default 0, with each rank's `tensor`."""
    if is_outsider(group):
        return None
    members, own = resolve(group), plain(tensor)
    root = position(members, "dst", dst, group_dst, default=0)
    received = _list_of_root(members, root, gather_list, "gather_list", own)
    label = f"gather(dst={members._ranks[root]})"
    return handle(
        _exchange(members, label, _only_for(root, own, members.size()), received), async_op
    )


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fills each rank's `tensor` with its entry of the list on rank `src`, by default 0."""
    if is_outsider(group):
        return None
    members, own = resolve(group), plain(tensor)
    root = position(members, "src", src, group_src, default=0)
    sent = _list_of_root(members, root, scatter_list, "scatter_list", own)
    label = f"scatter(src={members._ranks[root]})"
    return handle(_exchange(members, label, sent, _only_for(root, own, members.size())), async_op)


def _list_of_root(
    members: ProcessGroup, root: int, given: list[Tensor] | None, name: str, like: Tensor
) -> list[Tensor]:
    """On the other ranks, empty tensors."""
    if members.rank() == root:
        return one_each(given, name, members.size(), like)
    if given:
        raise ValueError(f"only rank {members._ranks[root]} may give {name}")
    return [like.new_empty(0)] * members.size()


def reduce_scatter(
    output: Tensor,
    input_list: list[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Reduces the lists over the ranks, and gives each rank its entry of the result."""
    if is_outsider(group):
        return None
    target = plain(output)
    _reduction(op, output)
    parts = one_each(input_list, "input_list", resolve(group).size(), target)
    stacked = _core.stack([part.reshape(target.shape) for part in parts])
    return reduce_scatter_tensor(target, stacked, op, group, async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Reduces `input` over the ranks, and gives each rank its part of dimension 0."""
    if is_outsider(group):
        return None
    members, reduction, target = resolve(group), _reduction(op, input), plain(output)
    require_whole(plain(input), target, members.size())
    stacked = plain(input).reshape(members.size(), *target.shape)
    label = f"reduce_scatter(op={op.name})"
    work = start("reduce_scatter", stacked, members, label, reduction, deliver=target.copy_)
    return handle(work, async_op)


def all_to_all(
    output_tensor_list: list[Tensor],
    input_tensor_list: list[Tensor],
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Sends entry `r` of the inputs to rank `r`, and fills entry `r` of the outputs from it."""
    if is_outsider(group):
        return None
    members = resolve(group)
    require_one_each(output_tensor_list, "output_tensor_list", members.size())
    require_one_each(input_tensor_list, "input_tensor_list", members.size())
    sent, received = list(map(plain, input_tensor_list)), list(map(plain, output_tensor_list))
    for tensor in sent + received:
        require_alike(sent[0], tensor)
    return handle(_exchange(members, "all_to_all", sent, received), async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` on the parts of dimension 0, which are equal unless their sizes are given."""
    if is_outsider(group):
        return None
    members, source, target = resolve(group), plain(input), plain(output)
    require_alike(source, target)
    sent = _part_counts(source, input_split_sizes, "input", members.size())
    received = _part_counts(target, output_split_sizes, "output", members.size())
    deliver = functools.partial(_fill, target)
    work = start(
        "all_to_all", source.reshape(-1), members, "all_to_all", sent, received, deliver=deliver
    )
    return handle(work, async_op)


def _part_counts(tensor: Tensor, sizes: Sequence[int] | None, name: str, ranks: int) -> list[int]:
    rows, *rest = tensor.shape or (1,)
    parts = [int(size) for size in sizes] if sizes else [rows // ranks] * ranks
    if len(parts) != ranks or sum(parts) != rows or min(parts) < 0:
        raise RuntimeError(
            f"the {name}'s {rows} rows must be split into {ranks} parts, one for each rank, but "
            + (f"{name}_split_sizes is {parts}" if sizes else "they cannot be split equally")
        )
    return [part * math.prod(rest) for part in parts]
