"""`view(dtype)` is a view: in both modes, reads and writes through it act on the same bytes."""

import numpy as np
import pytest

import lamina
from lamina.compiler._explain import replayer_of

MODES = pytest.mark.parametrize("graph", [False, True], ids=["eager", "graph"])


def run(function, graph, *arguments):
    return lamina.compile(function, fullgraph=True, disable=not graph)(*arguments)


def random_bytes(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def bytes_of(tensor):
    return tensor.cpu().view(lamina.uint8).numpy()


def test_the_last_size_follows_the_item_size():
    x = lamina.zeros(6, 8)[2:, 2:6]
    wide, narrow = x.view(lamina.int64), x.view(dtype=lamina.float16)
    assert (wide.shape, wide.stride(), wide.storage_offset()) == ((4, 2), (4, 1), 9)
    assert (narrow.shape, narrow.stride(), narrow.storage_offset()) == ((4, 8), (16, 1), 36)
    assert wide.data_ptr() == narrow.data_ptr() == x.data_ptr()
    assert x.t().view(lamina.int32).stride() == (1, 8)
    assert lamina.tensor(1.0).view(lamina.int32).item() == 0x3F800000


@pytest.mark.parametrize(
    "cut", [lambda x: x[0, 0], lambda x: x.t(), lambda x: x[:, :3], lambda x: x[:, 1:3]]
)
def test_bytes_that_make_no_whole_items_are_refused(cut):
    with pytest.raises(RuntimeError, match="to see f32 as f64"):
        cut(lamina.zeros(4, 4)).view(lamina.float64)


def test_no_gradient_passes_but_autograd_sees_writes():
    x = lamina.ones(2, requires_grad=True)
    loss = (x * x).sum()
    bits = x.view(lamina.int32)
    assert not bits.requires_grad
    bits += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@MODES
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lamina.int32, lamina.float32),
        (lamina.int16, lamina.float64),
        (lamina.int64, lamina.bfloat16),
        (lamina.int8, lamina.int32),
    ],
)
def test_writes_through_either_view_reach_the_other(first, second, graph, device):
    def step(x):
        other = x.view(second)
        x[1] += 1
        before = other[1:].clone()
        other[0, 1:] = other[2, :-1]
        x[2, 0] = 5
        return before, x + 0, other

    start = random_bytes(3, 16)
    start[1:] &= 0x3F  # No NaN, whose bits an assignment need not keep.
    expected = start.copy()
    view = expected.view(str(first).removeprefix("lamina."))
    view[1] += 1
    before = expected[1:].copy()
    expected[0, second.itemsize :] = expected[2, : -second.itemsize]
    view[2, 0] = 5

    x = lamina.tensor(start, device=device).view(first)
    results = run(step, graph, x)
    for result, wanted in zip((*results, x), (before, expected, expected, expected), strict=True):
        np.testing.assert_array_equal(bytes_of(result), wanted)
    assert results[2].data_ptr() == x.data_ptr()


@MODES
@pytest.mark.parametrize("dtype", [lamina.bool, lamina.bfloat16, lamina.float16, lamina.float32])
def test_a_write_leaves_the_other_bytes_as_they_were(dtype, graph):
    def step(x):
        made = x + 0
        for each in (x, made):
            each[:8].view(dtype)[0] = 0
        return made

    x = lamina.full((11,), 255, dtype=lamina.uint8)
    expected = [0] * dtype.itemsize + [255] * (11 - dtype.itemsize)
    assert run(step, graph, x).tolist() == x.tolist() == expected


@MODES
def test_staged_statements_write_through_views(graph):
    def step(x, count):
        bits = x.view(lamina.int16)
        if count > 2:
            bits[1] ^= -0x8000
        while count > 0:
            bits[3] += 0x80
            x[2] += x[1]
            count = count - 1
        return x * 1

    assert run(step, graph, lamina.ones(3), lamina.tensor(3)).tolist() == [-1, 8, 15]
    assert run(step, graph, lamina.ones(3), lamina.tensor(1)).tolist() == [1, 2, 3]


def test_a_failed_check_keeps_the_writes_before_it():
    @lamina.compile
    def step(x, rows):
        x.view(lamina.uint8)[3] = 0x40
        x[(rows * x[1]).exp().long()].sum()
        x += 1

    x = lamina.ones(2)
    with pytest.raises(IndexError):
        step(x, lamina.tensor([5.0]))
    assert x.tolist() == [4, 1]


def test_replays_and_new_sizes_follow_the_bytes():
    @lamina.compile
    def step(x):
        return x.view(lamina.int32)[1:], (x + 1).view(lamina.int32) * 1

    data = random_bytes(256)
    whole = lamina.tensor(data)
    for start, length in [(0, 16)] * 9 + [(8, 16), (4, 24), (0, 40)]:
        part = data[start : start + length]
        view, computed = step(whole[start : start + length])
        assert view.tolist() == part.view(np.int32)[1:].tolist()
        assert computed.tolist() == (part + 1).view(np.int32).tolist()
    assert replayer_of(step).replays > 0
    with pytest.raises(RuntimeError, match="divisible by 4"):
        step(whole[1:17])
