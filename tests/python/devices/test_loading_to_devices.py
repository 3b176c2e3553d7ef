import pytest

import lamina
from lamina.utils.data import DataLoader


def test_a_loader_delivers_on_a_device_and_keeps_errors_in_their_place(here, there):
    def collate(samples):
        return {"pair": (lamina.tensor([6 // each for each in samples], device=here), "name")}

    batches = iter(DataLoader([1, 2, 0, 3], collate_fn=collate, device=there))
    assert len(batches) == 4
    first, second = next(batches)["pair"], next(batches)["pair"]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    (last,) = (batch["pair"] for batch in batches)
    assert [(x.item(), name) for x, name in (first, second, last)] == [
        (n, "name") for n in (6, 3, 2)
    ]
    assert last[0].device == lamina.device(there)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("done", [1, 3])
def test_a_batch_that_was_copied_ahead_is_not_lost_on_resuming(here, there, done, workers):
    def collate(samples):
        return lamina.tensor(samples, device="cpu") + lamina.rand(1, device="cpu")

    def step(batch):
        return batch.item(), lamina.rand((), device="cpu").item()

    options = {"shuffle": True, "collate_fn": collate, "num_workers": workers, "device": there}
    loader, resumed = DataLoader(range(3), **options), DataLoader(range(3), **options)
    batches = iter(loader)
    for _ in range(done):
        step(next(batches))
    state = loader.state_dict()
    rest = [step(batch) for batch in batches]
    resumed.load_state_dict(state)
    assert [step(batch) for batch in resumed] == rest
    assert len(rest) == 3 - done
