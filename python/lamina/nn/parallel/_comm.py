"""Copying to, and adding up from, several devices of one process.

Between GPUs each is one group of NCCL calls. Without NCCL, and elsewhere, it is plain copies.
"""

import functools
import operator
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lamina import _C, _core
from lamina._core import _types
from lamina._core._functions.support import widened
from lamina._core._tensor import Tensor
from lamina.autograd import Function

type Devices = Sequence[_types.device]


def suit_nccl(devices: Devices) -> bool:
    """Whether these are several distinct GPUs, which NCCL can connect."""
    gpus = frozenset(device.index or 0 for device in devices if device.type == "cuda")
    return 1 < len(devices) == len(gpus) and _connects(gpus)


@functools.cache
def _connects(gpus: frozenset[int]) -> bool:
    try:
        _C.cuda.connect(list(gpus))
    except RuntimeError as error:
        warnings.warn(f"GPUs {sorted(gpus)} use plain copies, because {error}", stacklevel=1)
        return False
    return True


def spread(tensor: Tensor, devices: Devices, use_nccl: bool) -> list[Tensor]:
    """The tensor on each device, which is itself on its own. No gradient flows back."""
    copies = {tensor.device: tensor}
    others = [device for device in dict.fromkeys(devices) if device not in copies]
    gpus = [device for device in others if device.type == "cuda"]
    if use_nccl and suit_nccl([tensor.device, *gpus]):
        (on_gpus,) = _broadcast([tensor], gpus)
        copies |= zip(gpus, on_gpus, strict=True)
    copies |= {device: tensor.to(device) for device in others if device not in copies}
    return [copies[device] for device in devices]


def add_up(terms: Sequence[Tensor], device: _types.device, use_nccl: bool) -> Tensor:
    """The sum of tensors of one shape and dtype, as a new tensor on `device`."""
    first = terms[0]
    if len(terms) == 1:
        return first.to(device, copy=True)
    if use_nccl and first.is_floating_point() and suit_nccl([term.device for term in terms]):
        in_order = sorted(terms, key=lambda term: term.device != device)
        total: Tensor = _C.ops.fan_in(*(term.reshape(-1) for term in in_order))
        return total.view(first.shape).to(device)
    total = functools.reduce(operator.add, (widened(term.to(device)) for term in terms))
    return total.to(first.dtype)


def copies_on(tensors: Sequence[Tensor], devices: Devices) -> list[list[Tensor]]:
    """For each tensor, a copy on each device. Gradients flow back, and add up."""
    homes = {tensor.device for tensor in tensors}
    if len(homes) != 1 or not suit_nccl([*homes, *devices]):
        return [[tensor.to(device, copy=True) for device in devices] for tensor in tensors]
    trained = [tensor for tensor in tensors if tensor.requires_grad]
    fixed = [tensor for tensor in tensors if not tensor.requires_grad]
    copies = _broadcast(fixed, devices)
    if trained:
        copies += _chunks(_Broadcast.apply(devices, *trained), len(devices))
    by_id = dict(zip(map(id, fixed + trained), copies, strict=True))
    return [by_id[id(tensor)] for tensor in tensors]


def _chunks[T](items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def _by_dtype(tensors: dict[int, Tensor]) -> list[dict[int, Tensor]]:
    groups: defaultdict[_types.dtype, dict[int, Tensor]] = defaultdict(dict)
    for position, tensor in tensors.items():
        groups[tensor.dtype][position] = tensor
    return list(groups.values())


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    vectors = [tensor.reshape(-1) for tensor in tensors]
    return vectors[0] if len(vectors) == 1 else _core.cat(vectors)


def _split_like(vector: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each part has memory of its own, or autograd would take a write to one for a write to all."""
    parts = vector.split([tensor.numel() for tensor in tensors])
    parts = tuple(part.clone() for part in parts) if len(parts) > 1 else parts
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def _broadcast(tensors: Sequence[Tensor], gpus: Devices) -> list[list[Tensor]]:
    """For each tensor, its copy on each GPU. Those of one dtype travel as one vector."""
    copies: dict[int, list[Tensor]] = {}
    for group in _by_dtype(dict(enumerate(tensors))):
        members = list(group.values())
        vectors = _C.ops.fan_out(_joined(members), [gpu.index for gpu in gpus])
        by_gpu = [_split_like(v, members) for v in (vectors if len(gpus) > 1 else [vectors])]
        copies |= zip(group, map(list, zip(*by_gpu, strict=True)), strict=True)
    return [copies[position] for position in range(len(tensors))]


class _Broadcast(Function):
    """`_broadcast`, as a flat tuple."""

    @staticmethod
    def forward(ctx: Any, gpus: Devices, *tensors: Tensor) -> Any:
        ctx.home, ctx.gpus = tensors[0].device, gpus
        ctx.set_materialize_grads(False)
        return tuple(copy for copies in _broadcast(tensors, gpus) for copy in copies)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *_Sum.apply(ctx.home, ctx.gpus, *grads)


class _Sum(Function):
    """The reverse of `_Broadcast`. None stands for zeros, and is the sum of nothing else."""

    @staticmethod
    def forward(ctx: Any, home: _types.device, gpus: Devices, *terms: Tensor | None) -> Any:
        ctx.gpus, ctx.is_given = gpus, [term is not None for term in terms]
        ctx.set_materialize_grads(False)
        rows = _chunks(terms, len(gpus))
        examples = {i: term for i, row in enumerate(rows) for term in row if term is not None}
        sums: dict[int, Tensor] = {}
        for group in _by_dtype(examples):
            vectors = []
            for column, gpu in enumerate(gpus):
                parts = [_or_zeros(rows[i][column], like, gpu) for i, like in group.items()]
                vectors.append(_joined(parts))
            # NCCL leaves a sum only on a GPU that takes part.
            total = _C.ops.fan_in(_or_zeros(None, vectors[0], home), *vectors)
            sums |= zip(group, _split_like(total, list(group.values())), strict=True)
        return tuple(sums.get(i) for i in range(len(rows)))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        copies = iter(copies_on([grad for grad in grads if grad is not None], ctx.gpus))
        rows = ([None] * len(ctx.gpus) if grad is None else next(copies) for grad in grads)
        pairs = zip((copy for row in rows for copy in row), ctx.is_given, strict=True)
        return None, None, *(copy if is_given else None for copy, is_given in pairs)


def _or_zeros(tensor: Tensor | None, like: Tensor, device: _types.device) -> Tensor:
    return _core.zeros(like.shape, dtype=like.dtype, device=device) if tensor is None else tensor
