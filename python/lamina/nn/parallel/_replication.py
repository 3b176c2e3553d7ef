"""Copies of a module on other devices, which send their gradients to the original."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn._map_parameter import MapParameter
from lamina.nn._map_tensor import MapTensor
from lamina.nn.modules.module import _REGISTRIES, Module
from lamina.nn.parallel._comm import copies_on


def replicated_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The parameters and buffers by name, but for maps, which all replicas share."""
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if not isinstance(tensor, MapParameter):
            yield name, tensor


def _shallow_copy(module: Module) -> Module:
    result = object.__new__(type(module))
    vars(result).update(vars(module))
    for registry in _REGISTRIES:
        setattr(result, registry, vars(module)[registry])
    return result


def _replica(original: Any, device: _types.device, copies: dict[int, Any]) -> Any:
    """Copies a module or tensor. What is shared in the original is shared in the copy."""
    if original is None or isinstance(original, MapTensor):
        return original
    if id(original) not in copies:
        is_module = isinstance(original, Module)
        copies[id(original)] = (
            _module_replica(original, device, copies)
            if is_module
            else original.to(device, copy=True)
        )
    return copies[id(original)]


def _module_replica(original: Module, device: _types.device, copies: dict[int, Any]) -> Module:
    if (inner := original._modules.get("_orig_mod")) is not None:
        compiled: Module = copy.deepcopy(original, {id(inner): _replica(inner, device, copies)})
        return compiled
    replica = _shallow_copy(original)
    for registry in _REGISTRIES:
        entries = vars(original)[registry].items()
        vars(replica)[registry].update({k: _replica(v, device, copies) for k, v in entries})
    # `amp.initialize` and `Module.compile` leave wrappers of the original's methods. Each is bound
    # to a twin of the replica, since a cycle would keep the copies until garbage is collected.
    for name in ("forward", "_compiled_call_impl"):
        wrapper = vars(original).get(name)
        if wrapper is not None and getattr(inspect.unwrap(wrapper), "__self__", None) is original:
            twin, replica = replica, _shallow_copy(replica)
            vars(replica)[name] = copy.deepcopy(wrapper, {id(original): twin})
    return replica


def replicate[M: Module](network: M, devices: Sequence[_types.DeviceLike]) -> list[M]:
    """A module for each device: `network` itself for the first, where it must be, and then copies.

    A copy's parameters are computed from the original's, and its buffers are its own.
    """
    others = [_types.resolve_device(device) for device in devices[1:]]
    tensors = [tensor for _, tensor in replicated_tensors(network) if isinstance(tensor, Tensor)]
    copies = dict(zip(map(id, tensors), copies_on(tensors, others), strict=True))
    return [network] + [
        _replica(network, device, {key: row[column] for key, row in copies.items()})
        for column, device in enumerate(others)
    ]
