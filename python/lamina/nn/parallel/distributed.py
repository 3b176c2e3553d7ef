"""Data parallelism between processes."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from lamina import _C
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.distributed._buckets import broadcast_all, memory_order
from lamina.distributed._groups import ProcessGroup, resolve
from lamina.distributed._objects import gathered
from lamina.nn._map_parameter import MapParameter
from lamina.nn.modules.batchnorm import SyncBatchNorm
from lamina.nn.modules.module import Module
from lamina.nn.parallel import _shared_maps
from lamina.nn.parallel._reducer import Reducer
from lamina.nn.parallel.data_parallel import moved, require_on, resolved
from lamina.utils._pytree import tree_flatten

__all__ = ["DistributedDataParallel"]

_NAME = "DistributedDataParallel"


class DistributedDataParallel[M: Module](Module):
    """Wraps a module, so that each `backward()` averages its gradients over a process group.

    All ranks start from the parameters and buffers of rank 0. Any rank may leave any parameter out
    of any step, and one that all have left out keeps `grad is None`. So `find_unused_parameters`
    changes nothing.

    Args:
        device_ids: One device, to which inputs are moved. Outputs go to `output_device`.
        broadcast_buffers: Whether each backward pass ends with all ranks taking the buffers of rank
            0. A forward pass never communicates, so one rank alone may evaluate or save the model.
        init_sync: If false, the ranks must already have equal parameters and buffers.
        bucket_cap_mb: About how many MiB of gradients travel together; by default 25.
        gradient_as_bucket_view: Makes each `.grad` a view of its bucket, which saves a copy.
        static_graph: Allows a parameter to get gradients both from a `backward()` and from others
            that an `autograd.Function` calls within it. Communication then overlaps with neither.
    """

    def __init__(
        self,
        module: M,
        device_ids: Sequence[_types.DeviceLike] | None = None,
        output_device: _types.DeviceLike | None = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        self.process_group = resolve(process_group)
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"device_ids must be None or hold one device, but got {device_ids}")
        if device_ids:
            require_on(module, resolved(device_ids[0]))
        if bucket_cap_mb is not None and not bucket_cap_mb >= 0:
            raise ValueError(f"bucket_cap_mb must not be negative, but got {bucket_cap_mb}")
        self.module = module
        self.device_ids = list(device_ids) if device_ids else None
        self.output_device = output_device
        self.dim = dim
        self.broadcast_buffers = broadcast_buffers
        self.bucket_bytes_cap = (25 if bucket_cap_mb is None else bucket_cap_mb) * (1 << 20)
        self.find_unused_parameters = find_unused_parameters
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.static_graph = static_graph
        self._replica: _Replica | None = None
        self._syncs_gradients = True
        if self.process_group.size() > 1:
            self._replica = _Replica(self, init_sync)
        elif not any(parameter.requires_grad for parameter in module.parameters()):
            raise _nothing_to_train()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = moved((inputs, kwargs), self.device_ids[0])
        replica = self._prepare() if _C.is_grad_enabled() else None
        output = self.module(*inputs, **kwargs)
        if replica is not None:
            outputs = (leaf for leaf in tree_flatten(output)[0] if isinstance(leaf, Tensor))
            replica.reducer.watch(outputs, self.module.training)
        return output if self.output_device is None else moved(output, self.output_device)

    def _prepare(self) -> "_Replica | None":
        """The replica, if a backward pass may follow that needs it."""
        if self._replica is not None:
            return self._replica if self._replica.refresh() else None
        # A copy, such as an average of weights, joins the other ranks only if it is trained.
        may_train = self.process_group.size() > 1 and self.module.training
        if may_train and any(parameter.requires_grad for parameter in self.module.parameters()):
            self._replica = _C.call_eagerly(f"a {_NAME} is set up", _Replica, (self, False), {})
            self.require_backward_grad_sync = self._syncs_gradients
        return self._replica

    @property
    def require_backward_grad_sync(self) -> bool:
        """Whether a backward pass averages gradients. `no_sync` clears it."""
        return self._syncs_gradients

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, value: bool) -> None:
        self._syncs_gradients = value
        if self._replica is not None:
            self._replica.reducer.is_enabled = value

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """A block whose backward passes only add up gradients. The next pass averages the sums."""
        return _NoSync(self)

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not resolve(None):
            raise RuntimeError(f"only a {_NAME} of the default process group can be copied")
        return super().__getstate__() | {"process_group": None, "_replica": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"process_group": resolve(None)})


class _NoSync(contextlib.ContextDecorator):
    def __init__(self, wrapper: DistributedDataParallel[Any]) -> None:
        self._wrapper = wrapper
        self._outer: list[bool] = []

    @unwatched
    def __enter__(self) -> None:
        self._outer.append(self._wrapper.require_backward_grad_sync)
        self._wrapper.require_backward_grad_sync = False

    @unwatched
    def __exit__(self, *exception: object) -> None:
        self._wrapper.require_backward_grad_sync = self._outer.pop()


def _nothing_to_train() -> RuntimeError:
    return RuntimeError(f"{_NAME} needs a parameter that requires a gradient")


def _describe(name: str, tensor: Tensor) -> str:
    order = memory_order(tensor)
    layout = "" if order == sorted(order) else f" with its dimensions in the order {order}"
    return f"'{name}', {tensor.dtype} of shape {list(tensor.shape)}{layout}"


class _Replica:
    """Keeps one rank's module in step with the others, also if its parameters change."""

    def __init__(self, wrapper: DistributedDataParallel[Any], copies_rank_0: bool) -> None:
        self._module = module = wrapper.module
        self._group = wrapper.process_group
        self._ignored = ignored = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        syncs_buffers = wrapper.broadcast_buffers

        def buffers() -> Iterator[tuple[str, Tensor]]:
            """Without those that only repeat their elements, and so cannot be written to."""
            for name, buffer in module.named_buffers() if syncs_buffers else ():
                if name not in ignored and (0 not in buffer.stride() or buffer.numel() <= 1):
                    yield name, buffer.data

        parameters = self._parameters()
        trained = self._compare([*parameters.items(), *buffers()])
        if not trained:
            raise _nothing_to_train()
        if copies_rank_0:
            self._copy_rank_0([*parameters.values(), *(buffer for _, buffer in buffers())])
        for name, layer in module.named_modules():
            if isinstance(layer, SyncBatchNorm):
                layer._path = name
        self.reducer = Reducer(
            self._group,
            wrapper.bucket_bytes_cap,
            lambda: (buffer for _, buffer in buffers()),
            wrapper.gradient_as_bucket_view,
            wrapper.static_graph,
        )
        self._known = list(parameters.values())
        self._trained = {id(parameters[name]) for name in trained}
        self._plan: list[object] = []
        self.refresh()

    def _parameters(self) -> dict[str, Tensor]:
        named = self._module.named_parameters()
        return {name: parameter for name, parameter in named if name not in self._ignored}

    def _compare(self, tensors: list[tuple[str, Tensor]]) -> set[str]:
        """Raises if the ranks' modules differ. Returns the names that some rank trains."""
        own = list(itertools.starmap(_describe, tensors))
        trained = {name for name, tensor in tensors if tensor.requires_grad}
        everyone = gathered((own, trained), self._group, _NAME)
        for rank, (theirs, _) in enumerate(everyone):
            for first, other in itertools.zip_longest(everyone[0][0], theirs, fillvalue="nothing"):
                if first != other:
                    ranks = self._group._ranks
                    raise RuntimeError(
                        f"{_NAME} needs the same model on all ranks, but where rank {ranks[0]} has "
                        f"{first}, rank {ranks[rank]} has {other}"
                    )
        return set().union(*(names for _, names in everyone))

    def _copy_rank_0(self, tensors: list[Tensor]) -> None:
        label = f"{_NAME}'s broadcast of the model"
        for work in broadcast_all((tensor.detach() for tensor in tensors), 0, self._group, label):
            work.wait()
        for tensor in tensors:
            if isinstance(tensor, MapParameter):
                _shared_maps.copy_rank_0(tensor, self._group, label)

    def refresh(self) -> bool:
        """Takes in parameters that were added, unfrozen, cast or moved. Tells if any is trained.

        One that is frozen later keeps its place, since other ranks may still be training it.
        """
        parameters = list(self._parameters().values())
        self._trained.update(id(each) for each in parameters if each.requires_grad)
        trained = [each for each in parameters if id(each) in self._trained]
        plan: list[object] = [(id(each), each.dtype, each.device, each.shape) for each in trained]
        if plan != self._plan:
            known = set(map(id, self._known))
            self._copy_rank_0([each for each in parameters if id(each) not in known])
            self.reducer.plan(trained)
            self._known, self._plan, self._trained = parameters, plan, set(map(id, trained))
        return any(each.requires_grad for each in trained)
