"""What the tests of replay share."""

import numpy as np

import lamina
from lamina.compiler._explain import replayer_of

STEADY = 8  # Calls, the last of which is replayed.


def replays(compiled):
    return replayer_of(compiled).replays


def assert_replays(compiled, call, calls=STEADY):
    for _ in range(calls - 1):
        call()
    before = replays(compiled)
    result = call()
    assert replays(compiled) == before + 1, lamina.explain(compiled)
    return result


def batch(seed, size=4):
    numbers = np.random.default_rng(seed)
    inputs = lamina.tensor(numbers.normal(size=(size, 3)), dtype=lamina.float32)
    return inputs, lamina.tensor(numbers.integers(3, size=size))
