import weakref

import numpy as np
import pytest

import lamina
from lamina.utils.dlpack import from_dlpack, to_dlpack

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
VIEWS = [lambda x: x, lambda x: x.T[1:, ::2], lambda x: x[1, 2, ...], lambda x: x[:0]]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_shares_memory_in_both_directions(dtype, view):
    array = view(np.arange(12).reshape(3, 4).astype(dtype))
    tensor = lamina.from_dlpack(array)
    assert tensor.dtype is getattr(lamina, dtype) and tensor.tolist() == array.tolist()
    back = np.from_dlpack(tensor)
    np.testing.assert_array_equal(back, array, strict=True)
    back[...] = 0
    assert not array.any()


@pytest.mark.parametrize("dtype", [lamina.bfloat16, lamina.float32])
def test_a_capsule_serves_once(dtype, device):
    tensor = lamina.arange(6, dtype=dtype, device=device)[1::2]
    capsule = to_dlpack(tensor)
    alias = from_dlpack(capsule)
    assert (alias.dtype, alias.device, alias.data_ptr()) == (
        dtype,
        tensor.device,
        tensor.data_ptr(),
    )
    del tensor
    assert alias.tolist() == [1, 3, 5]
    with pytest.raises(RuntimeError, match="not been used"):
        from_dlpack(capsule)


def test_a_producer_from_before_versions():
    class Old:
        __dlpack_device__ = np.ones(1).__dlpack_device__

        def __dlpack__(self, stream=None):
            return np.arange(3).__dlpack__()

    assert from_dlpack(Old()).tolist() == [0, 1, 2]


@pytest.mark.parametrize("lend", [lambda tensor: tensor, to_dlpack, np.from_dlpack])
def test_memory_lives_exactly_as_long_as_its_last_user(lend):
    array = np.ones(3)
    reference = weakref.ref(array)
    user = lend(from_dlpack(array))
    del array
    assert reference() is not None
    del user
    assert reference() is None


def test_copies():
    array = np.zeros(3)
    from_dlpack(array, copy=True).fill_(1)
    np.from_dlpack(from_dlpack(array), copy=True)[:] = 1
    assert from_dlpack(array, device="cpu:1").fill_(1).device == lamina.device("cpu:1")
    with pytest.raises(ValueError, match="needs a copy"):
        from_dlpack(array, device="cpu:1", copy=False)
    array.flags.writeable = False
    from_dlpack(array).fill_(1)
    with pytest.raises(BufferError, match="read-only"):
        from_dlpack(array, copy=False)
    assert not array.any()


def test_a_compiled_call_sees_writes_through_the_array_in_order():
    @lamina.compile
    def function(x):
        y = x + 1
        array = np.from_dlpack(y)
        before = y * 2
        array += 10
        return before, y * 2

    assert [result.item() for result in function(lamina.ones(1))] == [4, 24]


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        (np.ones(3)[::-1], "negative"),
    ],
)
def test_arrays_that_no_tensor_can_show(array, problem):
    with pytest.raises(BufferError, match=problem):
        from_dlpack(array)


def test_exports_that_are_refused():
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(lamina.ones(1, requires_grad=True))
    with pytest.raises(BufferError, match="no streams"):
        lamina.ones(1).__dlpack__(stream=5)
    with pytest.raises(BufferError, match="can't share"):
        lamina.ones(1).__dlpack__(dl_device=(2, 0), copy=False)
