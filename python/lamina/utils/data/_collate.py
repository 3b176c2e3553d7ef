"""Turning samples into batches."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from lamina import _core
from lamina._core._tensor import Tensor


def _mapping_like(example: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    """`items` in a mapping of the type of `example`, if one can be made."""
    if isinstance(example, MutableMapping):
        result = copy.copy(example)
        result.update(items)
        return result
    try:
        return type(example)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def _sequence_like(example: Sequence[Any], items: list[Any]) -> Any:
    """As in PyTorch, named tuples keep their type, and plain tuples become lists."""
    kind: Any = type(example)
    if isinstance(example, tuple):
        return kind(*items) if hasattr(example, "_fields") else items
    try:
        return kind(items)
    except TypeError:
        return items


def map_leaves(function: Callable[[Any], Any], data: Any, keep_tuples: bool = False) -> Any:
    """Applies `function` to everything in `data` that is no mapping or sequence."""
    if isinstance(data, Mapping):
        mapped = {key: map_leaves(function, data[key], keep_tuples) for key in data}
        return _mapping_like(data, mapped)
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        items = [map_leaves(function, item, keep_tuples) for item in data]
        return tuple(items) if keep_tuples and type(data) is tuple else _sequence_like(data, items)
    return function(data)


def _is_numeric_array(data: object) -> bool:
    return isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in "SUO"


def _as_tensor(data: Any) -> Tensor:
    if _is_numeric_array(data):
        data = np.asarray(data, data.dtype.newbyteorder("="))
    return _core.as_tensor(data)


def default_convert(data: Any) -> Any:
    """Makes a tensor of each NumPy array in a sample. It is what a loader does without batching."""
    return map_leaves(lambda leaf: _as_tensor(leaf) if _is_numeric_array(leaf) else leaf, data)


def default_collate(batch: Sequence[Any]) -> Any:
    """Merges samples of one structure into one of that structure, with a leading batch dimension.

    Tensors, NumPy arrays and numbers become tensors; strings stay in a list.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return _core.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numeric_array(first):
        shapes = {np.shape(sample) for sample in batch}
        if len(shapes) > 1:
            raise RuntimeError(f"a batch's arrays must have one shape, but have {sorted(shapes)}")
        if all(_is_numeric_array(sample) and sample.dtype == first.dtype for sample in batch):
            return _as_tensor(np.stack(batch))
        # NumPy would make float64 of float32 beside an integer.
        return _core.stack([_as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return _core.tensor(batch, dtype=_core.float64)
    if isinstance(first, int):
        return _core.tensor(batch)
    if isinstance(first, Mapping):
        columns = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, columns)
    if isinstance(first, Sequence):
        lengths = {len(sample) for sample in batch}
        if len(lengths) > 1:
            raise RuntimeError(
                f"a batch's samples must have one length, but have {sorted(lengths)}"
            )
        return _sequence_like(first, [default_collate(part) for part in zip(*batch, strict=True)])
    raise TypeError(
        "default_collate takes tensors, numeric NumPy arrays, numbers, strings, and dicts or lists "
        f"of them, but got {type(first).__name__}"
    )
