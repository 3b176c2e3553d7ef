"""Data sets, samplers and collation."""

import collections

import numpy as np
import pytest

import lamina
from lamina.utils import data


def seeded(seed=0):
    return lamina.Generator().manual_seed(seed)


def test_joining_and_picking():
    joined = data.ConcatDataset([range(2), [], range(10, 13)])
    assert (list(joined), joined[-1], len(joined)) == ([0, 1, 10, 11, 12], 12, 5)
    assert list(data.Subset(joined, [4, 0]) + joined) == [12, 0, 0, 1, 10, 11, 12]
    assert data.StackDataset(a=range(3), b="xyz")[1] == {"a": 1, "b": "y"}
    pairs = data.TensorDataset(lamina.arange(6).view(3, 2), lamina.arange(3))
    assert (len(pairs), [each.tolist() for each in pairs[2]]) == (3, [[4, 5], 2])
    with pytest.raises(AssertionError, match=r"\[3, 2\]"):
        data.TensorDataset(lamina.zeros(3), lamina.zeros(2))


@pytest.mark.parametrize(("lengths", "counts"), [([7, 3], [7, 3]), ([0.35, 0.35, 0.3], [4, 3, 3])])
def test_random_split(lengths, counts):
    parts = [list(part) for part in data.random_split(range(10), lengths, seeded())]
    assert list(map(len, parts)) == counts
    assert sorted(index for part in parts for index in part) == list(range(10))
    assert parts == [list(part) for part in data.random_split(range(10), lengths, seeded())]


@pytest.mark.parametrize("lengths", [[7, 4], [0.5, 0.4], [11, -1]])
def test_random_split_checks_its_lengths(lengths):
    with pytest.raises(ValueError, match="lengths"):
        data.random_split(range(10), lengths)


def test_a_shuffle_differs_by_epoch_and_repeats_under_a_seed():
    def two_epochs():
        lamina.manual_seed(3)
        sampler = data.RandomSampler(range(20))
        return list(sampler), list(sampler)

    first, second = two_epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    assert two_epochs() == (first, second)


def test_more_samples_than_indices():
    indices = list(data.RandomSampler(range(4), num_samples=10, generator=seeded()))
    assert sorted(collections.Counter(indices).values()) == [2, 2, 3, 3]
    assert len(set(data.RandomSampler(range(50), replacement=True, generator=seeded()))) < 50
    assert sorted(data.SubsetRandomSampler([5, 9, 7])) == [5, 7, 9]


def test_weighted_sampling():
    counts = collections.Counter(data.WeightedRandomSampler([1, 0, 3], 4000, generator=seeded()))
    assert counts.keys() == {0, 2} and counts[2] == pytest.approx(3000, abs=150)
    assert sorted(data.WeightedRandomSampler(lamina.tensor([1.0, 0, 3]), 2, False)) == [0, 2]
    with pytest.raises(RuntimeError, match="without replacement"):
        list(data.WeightedRandomSampler([1, 0, 3], 3, replacement=False))


@pytest.mark.parametrize(
    ("size", "drop_last", "expected"),
    [
        (7, False, [[0, 3, 6], [1, 4, 0], [2, 5, 1]]),
        (7, True, [[0, 3], [1, 4], [2, 5]]),
        (1, False, [[0], [0], [0]]),
        (0, False, [[], [], []]),
    ],
)
def test_ranks_get_equal_shares(size, drop_last, expected):
    samplers = [
        data.DistributedSampler(range(size), 3, rank, False, 0, drop_last) for rank in range(3)
    ]
    assert list(map(list, samplers)) == expected
    assert list(map(len, samplers)) == list(map(len, expected))


def test_ranks_agree_on_each_epochs_shuffle():
    samplers = [data.DistributedSampler(range(20), 2, rank) for rank in range(2)]
    first = list(samplers[0])
    for sampler in samplers:
        sampler.set_epoch(1)
    assert list(samplers[0]) != first
    assert sorted([*samplers[0], *samplers[1]]) == list(range(20))
    with pytest.raises(ValueError, match="needs num_replicas and rank"):
        data.DistributedSampler(range(20))


def test_collation_keeps_the_structure():
    Point = collections.namedtuple("Point", "x y")

    def sample(i):
        return {
            "pair": (lamina.full((2,), i), np.full(3, i, np.float16)),
            "point": Point(i, i / 2),
            "name": f"n{i}",
            "flag": np.bool_(i),
        }

    batch = data.default_collate([sample(0), sample(1)])
    assert [(each.shape, each.dtype) for each in batch["pair"]] == [
        ((2, 2), lamina.int64),
        ((2, 3), lamina.float16),
    ]
    assert (batch["point"].x.tolist(), batch["point"].y.dtype) == ([0, 1], lamina.float64)
    assert (batch["name"], batch["flag"].tolist()) == (["n0", "n1"], [False, True])


@pytest.mark.parametrize(
    ("batch", "dtype"),
    [
        ([np.float32(1), 2.5], lamina.float32),
        ([np.int64(1), 2.5], lamina.float32),
        ([np.float32(1), np.float64(2)], lamina.float64),
        ([np.ones(2, np.int64), np.ones(2, np.float32)], lamina.float32),
        ([np.ones(2, np.float16), np.ones(2, np.int32)], lamina.float16),
        ([np.ones(2, np.float32), [1.0, 2.0]], lamina.float32),
        ([np.full(2, 65535, np.uint16)] * 2, lamina.uint16),
        ([np.uint32(1 << 31)] * 2, lamina.uint32),
    ],
)
def test_collating_promotes_as_tensors_do(batch, dtype):
    collated = data.default_collate(batch)
    assert (collated.dtype, collated.tolist()) == (dtype, np.array(batch).tolist())


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([np.zeros(2), np.zeros(3)], RuntimeError, r"one shape, but have \[\(2,\), \(3,\)\]"),
        ([[1], [1, 2]], RuntimeError, "one length"),
        ([None, None], TypeError, "got NoneType"),
    ],
)
def test_what_cannot_be_collated(batch, error, message):
    with pytest.raises(error, match=message):
        data.default_collate(batch)
