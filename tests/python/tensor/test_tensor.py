import copy
import inspect
import operator
import pickle

import numpy as np
import pytest

import lamina


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, lamina.bool),
        ([True, 2], lamina.int64),
        ([[1], [2.5]], lamina.float32),
        ([], lamina.float32),
        (range(3), lamina.int64),
        (np.float64(1), lamina.float64),
        ([np.float64(1), 2.0], lamina.float64),
        ([np.ones(2, np.int16)] * 2, lamina.int16),
        (np.ones((2, 3), np.uint8)[::-1, ::2], lamina.uint8),
    ],
)
def test_tensor_infers_the_dtype(data, dtype):
    tensor = lamina.tensor(data)
    assert tensor.dtype is dtype
    assert tensor.tolist() == np.array(data).tolist()


def test_numpy_shares_memory_both_ways():
    array = np.zeros((2, 3), np.float32)
    for share in (lamina.from_numpy, lamina.as_tensor, lamina.from_dlpack):
        share(array.T)[0].add_(1)
    lamina.tensor(array).add_(10)
    assert array[:, 0].tolist() == [3, 3]

    tensor = lamina.zeros(2)
    for share in (lamina.Tensor.numpy, np.asarray, np.from_dlpack):
        share(tensor)[0] += 1
    np.array(tensor)[0] += 10
    assert tensor.tolist() == [3, 0]


def test_frombuffer_shares_memory():
    data = bytearray(4)
    lamina.frombuffer(data, dtype=lamina.uint8, count=2, offset=1).add_(7)
    assert list(data) == [0, 7, 7, 0]


def test_dimensions_may_be_numpy_integers():
    x, dim = lamina.ones(2, 3), np.int64(1)
    for result in (x.any(dim), x.amax(dim), x.max(dim).values, x.roll(dim, dim).sum(axis=dim)):
        assert result.nelement() == 2


def test_numpy_refuses_what_it_would_lose():
    with pytest.raises(RuntimeError, match="detach"):
        lamina.ones(1, requires_grad=True).numpy()
    with pytest.raises(TypeError, match="bfloat16"):
        lamina.ones(1).bfloat16().numpy()
    with pytest.raises(TypeError, match="datetime64"):
        lamina.tensor(np.ones(1, "datetime64[s]"))


def test_operators_take_numpy_on_either_side():
    x, array = lamina.tensor([1.0, 2.0]), np.array([3.0, 4.0], np.float32)
    for result in (x * array, array * x):
        assert (type(result), result.tolist()) == (lamina.Tensor, [3, 8])
    for result in (x - np.float64(1), -(np.int64(1) - x)):
        assert (result.dtype, result.tolist()) == (lamina.float32, [0, 1])


def test_operators_leave_foreign_types_their_turn():
    class Foreign:
        def __radd__(self, other):
            return "reflected"

    x = lamina.ones(2)
    assert x + Foreign() == "reflected"
    assert operator.eq(x, None) is False
    assert len({x: 1, lamina.ones(2): 2}) == 2


def test_one_element_converts_to_python():
    assert (int(lamina.tensor([2.7])), float(lamina.tensor(2))) == (2, 2.0)
    assert not lamina.zeros(1, 1)
    assert "abc"[lamina.tensor(1)] == "b"
    assert f"{lamina.tensor(0.25):.1%}" == "25.0%"
    for convert, error in [(bool, RuntimeError), (float, ValueError), (operator.index, TypeError)]:
        with pytest.raises(error):
            convert(lamina.arange(2))


def test_a_tensor_is_a_sequence_of_rows():
    x = lamina.arange(4).view(2, 2)
    assert [row.tolist() for row in x] == [[0, 1], [2, 3]] == reversed(x).tolist()[::-1]
    assert len(x) == 2 and 3 in x and 4 not in x
    with pytest.raises(TypeError, match="0-d"):
        iter(x[0, 0])


def test_to_copies_only_if_it_must():
    x = lamina.ones(2)
    assert x.to("cpu", lamina.float32) is x.to(x) is x.float() is x.cpu() is x.contiguous() is x
    assert x.to(lamina.float32, False, True).data_ptr() != x.data_ptr()
    moved = x.to("cpu:1", lamina.half, non_blocking=True)
    assert (str(moved.device), moved.dtype) == ("cpu:1", lamina.half)
    assert (x.to(moved).device, x.type_as(moved).dtype) == (moved.device, moved.dtype)
    assert moved.new_ones(1).device == lamina.zeros_like(moved).device == moved.device


def test_memory_formats():
    x = lamina.zeros(2, 3, 4, 5).to(memory_format=lamina.channels_last)
    assert x.is_contiguous(memory_format=lamina.channels_last) and not x.is_contiguous()
    for kept in (x.clone(), x.half(), lamina.ones_like(x), lamina.randn_like(x)):
        assert kept.stride() == (60, 1, 15, 3)
    assert x.contiguous().stride() == (60, 20, 5, 1)
    with pytest.raises(RuntimeError, match="4 dimensions"):
        x[0].contiguous(memory_format=lamina.channels_last)


def test_in_place_methods_describe_themselves():
    assert list(inspect.signature(lamina.Tensor.add_).parameters) == ["input", "other", "alpha"]
    assert lamina.Tensor.add_.__name__ == "add_"
    assert "alpha * other" in lamina.Tensor.add_.__doc__


def test_resize_keeps_the_first_elements():
    x = lamina.arange(6)
    assert x.resize_(2, 2).tolist() == [[0, 1], [2, 3]]
    assert x.resize_(5)[:4].tolist() == [0, 1, 2, 3]


def test_backward_runs_hooks_until_they_are_removed():
    x = lamina.ones(2, requires_grad=True)
    handle = x.register_hook(lambda grad: grad * 10)
    x.sum().backward()
    handle.remove()
    (x * 2).backward(lamina.tensor([1.0, 2.0]))
    assert x.grad.tolist() == [12, 14]


def test_a_subclass_keeps_the_history():
    class Marked(lamina.Tensor):
        pass

    x = lamina.ones(2, requires_grad=True)
    marked = (x * 3).as_subclass(Marked)
    marked.sum().backward()
    assert (type(marked), x.grad.tolist()) == (Marked, [3, 3])


COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("duplicate", COPIERS)
@pytest.mark.parametrize("dtype", [lamina.bfloat16, lamina.float64])
def test_a_copy_keeps_everything(duplicate, dtype):
    x = lamina.arange(6, dtype=dtype, device="cpu:1").view(2, 3).t().clone().requires_grad_()
    x.note = ["kept"]
    y = duplicate(x)
    assert (y.tolist(), y.stride(), y.dtype, y.device) == (x.tolist(), (1, 3), dtype, x.device)
    assert y.requires_grad and y.is_leaf and y.note == ["kept"]
    assert y.data_ptr() != x.data_ptr()
    assert duplicate(x.detach()[0, 1].clone()).tolist() == 3


@pytest.mark.parametrize("duplicate", COPIERS)
def test_views_that_are_copied_together_share_memory(duplicate):
    base = lamina.zeros(2, 3)
    whole, column = duplicate([base, base[:, 1]])
    column.fill_(7)
    assert whole.tolist() == [[0, 7, 0]] * 2
    assert not base.any()


def test_only_a_leaf_is_deep_copied():
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(lamina.ones(1, requires_grad=True) * 2)


def test_the_conjugate_transpose_of_a_real_matrix_is_its_transpose():
    x = lamina.arange(6).view(1, 2, 3)
    assert x[0].H.tolist() == x.mH[0].tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(RuntimeError, match="use mH"):
        assert x.H
