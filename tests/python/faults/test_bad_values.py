"""Values that would trap a kernel, or make it leave its memory."""

import pytest

import lamina
import lamina.nn.functional as F

MODES = pytest.mark.parametrize("mode", ["eager", "graph"])
INDEXING = {
    "read": lambda x, index: x[index],
    "write": lambda x, index: x.index_put_((index,), lamina.ones(())),
    "gather": lambda x, index: x[:, 0].gather(0, index),
    "scatter": lambda x, index: x[:, 0].scatter_add_(0, index, lamina.ones(2)),
    "embedding": lambda x, index: F.embedding(index, x),
    "class": lambda x, index: F.cross_entropy(x.t(), index),
}
DIVISIONS = {
    "floor": lambda a, b: a // b,
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
    "remainder": lambda a, b: a % b,
    "fmod": lambda a, b: a.fmod(b),
}


@MODES
@pytest.mark.parametrize("name", INDEXING)
def test_a_bad_index_raises_and_the_process_goes_on(name, mode):
    run, x = lamina.compile(INDEXING[name], disable=mode == "eager"), lamina.zeros(3, 2)
    for bad in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises((IndexError, RuntimeError), match=str(bad)):
            run(x, lamina.tensor([1, bad]))
    assert not x.any()
    index = lamina.tensor([1, 2])
    assert run(x, index).tolist() == INDEXING[name](lamina.zeros(3, 2), index).tolist()


@MODES
@pytest.mark.parametrize("name", DIVISIONS)
def test_integer_division_by_zero_raises_and_the_process_goes_on(name, mode):
    run = lamina.compile(DIVISIONS[name], disable=mode == "eager")
    a = lamina.tensor([7, -(2**63)])
    for zero in (lamina.tensor([2, 0]), 0):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            run(a, zero)
    # The second quotient overflows, which the processor would also trap.
    expected = [3, -(2**63)] if name in ("floor", "trunc") else [1, 0]
    assert run(a, lamina.tensor([2, -1])).tolist() == expected
