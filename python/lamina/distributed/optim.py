"""Optimizers whose state is spread over the ranks."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from lamina._core._tensor import Tensor
from lamina.distributed._buckets import broadcast_all
from lamina.distributed._groups import GroupLike, position, resolve
from lamina.distributed._objects import gathered_on
from lamina.nn._map_parameter import MapParameter
from lamina.optim.optimizer import Optimizer, ParamsT, StateDict
from lamina.utils._pytree import tree_map_only

__all__ = ["ZeroRedundancyOptimizer"]


def _settings(group: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name not in ("params", "param_names")}


class ZeroRedundancyOptimizer(Optimizer):
    """Gives each parameter to one rank, which alone keeps its state, updates it and sends it on.

    The gradients must be the same on all ranks, as they are after `DistributedDataParallel`.

    Args:
        optimizer_class: The optimizer of each rank's share, which is `optim`. It gets `defaults`.
        parameters_as_bucket_view: Changes nothing; parameters always travel in buckets.
    """

    def __init__(
        self,
        params: ParamsT,
        optimizer_class: Callable[..., Optimizer],
        process_group: GroupLike = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        if overlap_with_ddp:
            raise NotImplementedError("overlap_with_ddp=True: the step runs after backward()")
        self.process_group = resolve(process_group)
        self._shares: list[list[Tensor]] = [[] for _ in range(self.process_group.size())]
        self._own_groups: list[dict[str, Any]] = []
        self._consolidated: dict[int, Any] | None = None
        super().__init__(params, defaults)
        self.optim = optimizer_class(self._own_groups, **defaults)
        self.defaults = self.optim.defaults
        self._pull_settings()

    @property
    def _updater(self) -> Optimizer:
        return self.optim

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters with settings of their own. Every rank must add the same."""
        super().add_param_group(param_group)
        # No bucket can hold the rows of a map.
        maps = [each for each in param_group["params"] if isinstance(each, MapParameter)]
        if self.process_group.size() > 1 and any(each.requires_grad for each in maps):
            raise NotImplementedError(
                f"{type(self).__name__} cannot share a trainable MapTensor among ranks"
            )
        loads = [sum(parameter.numel() for parameter in share) for share in self._shares]
        for parameter in sorted(param_group["params"], key=Tensor.numel, reverse=True):
            owner = loads.index(min(loads))
            self._shares[owner].append(parameter)
            loads[owner] += parameter.numel()
        owned = set(map(id, self._shares[self.process_group.rank()]))
        own = [parameter for parameter in param_group["params"] if id(parameter) in owned]
        add = self.optim.add_param_group if hasattr(self, "optim") else self._own_groups.append
        add({**_settings(param_group), "params": own})

    def _push_settings(self) -> None:
        for whole, own in zip(self.param_groups, self.optim.param_groups, strict=True):
            own.update(_settings(whole))

    def _pull_settings(self) -> None:
        for whole, own in zip(self.param_groups, self.optim.param_groups, strict=True):
            whole.update(_settings(own))

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """Updates this rank's parameters, and gets the others from their owners."""
        self._consolidated = None
        self._push_settings()
        loss = self.optim.step(**kwargs) if closure is None else self.optim.step(closure, **kwargs)
        self._pull_settings()
        if self.process_group.size() > 1:
            works = []
            for owner, share in enumerate(self._shares):
                tensors = (parameter.detach() for parameter in share)
                works += broadcast_all(
                    tensors, owner, self.process_group, f"{type(self).__name__}.step"
                )
            for work in works:
                work.wait()
        return loss

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Copies the whole state to the CPU of the group's rank `to`. Every rank must call this."""
        root = position(self.process_group, "to", None, to)
        own = {
            number: tree_map_only(Tensor, Tensor.cpu, self.optim.state[parameter])
            for number, parameter in enumerate(self._parameters())
            if parameter in self.optim.state
        }
        label = f"consolidate_state_dict(to={to})"
        shares = gathered_on(root, own, self.process_group, label)
        whole = dict(sorted(item for share in shares for item in share.items()))
        self._consolidated = whole if self.process_group.rank() == root else None

    def state_dict(self) -> StateDict:
        """As from one optimizer of all parameters, so that any number of ranks can load it."""
        if self._consolidated is None:
            raise RuntimeError(
                "the optimizer's state is spread over the ranks; call consolidate_state_dict(to="
                f"{self.process_group.rank()}) on all of them after the last step"
            )
        parameters = list(self._parameters())
        self.state.update((parameters[key], value) for key, value in self._consolidated.items())
        try:
            return super().state_dict()
        finally:
            self.state.clear()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the settings, and this rank's share of the state. Every rank must call this."""
        super().load_state_dict(state_dict)
        self._consolidated = None
        self._push_settings()
        own = self.optim.state_dict()
        own["state"] = {
            number: self.state[parameter]
            for number, parameter in enumerate(self.optim._parameters())
            if parameter in self.state
        }
        self.state.clear()
        self.optim.load_state_dict(own)

    def _adopt(self, parameter: Tensor, name: str | None, state: Any) -> Any:
        # Copying the state is left to the parameter's owner.
        return copy.copy(state)
