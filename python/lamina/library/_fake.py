"""Runs a fake kernel, which works out the types of an op's results from tensors without values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from lamina import _C, _core
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.library._schema import Schema, Values, map_leaves, with_tensors


class TensorType(NamedTuple):
    """All that a fake kernel sees of a tensor, and says about one."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: _types.dtype
    device: _types.device


def type_of(tensor: Tensor) -> TensorType:
    """Breaks the graph if the shape depends on data."""
    return TensorType(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)


def memory_order(strides: Sequence[int]) -> list[int]:
    """The dimensions, outermost first."""
    return sorted(range(len(strides)), key=lambda dim: -strides[dim])


def inverted(order: list[int]) -> list[int]:
    """The permutation that undoes this one."""
    return [order.index(dim) for dim in range(len(order))]


class _SizeDependsOnData(NotImplementedError):
    pass


class FakeContext:
    """What `get_ctx` gives."""

    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> NoReturn:
        """Says that a size depends on data. The op then breaks the graph, and runs at once."""
        raise _SizeDependsOnData("the size of the op's result depends on the values of tensors")


def get_ctx() -> FakeContext:
    """For use in a fake kernel."""
    return FakeContext()


def _without_values(leaf: Any) -> Any:
    if not isinstance(leaf, TensorType):
        return leaf
    order = memory_order(leaf.strides)
    dense = _core.empty([leaf.shape[dim] for dim in order], dtype=leaf.dtype, device=leaf.device)
    return dense.permute(inverted(order))


@unwatched
def result_types(schema: Schema, fake: Callable[..., Any], types: Values) -> Values | None:
    """From the arguments, with a `TensorType` for each tensor. None if sizes depend on data."""

    def run() -> Values:
        return with_tensors(schema.call(fake, map_leaves(_without_values, types)), type_of)

    try:
        return _C.library.call_without_values(run)
    except _SizeDependsOnData:
        return None
    except _C.GraphBreakError as error:
        raise RuntimeError(
            f"{schema.name}: a fake kernel has no values to read. If a size depends on them, use "
            "lamina.library.get_ctx().new_dynamic_size()"
        ) from error
