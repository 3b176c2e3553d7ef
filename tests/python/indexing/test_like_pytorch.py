"""Where PyTorch's indexing raises, or differs from NumPy's. `--against-pytorch` checks these."""

import collections
import math

import numpy as np
import pytest

import lamina
from tests.python.graph.test_replay import assert_replays


class Operands:
    """Fresh tensors of lamina or PyTorch, and that library's other names."""

    def __init__(self, library):
        self.library, self.F = library, library.nn.functional
        self.x = library.arange(12.0).view(4, 3)
        self.rows, self.columns = library.tensor([0, 2]), library.tensor([1, 2])
        self.mask = library.tensor([True, False, True, False])
        self.last = library.tensor([-1])
        self.u8 = library.tensor([1, 2, 3], dtype=library.uint8)
        self.f16 = self.u8.half()

    def __getattr__(self, name):
        return getattr(self.library, name)


def put(x, index, value):
    x[index] = value
    return x


@pytest.fixture(
    params=[
        "eager",
        "graph",
        pytest.param("pytorch", marks=pytest.mark.only_with("against_pytorch")),
    ]
)
def run(request, pytorch):
    if request.param == "pytorch":
        return lambda case: case(Operands(pytorch))
    return lambda case: lamina.compile(case, disable=request.param == "eager")(Operands(lamina))


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VALUES = {
    "list of tensors": (lambda t: t.x[[t.rows, t.columns]], [1, 8]),
    "list of lists": (lambda t: t.x[[[0, 2], [1, 2]]], [1, 8]),
    "list of arrays": (lambda t: t.x[[np.array([0, 2]), np.array([1, 2])]], [1, 8]),
    "deque of lists": (lambda t: t.x[collections.deque([[0, 2], [1, 2]])], [1, 8]),
    "list of 0-d tensors": (lambda t: t.x[[t.rows[1], 1]], 7),
    "list of a mask": (lambda t: t.x[[t.mask]][:, 0], [0, 6]),
    "list with a slice": (lambda t: t.x[[slice(2), 1]], [1, 4]),
    "list with an ellipsis": (lambda t: t.x[[..., 0]], [0, 3, 6, 9]),
    "list of none": (lambda t: t.u8[[None]], [[1, 2, 3]]),
    "list written": (lambda t: put(t.x, [t.rows, t.columns], -1)[2], [6, 7, -1]),
    "long list": (lambda t: t.u8[[[0]] * 32], [[1]] * 32),
    "list in a tuple": (lambda t: t.u8[[[0], [2]],], [[1], [3]]),
    "2-d array": (lambda t: t.u8[np.array([[0], [2]])], [[1], [3]]),
    "list of floats": (lambda t: t.u8[[0.5, 1.7]], [1, 2]),
    "array of int16": (lambda t: t.u8[np.array([1, 0], np.int16)], [2, 1]),
    "array of uint32": (lambda t: t.u8[np.array([1, 0], np.uint32)], [2, 1]),
    "array of uint8": (lambda t: t.u8[np.array([1, 0, 1], np.uint8)], [1, 3]),
    "0-d int16": (lambda t: t.u8[t.rows[1].short()], 3),
    "cast into a view": (lambda t: put(t.u8, slice(2), t.rows), [0, 2, 3]),
    "cast under a mask": (lambda t: put(t.u8, t.u8 > 1, t.tensor([7])), [1, 7, 7]),
    "-1 in uint8": (lambda t: put(t.u8, 0, -1), [255, 2, 3]),
    "a half overflows": (lambda t: put(t.f16, t.u8 > 2, -1e9), [1, 2, -math.inf]),
    "any number is a bool": (lambda t: put(t.u8 > 9, 0, 300), [True, False, False]),
    "where promotes": (lambda t: t.where(t.u8 > 2, t.u8, 300.0), [300, 300, 3]),
    "where by uint8": (lambda t: t.where(t.u8 - 1, 1, 0), [0, 1, 1]),
    "masked_fill by a tensor": (lambda t: t.u8.masked_fill(t.u8 > 2, t.last[0]), [1, 2, 255]),
    "index_fill from the end": (lambda t: t.u8.index_fill(0, t.last, 0), [1, 2, 0]),
    "take from the end": (lambda t: t.x.take(t.last), [11]),
    "take_along_dim from the end": (lambda t: t.u8.take_along_dim(t.last, 0), [3]),
    "put adds up": (lambda t: t.u8.put(t.last.repeat(3), t.u8, accumulate=True), [1, 2, 9]),
    "index_put adds under uint8": (
        lambda t: t.f16.index_put((t.u8 - 1,), t.f16[0], accumulate=True),
        [1, 3, 4],
    ),
    "index_reduce": (
        lambda t: t.x.index_reduce(0, t.rows * 0, t.x[2:], "mean", include_self=False)[:2],
        [[7.5, 8.5, 9.5], [3, 4, 5]],
    ),
    "gather nothing": (lambda t: t.x.gather(0, t.tensor([])), []),
    "scatter nothing": (lambda t: t.u8.scatter(0, t.tensor([]), 1), [1, 2, 3]),
    "number from a mixed list": (lambda t: t.u8 * [t.x, 2, "text"][t.columns.argmax()], [2, 4, 6]),
    "tensor from a mixed tuple": (lambda t: (t.x, t.u8, None)[t.columns.argmax()], [1, 2, 3]),
    "write to a mixed list": (lambda t: put([t.x, None], t.columns.argmax(), t.u8)[1], [1, 2, 3]),
    "two computed masks": (lambda t: t.x[~t.mask, t.u8 > 1], [4, 11]),
    "values under a computed mask": (lambda t: put(t.f16, t.u8 > 1, t.rows.half()), [1, 0, 2]),
    "write under two computed masks": (lambda t: put(t.x, (~t.mask, t.u8 > 2), 0)[1], [3, 4, 0]),
}


@pytest.mark.parametrize(("case", "expected"), VALUES.values(), ids=VALUES)
def test_values(case, expected, run):
    assert run(case).tolist() == expected


OVERFLOWS = {
    "int": lambda t: put(t.u8, 0, 300),
    "least int": lambda t: put(t.u8, 0, -256),
    "float": lambda t: put(t.u8, 0, 255.5),
    "negative float": lambda t: put(t.u8, 0, -1.0),
    "NumPy's": lambda t: put(t.u8, 0, np.int64(300)),
    "nan": lambda t: put(t.rows, 0, math.nan),
    "infinity": lambda t: put(t.rows, 0, math.inf),
    "float32": lambda t: put(t.x, t.rows, 1e39),
    "under a mask of none": lambda t: put(t.u8, t.u8 > 9, 300),
    "fill_": lambda t: t.u8.fill_(-256),
    "fill_ of a half": lambda t: t.f16.fill_(1e5),
    "full": lambda t: t.full((2,), -1.0, dtype=t.uint8),
    "tensor": lambda t: t.tensor([255.5], dtype=t.uint8),
    "masked_fill": lambda t: t.f16.masked_fill(t.u8 > 1, -1e9),
    "masked_fill by a tensor": lambda t: t.f16.masked_fill(t.u8 > 1, t.x[1, 0] * 1e5),
    "index_fill by a tensor": lambda t: t.u8.index_fill(0, t.rows, t.rows[1] * 150),
    "scatter": lambda t: t.u8.scatter(0, t.rows, 300),
    "where": lambda t: t.where(t.u8 > 1, 300, t.u8),
    "where as a method": lambda t: t.x.where(t.x > 1, 1e39),
    "clamp": lambda t: t.u8.clamp(max=300),
    "pad": lambda t: t.F.pad(t.u8, (1, 0), value=300),
    "threshold": lambda t: t.F.threshold(t.f16, 1, 1e5),
}


@pytest.mark.parametrize("case", OVERFLOWS.values(), ids=OVERFLOWS)
def test_a_number_that_the_dtype_cannot_hold_raises(case, run):
    with pytest.raises(RuntimeError, match="without overflow"):
        run(case)


NEGATIVE_POSITIONS = {
    "index_select": (lambda t: t.x.index_select(0, t.last), IndexError),
    "index_add": (lambda t: t.f16.index_add(0, t.last, t.f16[:1]), IndexError),
    "index_copy": (lambda t: t.x.index_copy(0, t.last, t.x[:1]), IndexError),
    "index_reduce": (lambda t: t.x.index_reduce(0, t.last, t.x[:1], "amax"), IndexError),
    "gather": (lambda t: t.u8.gather(0, t.last), RuntimeError),
    "scatter": (lambda t: t.u8.scatter(0, t.last, 1), RuntimeError),
    "scatter_add": (lambda t: t.u8.scatter_add(0, t.last, t.u8), RuntimeError),
    "scatter_reduce": (lambda t: t.u8.scatter_reduce(0, t.last, t.u8, "amin"), RuntimeError),
    "flat take_along_dim": (lambda t: t.x.take_along_dim(t.last), RuntimeError),
    "embedding": (lambda t: t.F.embedding(t.last, t.x), IndexError),
    "one_hot": (lambda t: t.F.one_hot(t.last, 3), RuntimeError),
}
ERRORS = {
    **{f"-1 in {name}": row for name, row in NEGATIVE_POSITIONS.items()},
    "short list of lists": (lambda t: t.u8[[[0]] * 31], IndexError),
    "vectors in a list in a tuple": (lambda t: t.x[[t.rows, t.columns],], TypeError),
    "index of int16": (lambda t: t.x[t.rows.short()], IndexError),
    "dtype under positions": (lambda t: put(t.u8, t.rows, t.rows), RuntimeError),
    "dtype under a mask": (lambda t: put(t.u8, t.u8 > 1, t.rows), RuntimeError),
    "take by int32": (lambda t: t.x.take(t.rows.int()), RuntimeError),
    "take_along_dim by int32": (lambda t: t.u8.take_along_dim(t.rows.int(), 0), RuntimeError),
    "index_copy by int32": (lambda t: t.x.index_copy(0, t.rows.int(), t.x[:2]), RuntimeError),
    "index_copy of too few": (lambda t: t.x.index_copy(0, t.rows, t.x[:1]), IndexError),
    "index_fill by int32": (lambda t: t.x.index_fill(0, t.rows.int(), 1), IndexError),
    "index_fill by a matrix": (lambda t: t.x.index_fill(0, t.rows[None], 1), RuntimeError),
    "index_add of a 0-d source": (lambda t: t.u8.index_add(0, t.rows[:1], t.u8[0]), RuntimeError),
    "index_put by a tensor": (lambda t: t.x.index_put(t.rows, t.x[0, 0]), TypeError),
    "index_put by a list": (lambda t: t.x.index_put(([0],), t.x[0, 0]), TypeError),
    "index_put by nothing": (lambda t: t.x.index_put((), t.x[0, 0]), RuntimeError),
    "index_put of a number": (lambda t: t.x.index_put((t.rows,), 1.0), TypeError),
    "index_put by too many": (lambda t: t.x.index_put((t.rows,) * 3, t.x[0, 0], True), IndexError),
    "index_put by int16": (lambda t: t.x.index_put((t.rows.short(),), t.x[0, 0], True), IndexError),
    "put of too few": (lambda t: t.x.put(t.rows, t.x[0, :1]), IndexError),
    "put out of range": (lambda t: t.u8.put(t.rows + 1, t.u8[:2]), IndexError),
    "scatter nothing along no dimension": (lambda t: t.x.scatter(5, t.rows[:0], 1), IndexError),
    "scatter nothing of another dtype": (lambda t: t.x.scatter(0, t.rows[:0], t.u8), RuntimeError),
    "one_hot of nothing": (lambda t: t.F.one_hot(t.rows[:0], 0), RuntimeError),
}


@pytest.mark.parametrize(("case", "error"), ERRORS.values(), ids=ERRORS)
def test_errors(case, error, run):
    with pytest.raises(error):
        run(case)


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_negative_position_is_named_and_nothing_is_written(mode):
    def write(x, positions):
        x.index_copy_(0, positions.cumsum(0) - 2, x[:2] + 1)

    x = lamina.zeros(3)
    with pytest.raises(IndexError, match="index_copy: a position must not be negative, but got -1"):
        lamina.compile(write, disable=mode == "eager")(x, lamina.tensor([1, 1]))
    assert not x.any()


def test_index_select_takes_positions_whose_number_the_graph_computes():
    @lamina.compile(fullgraph=True)
    def total(x):
        return x.index_select(0, (x > 1).nonzero()[:, 0]).sum()

    assert total(lamina.arange(4.0)).item() == 5


def test_checked_numbers_and_list_indices_are_staged_and_replayed():
    @lamina.compile(fullgraph=True)
    def step(x, rows):
        y = x.clone()
        if y.sum() > 0:
            y[[rows, rows]] = 3
        return y.clamp(max=2).where(y > 1, 0).index_select(0, rows)

    x, rows = lamina.ones(2, 2), lamina.tensor([1])
    assert assert_replays(step, lambda: step(x, rows)).tolist() == [[0, 2]]
