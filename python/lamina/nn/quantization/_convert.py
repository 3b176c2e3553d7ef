"""`lamina.quantize`: which layers it takes, and how it changes them."""

from __future__ import annotations

import fnmatch
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable

from lamina import _C
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn.modules.linear import Linear
from lamina.nn.modules.module import Module
from lamina.nn.modules.sparse import Embedding
from lamina.nn.parameter import Parameter
from lamina.nn.quantization._encoding import FORMATS, GROUP, require_finite
from lamina.nn.quantization._layers import QuantizedEmbedding, QuantizedLinear
from lamina.nn.quantization._weight import QuantizedWeight

# By exact type: a subclass may use its weight in any way.
_QUANTIZED: dict[type[Module], type[Module]] = {
    Linear: QuantizedLinear,
    Embedding: QuantizedEmbedding,
}
_DTYPES = (_types.float16, _types.bfloat16, _types.float32, _types.float64)


def _excluded(model: Module, exclude: Iterable[str | Module]) -> set[int]:
    """The ids of the modules that `exclude` names, and of all below them."""
    modules = list(model.named_modules(remove_duplicate=False))
    found: set[int] = set()
    for item in exclude:
        if isinstance(item, str):
            matches = [module for path, module in modules if fnmatch.fnmatchcase(path, item)]
        elif isinstance(item, Module):
            matches = [module for _, module in modules if module is item]
        else:
            raise TypeError(f"quantize: exclude takes paths and modules, but got {item!r}")
        if not matches:
            raise ValueError(f"quantize: exclude has {item!r}, which is no module of the model")
        found.update(id(below) for module in matches for below in module.modules())
    return found


def _can_quantize(layer: Module) -> bool:
    weight = layer._parameters.get("weight")
    return (
        type(layer) in _QUANTIZED
        and type(weight) is Parameter
        and weight.dtype in _DTYPES
        and weight.ndim == 2
        and weight.numel() > 0
        and weight.shape[1] % GROUP == 0
        and getattr(layer, "max_norm", None) is None  # It writes to the table.
        and not hasattr(layer, "quantized")
    )


def _memory_of(tensor: Tensor) -> Hashable:
    """Equal for tied weights, also where loading has made them two parameters."""
    if type(tensor) is not Parameter:
        return id(tensor)
    return _C.storage.serial(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()


def _layers_by_weight(model: Module, excluded: set[int]) -> list[dict[str, Module]]:
    """For each weight to quantize, the layers that have it, by path."""
    layers: dict[Hashable, dict[str, Module]] = defaultdict(dict)
    kept = set()
    for path, module in model.named_modules():
        is_taken = id(module) not in excluded and _can_quantize(module)
        for name, parameter in module.named_parameters(recurse=False):
            if is_taken and name == "weight":
                layers[_memory_of(parameter)][path] = module
            else:
                kept.add(_memory_of(parameter))
    # Quantizing a weight for only some of its users would untie them, and add a copy.
    return [tied for memory, tied in layers.items() if memory not in kept]


def _convert(layers: list[Module], precision: str) -> None:
    """The layers stay the same objects, so their hooks and every reference to them hold."""
    # A table that is also the output head has more to lose from 4 bits than any other matrix.
    if {type(layer) for layer in layers} == {Linear, Embedding}:
        precision = "int8"
    quantized = QuantizedWeight(layers[0].weight, precision).train(layers[0].training)
    for layer in layers:
        del layer.weight
        layer.__class__ = _QUANTIZED[type(layer)]
        layer.quantized = quantized


def quantize[M: Module](model: M, precision: str, *, exclude: Iterable[str | Module] = ()) -> M:
    """Stores the weights of `Linear` and `Embedding` layers as small integers, in place.

    Each 32 weights of a row share a scale. Subclasses of the two layers, layers whose rows are no
    multiple of 32 long, and those that are already quantized stay as they are.

    Args:
        precision: "int8" or "int4". An embedding that is tied to a `Linear` is int8 in both.
        exclude: Modules to leave alone with all below them, or their paths, which may have
            wildcards as in "layers.*.attention". A weight that is tied to theirs stays too.

    Returns:
        `model`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"quantize: the model must be a Module, but got {type(model).__name__}")
    if not isinstance(precision, str) or precision not in FORMATS:
        raise ValueError(f"quantize: precision must be 'int8' or 'int4', but got {precision!r}")
    items = [exclude] if isinstance(exclude, str | Module) else exclude
    weights = _layers_by_weight(model, _excluded(model, items))
    if not weights:
        warnings.warn(
            f"quantize changed nothing: {type(model).__name__} has no plain Linear or Embedding "
            f"left whose rows are a multiple of {GROUP} long",
            stacklevel=2,
        )
    # All are checked first, so that an error leaves the model as it was.
    for tied in weights:
        path, layer = next(iter(tied.items()))
        require_finite(layer.weight, f"{path}.weight".removeprefix("."))
    for tied in weights:
        _convert(list(tied.values()), precision)
    return model
