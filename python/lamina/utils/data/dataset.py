"""Data sets, and ways to join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lamina._core._tensor import Tensor
from lamina.random import Generator
from lamina.utils.data._random import host_stream

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]


def _length(dataset: Any) -> int:
    """The base classes leave `__len__` undefined, since not every data set has one."""
    return len(dataset)


def _samples_at(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    if getattr(dataset, "__getitems__", None):
        samples: list[Any] = dataset.__getitems__(indices)
        return samples
    return [dataset[index] for index in indices]


class Dataset[Sample]:
    """Samples by index. A subclass defines `__getitem__`, and usually `__len__`.

    It may also define `__getitems__`, which takes a list of indices, to load a batch at once.
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__()")

    def __add__(self, other: Dataset[Sample]) -> Dataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset[Sample](Dataset[Sample], Iterable[Sample]):
    """A stream of samples. A subclass defines `__iter__`.

    Each worker of a loader iterates over its own copy; `get_worker_info` lets it take a share.
    """

    def __add__(self, other: Dataset[Sample]) -> Dataset[Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is a tuple of row `i` of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        sizes = [tensor.shape[0] for tensor in tensors]
        if len(set(sizes)) > 1:
            raise AssertionError(f"the tensors must have the same first size, but have {sizes}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].shape[0]


class StackDataset(Dataset[Any]):
    """Sample `i` holds sample `i` of each data set: in a tuple, or for keywords in a dict."""

    def __init__(self, *args: Dataset[Any], **kwargs: Dataset[Any]) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes data sets either by position or by keyword")
        lengths = [_length(dataset) for dataset in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"the data sets must have the same length, but have {lengths}")
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset[Sample](Dataset[Sample]):
    """The samples of several data sets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one data set")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset cannot index an IterableDataset; use ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(_length, self.datasets)))

    def __getitem__(self, index: int) -> Sample:
        if index < -len(self):
            raise ValueError(f"index {index} is out of range for {len(self)} samples")
        if index >= len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        index %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """The samples of several `IterableDataset`s, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(f"ChainDataset takes streams, not {type(dataset).__name__}")
            yield from dataset

    def __len__(self) -> int:
        return sum(map(_length, self.datasets))


class Subset[Sample](Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> Sample:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> list[Sample]:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return _samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def random_split[Sample](
    dataset: Dataset[Sample], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Sample]]:
    """Splits a data set into random parts. `lengths` are counts, or fractions that sum to 1."""
    total = _length(dataset)
    counts = [int(length) for length in lengths]
    if min(lengths, default=0) < 0:
        raise ValueError(f"the lengths must not be negative, but are {list(lengths)}")
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"part {counts.index(0)} of the split is empty", stacklevel=2)
    elif sum(counts) != total or counts != list(lengths):
        raise ValueError(f"the lengths {list(lengths)} must sum to 1, or to the data set's {total}")
    order: list[int] = host_stream(generator).permutation(total).tolist()
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:end]) for start, end in bounds]
