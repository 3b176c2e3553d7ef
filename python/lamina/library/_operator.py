"""An op that is defined in Python, and the way of a call through what is registered for it."""

from typing import Any

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import cast_if_eligible
from lamina._core._marks import pure
from lamina._core._tensor import Tensor
from lamina.autograd._function_transforms import tangents_of
from lamina.autograd.grad_mode import no_grad
from lamina.library._batching import run_batched
from lamina.library._fake import result_types, type_of
from lamina.library._gradient import Differentiable
from lamina.library._host_call import HostCall
from lamina.library._schema import Schema, Values, returned, tensors_in, with_tensors

# By "namespace::name", and then by the name of the overload.
OPERATORS: dict[str, dict[str, "OpOverload"]] = {}


def device_type(values: Values) -> str:
    """Whose kernel runs: that of the tensors, or else of a device among the arguments."""
    devices = [tensor.device for tensor in tensors_in(values)] or [
        value for value in values if isinstance(value, _types.device)
    ]
    kinds = [device.type for device in devices]
    return "meta" if "meta" in kinds else "cuda" if "cuda" in kinds else "cpu"


def _shares_memory(tensor: Tensor, others: list[Tensor]) -> int:
    return sum([_C.library.share_memory(tensor, other) for other in others])


class OpOverload:
    """One op with one schema. `rules` holds what has been registered for it:

    - "cpu", "cuda" and "default": kernels, which autograd does not look into
    - "meta": the fake kernel
    - "composite": a function of other ops, for the devices that have no kernel
    - "gradient": a `Gradient`; or "autograd", a function that records its own
    - "vmap": a function that computes all samples at once
    - "autocast cpu" and "autocast cuda": the dtype that autocast converts arguments to
    """

    def __init__(self, schema: Schema, refuses_aliases: bool = False) -> None:
        self._schema = schema
        self.rules: dict[str, Any] = {}
        self.overload_name = schema.overload_name or "default"
        self.namespace, _, name = schema.name.partition("::")
        self.__name__ = f"{name}.{self.overload_name}"
        self._refuses_aliases = refuses_aliases
        self._host_call = HostCall(schema, self._compute)
        self._differentiable = Differentiable(schema, self._below_autograd)

    def name(self) -> str:
        """Such as "namespace::name", or "namespace::name.overload"."""
        return self._schema.text.partition("(")[0]

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        op = self._schema.name.replace("::", ".")
        return f"<OpOverload(op='{op}', overload='{self.overload_name}')>"

    def __deepcopy__(self, memo: object) -> "OpOverload":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(self.bind(args, kwargs))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Values:
        """Raises unless the arguments fit the schema."""
        values = self._schema.match(args, kwargs)
        if isinstance(values, str):
            raise RuntimeError(values)
        return values

    def run(self, values: Values) -> Any:
        """Calls the op with arguments that are bound."""
        return returned(self._run(values))

    def _run(self, values: Values) -> Values:
        device = device_type(values)
        half = _C.get_autocast(device) if f"autocast {device}" in self.rules else None
        if half is not None:
            return self._run_in_dtype(values, device, self.rules[f"autocast {device}"])
        tensors = tensors_in(values)
        needs_grad = _C.is_grad_enabled() and any(x.requires_grad for x in tensors)
        is_differentiated = needs_grad or bool(tangents_of(tensors))
        has_kernel = self.kernel_for(device) is not None
        if "autograd" in self.rules and (is_differentiated or not has_kernel):
            return self._schema.call(self.rules["autograd"], values)
        is_composite = "composite" in self.rules and not has_kernel
        if _C.transforms.in_vmap() and ("vmap" in self.rules or not is_composite):
            return run_batched(self._schema, self.rules.get("vmap"), self._run, values)
        if is_composite and "gradient" not in self.rules:
            return self._schema.call(self.rules["composite"], values)
        if is_differentiated:
            return self._differentiable(self.rules.get("gradient"), values)
        return self._below_autograd(values)

    def kernel_for(self, device: str) -> Any:
        """None if there is none."""
        return (
            self.fake() if device == "meta" else self.rules.get(device, self.rules.get("default"))
        )

    def fake(self) -> Any:
        """None if there is none. An op without results needs none."""
        return self.rules.get("meta", None if self._schema.returns else _returns_nothing)

    def _run_in_dtype(self, values: Values, device: str, dtype: _types.dtype) -> Values:
        def converted(x: Tensor) -> Tensor:
            return cast_if_eligible(x, dtype) if x.device.type == device else x

        with _WithoutAutocast(device):
            return self._run(with_tensors(values, converted))

    def _below_autograd(self, values: Values) -> Values:
        values = with_tensors(values, lambda x: x.detach() if x.requires_grad else x)
        device = device_type(values)
        if self.kernel_for(device) is None and "composite" in self.rules:
            return self._schema.call(self.rules["composite"], values)
        if not _C.is_tracing() or device == "meta" or self.kernel_for(device) is None:
            return self._compute(values)
        reason = self._obstacle(values)
        if reason is None:
            types = result_types(self._schema, self.fake(), with_tensors(values, type_of))
            if types is not None:
                return self._host_call.record(values, types)
            reason = "whose result has a size that depends on data"
        results: Values = _C.call_eagerly(
            f"it calls {self.name()}, {reason}", self._compute, (values,), {}
        )
        return results

    def _obstacle(self, values: Values) -> str | None:
        """Why the call cannot be part of a graph, if it cannot."""
        if any(each.type.kind != "Tensor" for each in self._schema.returns):
            return "which returns a value to Python; return a tensor instead"
        if any(each.type.alias for each in self._schema.returns):
            return "which returns an alias of an argument; return a new tensor, or nothing"
        if self.fake() is None:
            return "whose result has no known type; give it a fake kernel with register_fake"
        tensors = tensors_in(values)
        if any(_shares_memory(each, tensors) > 1 for each in self._schema.written(values)):
            return "which writes to memory that two of its arguments share; clone one of them"
        return None

    def _compute(self, values: Values) -> Values:
        device = device_type(values)
        kernel = self.kernel_for(device)
        if kernel is None:
            raise NotImplementedError(f"{self.name()} has no kernel for the device {device!r}")
        written = [(tensor, tensor._version) for tensor in self._schema.written(values)]
        with no_grad():
            results = self._schema.call(kernel, values)
            for tensor, version in written:
                # Autograd must learn of a write through NumPy too.
                if tensor._version == version:
                    tensor.copy_(tensor)
            if any(each.type.alias for each in self._schema.returns):
                return results
            seen = tensors_in(values)
            return with_tensors(results, lambda result: self._unshared(result, seen))

    def _unshared(self, result: Tensor, seen: list[Tensor]) -> Tensor:
        """In a graph each result is a new tensor, so it has to be in eager mode too."""
        if _shares_memory(result, seen):
            if self._refuses_aliases:
                raise RuntimeError(
                    f"{self.name()}: a result must not share memory with an argument or with "
                    "another result; return a clone"
                )
            result = result.clone()
        seen.append(result)
        return result.detach() if result.requires_grad else result


def _returns_nothing(*args: Any, **kwargs: Any) -> None:
    return None


class _WithoutAutocast:
    def __init__(self, device: str) -> None:
        self._device = device
        self._dtype = _C.get_autocast(device)

    @pure
    def __enter__(self) -> None:
        _C.set_autocast(self._device, None)

    @pure
    def __exit__(self, *exception: object) -> None:
        _C.set_autocast(self._device, self._dtype)
