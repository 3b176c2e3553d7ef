"""Files that `pickle` itself has written. They name the modules of the version that wrote them."""

import pickle
from pathlib import Path

import lamina


def test_a_pickle_of_the_first_release_opens():
    stored = pickle.loads((Path(__file__).parent / "fixtures" / "plain.pickle").read_bytes())
    stored["base"] += 1
    assert stored["row"].tolist() == [4, 5, 6]
    assert type(stored["weight"]) is lamina.nn.Parameter and stored["weight"].requires_grad
    assert stored["shape"].numel() == 6 and stored["device"] == lamina.device("cpu:1")
    assert stored["dtype"] is lamina.int16 and stored["best"].indices.tolist() == [2, 2]
    assert stored["generator"].initial_seed() == 7
