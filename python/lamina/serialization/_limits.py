"""Limits on what a pickle may build, so that a small file cannot take all memory, time or stack."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lamina._core._tensor import Tensor

MOST_NESTING = 500
# A pickle can use one value many times over, so copying or hashing it may visit far more elements
# than the file has bytes.
_FREE_VISITS = 1 << 20
_VISITS_FOR_EACH_BYTE = 16
_CHARACTERS_IN_A_VISIT = 16


class BeyondLimit(Exception):
    """Says which limit, in words that follow "the file is"."""


class _Measure(NamedTuple):
    depth: int
    # What iterating over all that it holds would visit.
    visits: int


class Meter:
    """Follows a pickle as it puts values together."""

    def __init__(self) -> None:
        self.bytes_read = 0
        self._visits = 0
        # By id, with the value, which keeps its id from being used again.
        self._containers: dict[int, tuple[_Measure, object]] = {}

    def _measure(self, value: Any) -> _Measure:
        if isinstance(value, range):
            return _Measure(0, 1 + abs((value.stop - value.start) // value.step))
        if (known := self._containers.get(id(value))) is not None:
            return known[0]
        if isinstance(value, str | bytes | bytearray):
            return _Measure(0, 1 + len(value) // _CHARACTERS_IN_A_VISIT)
        is_expanded = isinstance(value, Tensor) and 0 in Tensor.stride(value)
        return _Measure(0, 1 + Tensor.numel(value) if is_expanded else 1)

    def hold(self, container: object, parts: Sequence[object], levels: int = 1) -> None:
        """Notes that a container has been made from, or has been given, these parts."""
        own, measures = self._measure(container), list(map(self._measure, parts))
        depth = max(own.depth, levels + max((part.depth for part in measures), default=0))
        if depth > MOST_NESTING:
            raise BeyondLimit(f"nested more than {MOST_NESTING} levels deep")
        visits = own.visits + sum(part.visits for part in measures)
        self._containers[id(container)] = _Measure(depth, visits), container

    def visit(self, values: Iterable[object]) -> None:
        """Accounts for values that are about to be copied or hashed."""
        self._visits += sum(self._measure(value).visits for value in values)
        if self._visits > _FREE_VISITS + _VISITS_FOR_EACH_BYTE * self.bytes_read:
            raise BeyondLimit(f"made to expand far beyond its {self.bytes_read:,} bytes of pickle")
