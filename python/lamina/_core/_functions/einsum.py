"""Einstein summation, as a chain of batched matrix products from left to right."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lamina import _C
from lamina._core._functions.support import ops

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = ["einsum"]

# A number for each dimension. Those that an ellipsis covers count -1, -2, ... from the right.
type Labels = list[int]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _labels(term: str, covered: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    return [*map(ord, before), *range(-covered if ellipsis else 0, 0), *map(ord, after)]


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, right)):
        raise RuntimeError(f"einsum: a term is letters and at most one '...', but got {equation!r}")
    if len(terms) != len(operands):
        raise RuntimeError(f"einsum: {equation!r} does not describe {len(operands)} operands")
    inputs = []
    for term, operand in zip(terms, operands, strict=True):
        inputs.append(_labels(term, operand.ndim - len(term.replace("...", ""))))
        if len(inputs[-1]) != operand.ndim:
            raise RuntimeError(f"einsum: {term!r} does not describe shape {list(operand.shape)}")
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    letters = right.replace("...", "")
    if len(set(letters)) < len(letters) or not set(letters) <= set(left):
        raise RuntimeError(f"einsum: the output {right!r} must be distinct letters of the inputs")
    return inputs, _labels(right, max(sum(label < 0 for label in each) for each in inputs))


class _Term:
    """A tensor with one label for each dimension. Dimensions of size 1 are left out."""

    def __init__(self, tensor: Tensor, labels: Labels) -> None:
        while repeated := [label for label in labels if labels.count(label) > 1]:
            first, second = [d for d, label in enumerate(labels) if label == repeated[0]][:2]
            if tensor.size(first) != tensor.size(second):
                raise RuntimeError(f"einsum: a repeated letter needs equal sizes in {tensor.shape}")
            tensor = tensor.diagonal(0, first, second)
            labels = [each for d, each in enumerate(labels) if d not in (first, second)]
            labels.append(repeated[0])
        self.labels = [each for each, size in zip(labels, tensor.shape, strict=True) if size != 1]
        self.tensor = tensor.squeeze() if 1 in tensor.shape else tensor

    def keeping(self, needed: set[int]) -> _Term:
        """Sums over the other labels."""
        dims = [dim for dim, label in enumerate(self.labels) if label not in needed]
        if not dims:
            return self
        return _Term(self.tensor.sum(dims), [label for label in self.labels if label in needed])

    def ordered(self, labels: Labels) -> Tensor:
        """With a dimension for each of `labels`, of size 1 where the term has none."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        spread = tuple(slice(None) if label in self.labels else None for label in labels)
        return _C.permute(self.tensor, order)[spread]


def _multiply(a: _Term, b: _Term, needed: set[int], sizes: dict[int, int]) -> _Term:
    a, b = a.keeping(needed.union(b.labels)), b.keeping(needed.union(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns
    if not summed:
        return _Term(a.ordered(labels) * b.ordered(labels), labels)

    def matrices(term: _Term, first: Labels, second: Labels) -> Tensor:
        merged = (math.prod(sizes[label] for label in group) for group in (first, second))
        return term.ordered(batch + first + second).reshape(
            [*map(sizes.__getitem__, batch), *merged]
        )

    product = ops.matmul(matrices(a, rows, summed), matrices(b, summed, columns))
    return _Term(product.reshape([sizes[label] for label in labels]), labels)


def contract(name: str, operands: Sequence[Tensor], inputs: list[Labels], output: Labels) -> Tensor:
    """Multiplies the operands, and sums over the labels that the output lacks."""
    terms = [_Term(tensor, labels) for tensor, labels in zip(operands, inputs, strict=True)]
    sizes: dict[int, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                shapes = [list(operand.shape) for operand in operands]
                raise RuntimeError(f"{name}: sizes {sizes[label]} and {size} clash in {shapes}")
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        needed = set(output).union(*(term.labels for term in terms))
        result = _multiply(result, other, needed, sizes)
    return result.keeping(set(output)).ordered(output)


def einsum(equation: Any, *operands: Any) -> Tensor:
    """Sums products of elements as in `einsum("ij,jk->ik", a, b)`.

    The labels may also follow each operand: `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
    """
    if not isinstance(equation, str):
        given = (equation, *operands)
        operands = given[: len(given) // 2 * 2 : 2]

        def spell(labels: Sequence[Any]) -> str:
            return "".join("..." if label is ... else _LETTERS[label] for label in labels)

        equation = ",".join(map(spell, given[1::2]))
        equation += f"->{spell(given[-1])}" if len(given) % 2 else ""
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    return contract("einsum", operands, *_parse(equation, operands))
