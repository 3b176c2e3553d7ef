"""A key-value store, in which devices and processes add up values and share the result.

    store = kvstore.create("device")
    store.init("w", weight)
    store.set_optimizer(lambda params: optim.SGD(params, lr=0.1))
    store.push("w", gradients)      # One from each device.
    store.pull("w", out=replicas)

All calls are made of tensor ops, so they work inside a compiled function, and do not wait for GPUs.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina import _core, distributed
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad
from lamina.nn.parallel import _comm
from lamina.optim import Optimizer

__all__ = ["KVStore", "create"]

type Key = int | str
type Keys = Key | Sequence[Key]
type Values = Tensor | Sequence[Tensor] | Sequence[Sequence[Tensor]]
type Updater = Callable[[Any, Tensor, Tensor], object]

_TYPES = ("local", "device", "nccl", "dist_sync", "dist_device_sync")


def create(name: str = "local") -> "KVStore":
    """A new store. The name says where the values of one push are added up.

    - "local": on the CPU.
    - "device": on the device of the stored value.
    - "nccl": by NCCL if they are on several GPUs, and else as with "device".
    - "dist_sync", "dist_device_sync": as with "local" and "device", and then over all ranks. Every
      rank must make the same calls. The process group is started if it has not been.
    """
    return KVStore(name)


def _by_key(key: Keys, values: Values, what: str) -> list[tuple[Key, list[Tensor]]]:
    """Each key with its tensors. A key that is named twice gets those of both."""
    pairs: list[tuple[Any, Any]] = [(key, values)]
    if isinstance(key, list | tuple | range):
        if not isinstance(values, list | tuple) or len(values) != len(key):
            given = f"{len(values)} entries" if isinstance(values, list | tuple) else "no list"
            raise ValueError(
                f"{what} must have an entry for each of {len(key)} keys, but got {given}"
            )
        pairs = list(zip(key, values, strict=True))
    grouped: dict[Key, list[Tensor]] = {}
    for name, value in pairs:
        name = int(name) if isinstance(name, np.integer) else name
        if not isinstance(name, int | str):
            raise TypeError(f"a key must be an int or a str, but got {name!r}")
        tensors = list(value) if isinstance(value, list | tuple) else [value]
        if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError(
                f"{what} for key {name!r} must be a tensor or a list of tensors that is not empty, "
                f"but got {type(value).__name__}"
            )
        grouped.setdefault(name, []).extend(tensors)
    return list(grouped.items())


def _replace(key: Key, pushed: Tensor, stored: Tensor) -> None:
    stored.copy_(pushed)


def _like(template: Optimizer, tensors: list[Tensor]) -> Optimizer:
    """An optimizer of the same kind, with no state, for other tensors."""
    optimizer = copy.copy(template)
    optimizer.state = defaultdict(dict)
    optimizer.param_groups = [{**template.param_groups[0], "params": tensors}]
    optimizer.param_groups[0].pop("param_names", None)

    def follow(*_: object) -> None:
        settings = template.param_groups[0].items()
        optimizer.param_groups[0] |= {k: v for k, v in settings if not k.startswith("param")}

    optimizer.register_step_pre_hook(follow)
    return optimizer


class KVStore:
    """Holds a tensor for each key. Made by `create`.

    Each method takes one key with its value, or a list of keys with a list of values. Where a value
    is pushed or pulled, it may be a list of tensors, on any devices.
    """

    def __init__(self, name: str = "local") -> None:
        if name == "dist_async":
            raise NotImplementedError('ranks always update in step; use "dist_sync"')
        if name not in _TYPES:
            raise ValueError(f"a store's type must be one of {_TYPES}, but got {name!r}")
        self._type = name
        self._stored: dict[Key, Tensor] = {}
        self._updater: Updater = _replace
        self._make_optimizer: Callable[[list[Tensor]], Optimizer] | None = None
        self._optimizer: Optimizer | None = None
        self._is_distributed = name.startswith("dist_")
        if self._is_distributed and not distributed.is_initialized():
            distributed.init_process_group()

    @property
    def type(self) -> str:
        """The name that `create` was given."""
        return self._type

    @property
    def rank(self) -> int:
        """This process's number among those that share the store."""
        return distributed.get_rank() if self._is_distributed else 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return distributed.get_world_size() if self._is_distributed else 1

    @property
    def optimizer(self) -> Optimizer | None:
        """For a scheduler or a checkpoint. None until there are both an optimizer and a key."""
        return self._optimizer

    def init(self, key: Keys, value: Tensor | Sequence[Tensor]) -> None:
        """Stores a copy of each value, on its device. Between ranks, that of rank 0 counts."""
        entries = _by_key(key, value, "value")
        for name, tensors in entries:
            if name in self._stored or len(tensors) > 1:
                raise ValueError(f"key {name!r} can be initialized only once, with one tensor")
        for name, (tensor,) in entries:
            stored = tensor.detach().clone()
            if self.num_workers > 1:
                distributed.broadcast(stored, 0)
            self._stored[name] = stored
        self._give_to_optimizer([self._stored[name] for name, _ in entries])

    def push(self, key: Keys, value: Values) -> None:
        """Adds up the tensors for each key, and hands the sum to the updater or the optimizer."""
        self._push(self._checked(key, value, "value"))

    def pull(self, key: Keys, out: Values) -> None:
        """Copies each stored value into its tensors of `out`, which may be parameters."""
        self._pull(self._checked(key, out, "out"))

    def pushpull(self, key: Keys, value: Values, out: Values | None = None) -> None:
        """`push`, and then `pull` into `out`, which is `value` by default."""
        targets = self._checked(key, value if out is None else out, "out")
        self.push(key, value)
        self._pull(targets)

    def set_updater(self, updater: Updater) -> None:
        """Has each push call `updater(key, pushed, stored)`, which changes `stored` in place.

        `pushed` is the updater's to keep or change, and has the device and dtype of `stored`. The
        updater that a store starts with copies it there.
        """
        if not callable(updater):
            raise TypeError(f"an updater must be callable, but got {type(updater).__name__}")
        self._updater, self._make_optimizer, self._optimizer = updater, None, None

    _set_updater = set_updater

    def set_optimizer(self, optimizer: Optimizer | Callable[[list[Tensor]], Optimizer]) -> None:
        """Treats what is pushed as the gradient of the stored value, and updates that at once.

        Args:
            optimizer: A function that makes an optimizer for a list of tensors. Or an optimizer
                with one parameter group, whose rule is used with the settings that it has at each
                push. Its own parameters and state are left alone.
        """
        if isinstance(optimizer, Optimizer):
            if len(optimizer.param_groups) != 1:
                raise ValueError(
                    "the store cannot tell which of several parameter groups a key belongs to; "
                    "pass a function that makes the optimizer"
                )
            optimizer = functools.partial(_like, optimizer)
        elif not callable(optimizer):
            raise TypeError(f"expected an optimizer or a function, got {type(optimizer).__name__}")
        self._make_optimizer, self._optimizer = optimizer, None
        self._give_to_optimizer(list(self._stored.values()))

    def _give_to_optimizer(self, tensors: list[Tensor]) -> None:
        if self._optimizer is not None:
            self._optimizer.param_groups[0]["params"].extend(tensors)
        elif self._make_optimizer is not None and tensors:
            self._optimizer = self._make_optimizer(tensors)

    def _checked(self, key: Keys, values: Values, what: str) -> list[tuple[Key, list[Tensor]]]:
        entries = _by_key(key, values, what)
        for name, tensors in entries:
            if name not in self._stored:
                raise KeyError(f"key {name!r} has not been initialized")
            shape = self._stored[name].shape
            for tensor in tensors:
                if tensor.shape != shape:
                    raise RuntimeError(
                        f"key {name!r} holds a tensor of shape {list(shape)}, but {what} has shape "
                        f"{list(tensor.shape)}"
                    )
        return entries

    def _sum(self, tensors: list[Tensor], stored: Tensor) -> Tensor:
        """A new tensor, with the device and dtype of `stored`."""
        for tensor in tensors:
            if not _core.can_cast(tensor.dtype, stored.dtype):
                raise RuntimeError(f"{tensor.dtype} cannot be pushed to a value of {stored.dtype}")
        place = _types.CPU if self._type in ("local", "dist_sync") else stored.device
        terms = [tensor.to(stored.dtype) for tensor in tensors]
        total = _comm.add_up(terms, place, use_nccl=self._type == "nccl")
        if self.num_workers > 1:
            distributed.all_reduce(total)
        return total.to(stored.device)

    @no_grad()
    def _push(self, entries: list[tuple[Key, list[Tensor]]]) -> None:
        sums = [(name, self._sum(tensors, self._stored[name])) for name, tensors in entries]
        if self._optimizer is None:
            for name, total in sums:
                self._updater(name, total, self._stored[name])
            return
        try:
            for name, total in sums:
                self._stored[name].grad = total
            self._optimizer.step()
        finally:
            for name, _ in sums:
                self._stored[name].grad = None

    @no_grad()
    def _pull(self, entries: list[tuple[Key, list[Tensor]]]) -> None:
        for name, targets in entries:
            devices = [target.device for target in targets]
            copies = _comm.spread(self._stored[name], devices, use_nccl=self._type == "nccl")
            for target, value in zip(targets, copies, strict=True):
                target.copy_(value)
