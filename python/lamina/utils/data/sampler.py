"""Samplers, which give the order in which a data set is read."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized

import numpy as np

from lamina import _core
from lamina._core._tensor import Tensor
from lamina.random import Generator
from lamina.utils.data._random import host_stream

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]


def _check_positive(name: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} must be a positive integer, but got {value!r}")


class Sampler[Index]:
    """An iterable of indices. A subclass defines `__iter__`, and usually `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older subclasses pass their data set up, though nothing here needs it."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__()")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are.

    Without `replacement`, no index comes again until all have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be a bool, but got {replacement!r}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_positive("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        stream, size, wanted = host_stream(self.generator), len(self.data_source), self.num_samples
        # In pieces, since scripts pass a huge `num_samples` for an endless stream.
        for start in range(0, wanted, size):
            piece = (
                stream.integers(size, size=size) if self.replacement else stream.permutation(size)
            )
            yield from piece[: wanted - start].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given `indices`, in random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in host_stream(self.generator).permutation(len(self.indices)).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_positive("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be a bool, but got {replacement!r}")
        self.weights = _core.as_tensor(weights, dtype=_core.float64, device="cpu").detach()
        if self.weights.ndim != 1:
            raise ValueError(f"weights must be 1-d, but have shape {list(self.weights.shape)}")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, np.float64)
        if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
            raise RuntimeError("weights must be finite, not negative and not all zero")
        if not self.replacement and np.count_nonzero(weights) < self.num_samples:
            raise RuntimeError(
                f"cannot draw {self.num_samples} samples without replacement from "
                f"{np.count_nonzero(weights)} positive weights"
            )
        stream, chances = host_stream(self.generator), weights / weights.sum()
        yield from stream.choice(len(weights), self.num_samples, self.replacement, chances).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of `sampler` into lists. `drop_last` leaves out a short last one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_positive("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be a bool, but got {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        for batch in itertools.batched(self.sampler, self.batch_size):
            if len(batch) == self.batch_size or not self.drop_last:
                yield list(batch)
            if len(batch) < self.batch_size:  # Asked after its end, a sampler may start again.
                return

    def __len__(self) -> int:
        if not isinstance(self.sampler, Sized):
            raise TypeError(f"{type(self.sampler).__name__} has no length")
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)
