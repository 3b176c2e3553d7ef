"""What `jacrev` and `jacfwd` share: the unit vectors that they map over, and the result's shape."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina._core._functions.creation import arange
from lamina._core._tensor import Tensor
from lamina.utils._pytree import tree_unflatten


def require_real(api: str, what: str, tensors: Sequence[Tensor]) -> None:
    for position, tensor in enumerate(tensors):
        if tensor.dtype.is_complex:
            raise RuntimeError(
                f"{api}: Expected all {what} to be real but received complex tensor at flattened "
                f"index {position}"
            )


def starts_of(tensors: Sequence[Tensor]) -> list[int]:
    """Where each begins among the elements of all, and then how many those are."""
    starts = [0]
    for tensor in tensors:
        starts.append(starts[-1] + tensor.numel())
    return starts


def unit_vectors(tensors: Sequence[Tensor], first: int, last: int) -> list[Tensor]:
    """These rows of the identity over the elements of all, as a batch shaped like each tensor."""
    parts = []
    for tensor, start in zip(tensors, starts_of(tensors), strict=False):
        rows = arange(first, last, device=tensor.device)
        columns = arange(start, start + tensor.numel(), device=tensor.device)
        parts.append((rows[:, None] == columns).to(tensor.dtype).view(last - first, *tensor.shape))
    return parts


def nested_blocks(
    block: Callable[[int, int], Tensor],
    outputs: tuple[Sequence[Sequence[int]], Any],
    inputs: tuple[Sequence[Sequence[int]], Any],
    is_one_argument: bool,
) -> Any:
    """For each output, the inputs' structure with `block(output, input)` in both their shapes.

    `outputs` and `inputs` each give the shapes of their tensors, and their structure.
    """
    rows = []
    for i, output in enumerate(outputs[0]):
        blocks = [block(i, j).reshape((*output, *x)) for j, x in enumerate(inputs[0])]
        row = tree_unflatten(blocks, inputs[1])
        rows.append(row[0] if is_one_argument else row)
    return tree_unflatten(rows, outputs[1])
