"""A loader that loads a state delivers what the saver would have, to the last random draw."""

import io
import random

import numpy as np
import pytest

import lamina
from lamina.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    WeightedRandomSampler,
    get_worker_info,
)

SIZE = 11
EPOCHS = 2


def augmented(index):
    return np.array([index, lamina.rand(()).item(), random.random(), np.random.rand()])


class Noisy(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(1)

    def __getitem__(self, index):
        return augmented(index) + np.array([0, 0, 0, self.rng.random()])

    def __len__(self):
        return SIZE


def share():
    worker = get_worker_info()
    return list(range(SIZE) if worker is None else [range(8), range(8, SIZE)][worker.id])


class Shuffled(IterableDataset):
    def __iter__(self):
        order = share()
        random.shuffle(order)
        return map(augmented, order)


class Bookmarked(IterableDataset):
    place = 0

    def __iter__(self):
        for index in share()[self.place :]:
            self.place += 1
            yield augmented(index)
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


class Cursor:
    def __init__(self):
        self.left = share()

    def __next__(self):
        if not self.left:
            raise StopIteration
        return augmented(self.left.pop(0))

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]


class WithCursor(IterableDataset):
    def __iter__(self):
        return Cursor()


class Rotating:
    turns = 0

    def __iter__(self):
        self.turns += 1
        return iter(np.roll(np.random.permutation(SIZE), self.turns).tolist())

    def state_dict(self):
        return {"turns": self.turns}

    def load_state_dict(self, state):
        self.turns = state["turns"]


SOURCES = {
    "shuffle": lambda: {"dataset": Noisy(), "shuffle": True},
    "generator": lambda: {"dataset": Noisy(), "shuffle": True, "generator": lamina.Generator()},
    "weighted": lambda: {"dataset": Noisy(), "sampler": WeightedRandomSampler([1] * SIZE, SIZE)},
    "distributed": lambda: {"dataset": Noisy(), "sampler": DistributedSampler(Noisy(), 2, 1)},
    "stateful sampler": lambda: {"dataset": Noisy(), "sampler": Rotating()},
    "stream": lambda: {"dataset": Shuffled()},
    "stateful stream": lambda: {"dataset": Bookmarked()},
    "stateful iterator": lambda: {"dataset": WithCursor()},
}
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}


def seed(number):
    lamina.manual_seed(number)
    random.seed(number)
    np.random.seed(number)


def stored(state):
    file = io.BytesIO()
    lamina.save(state, file)
    return lamina.load(io.BytesIO(file.getvalue()))


def train(loader, first_epoch=0):
    """The steps, and for each chance to save: the steps before it, the epoch and the state."""
    steps, saves = [], [(0, first_epoch, stored(loader.state_dict()))]
    for epoch in range(first_epoch, EPOCHS):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        for batch in loader:
            steps.append((epoch, batch.tolist(), lamina.rand(()).item()))
            saves.append((len(steps), epoch, stored(loader.state_dict())))
        saves.append((len(steps), epoch + 1, stored(loader.state_dict())))
    return steps, saves


def check_resuming(make):
    seed(0)
    steps, saves = train(make())
    for done, epoch, state in saves:
        seed(99)
        loader = make()
        loader.load_state_dict(state)
        rest, later_saves = train(loader, epoch)
        assert rest == steps[done:]
        if done == 2:  # A resumed pass can be interrupted in its turn.
            for more, epoch, state in later_saves[:2]:
                loader.load_state_dict(state)
                assert train(loader, epoch)[0] == steps[done + more :]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("source", SOURCES)
def test_training_goes_on_as_if_undisturbed(source, workers):
    options = WORKERS[workers]
    check_resuming(lambda: DataLoader(batch_size=3, **SOURCES[source](), **options))


def indices(batches):
    return [batch[:, 0].int().tolist() for batch in batches]


@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 0), (2, 1)])
def test_the_order_survives_another_number_of_workers(before, after):
    loader = DataLoader(Noisy(), 2, shuffle=True, num_workers=before)
    batches = iter(loader)
    next(batches)
    other = DataLoader(Noisy(), 2, shuffle=True, num_workers=after)
    other.load_state_dict(loader.state_dict())
    assert indices(other) == indices(batches)


def test_batches_out_of_order_come_once():
    loader = DataLoader(Noisy(), num_workers=2, in_order=False)
    seen = indices(batch for _, batch in zip(range(4), loader, strict=False))
    loader.load_state_dict(loader.state_dict())
    assert sorted(seen + indices(loader)) == [[index] for index in range(SIZE)]


def test_another_rank_takes_the_place_but_not_the_draws(monkeypatch):
    def make(rank):
        return DataLoader(Noisy(), 2, sampler=DistributedSampler(Noisy(), 2, rank), num_workers=1)

    first, second = make(0), make(1)
    first.sampler.set_epoch(3)
    batches = iter(first)
    next(batches)
    monkeypatch.setattr("lamina.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("lamina.distributed.get_rank", lambda: 0)
    state = first.state_dict()
    monkeypatch.setattr("lamina.distributed.get_rank", lambda: 1)
    second.load_state_dict(state)
    resumed = list(second)
    assert second.sampler.epoch == 3
    assert indices(resumed) == indices(second)[1:]
    assert resumed[0][0, 1] != next(batches)[0, 1]


def test_a_state_that_does_not_fit_is_refused():
    loader = DataLoader(Shuffled(), 2)
    next(iter(loader))
    with pytest.raises(ValueError, match=r"began with .*'batch_size': 2.* has .*'batch_size': 3"):
        DataLoader(Shuffled(), 3).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="num_workers must stay 0, but is 2"):
        DataLoader(Shuffled(), 2, num_workers=2).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="not the state of a DataLoader"):
        loader.load_state_dict({"epoch": 3})
