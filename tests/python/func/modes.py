import pytest

import lamina
from lamina.testing import assert_close

in_both_modes = pytest.mark.parametrize(
    "run",
    [
        pytest.param(lambda function, *args: function(*args), id="eager"),
        pytest.param(lambda f, *args: lamina.compile(f, fullgraph=True)(*args), id="graph"),
    ],
)


def values(*shape, seed=0):
    generator = lamina.Generator().manual_seed(seed + sum(shape))
    return lamina.randn(shape, dtype=lamina.float64, generator=generator)


def looped(function):
    """What `vmap` means, for a function that returns one tensor."""
    return lambda *batches: lamina.stack([function(*each) for each in zip(*batches, strict=True)])


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=1e-9, atol=1e-9)
