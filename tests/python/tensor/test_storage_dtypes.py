"""The unsigned types wider than a byte, and float8. NumPy and ml_dtypes are the references."""

import io

import ml_dtypes
import numpy as np
import pytest

import lamina
import lamina.safetensors

UNSIGNED = ["uint16", "uint32", "uint64"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]


def every_value(name):
    return np.arange(256, dtype=np.uint8).view(name).astype(np.float32)


def assert_identical(tensor, expected):
    actual = np.array(tensor.tolist(), np.float32)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_rounds_to_nearest_even(name, device):
    dtype, exact = getattr(lamina, name), every_value(name)
    finite = np.sort(exact[np.isfinite(exact)])
    ties = (finite[1:] + finite[:-1]) / 2
    beyond = np.float32([finite[-1] * 1.03, finite[-1] * 1.2, -1e30, np.inf, -1e-30])
    values = np.concatenate(
        [exact, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), beyond]
    )
    # Only this type saturates.
    limited = values.clip(-448, 448) if name == "float8_e4m3fn" else values
    with np.errstate(all="ignore"):
        expected = limited.astype(name).astype(np.float32)
    by_kernel = lamina.tensor(values, device=device).to(dtype)
    assert_identical(by_kernel, expected)
    assert_identical(by_kernel.float(), expected)
    assert_identical(lamina.tensor(values, dtype=dtype), expected)


@pytest.mark.parametrize("name", FLOAT8)
def test_finfo(name):
    ours, theirs = lamina.finfo(getattr(lamina, name)), ml_dtypes.finfo(name)
    for field in ("bits", "eps", "max", "min", "smallest_normal"):
        assert getattr(ours, field) == float(getattr(theirs, field)), field


def test_float8_is_computed_in_float32(device):
    x = lamina.tensor([[1.0, 2.0], [-3.0, 0.5]], device=device).to(lamina.float8_e4m3fn)

    def function(x):
        return x @ x, x.amax(0), lamina.cat([x, x * 300])[3]

    for run in (function, lamina.compile(function, fullgraph=True)):
        assert [each.tolist() for each in run(x)] == [[[-5, 3], [-4.5, -6]], [1, 2], [-448, 144]]
    assert repr(x[0].cpu()) == "tensor([1., 2.], dtype=lamina.float8_e4m3fn)"
    with pytest.raises(TypeError, match="NumPy has no float8_e4m3fn"):
        x.cpu().numpy()


@pytest.mark.parametrize("name", UNSIGNED)
def test_the_top_bit_is_no_sign(name, device):
    dtype, most = getattr(lamina, name), int(np.iinfo(name).max)
    assert (lamina.iinfo(dtype).min, lamina.iinfo(dtype).max, dtype.is_signed) == (0, most, False)
    values = [most, 1, most // 2 + 1, 0, most - 1]
    x = lamina.tensor(values, dtype=dtype, device=device)

    def function(x):
        return x.sort().values, x.max(), x // 3, x >> 1, x > 1, x == most, x + 1, x.double()

    expected = [sorted(values), most, [v // 3 for v in values], [v >> 1 for v in values]]
    expected += [[v > 1 for v in values], [v == most for v in values]]
    expected += [[(v + 1) & most for v in values], [float(v) for v in values]]
    for run in (function, lamina.compile(function, fullgraph=True)):
        assert [each.tolist() for each in run(x)] == expected
    assert x.double()[2].to(dtype).item() == values[2]
    assert lamina.full((1,), most, dtype=dtype).item() == most


@pytest.mark.parametrize("name", UNSIGNED)
def test_numpy_shares_unsigned_memory(name):
    array = np.array([1, 40000], name)
    for shared in (lamina.from_numpy(array), lamina.from_dlpack(array)):
        assert np.shares_memory(shared.numpy(), array)
        assert np.from_dlpack(shared).dtype == array.dtype
    assert lamina.tensor(list(array), dtype=lamina.int64).tolist() == [1, 40000]
    assert lamina.arange(40001)[array].tolist() == [1, 40000]


def test_promotion_is_refused_where_pytorch_refuses_it():
    assert lamina.promote_types(lamina.uint16, lamina.float16) is lamina.float16
    for pair in [(lamina.uint16, lamina.int64), (lamina.float8_e5m2, lamina.float32)]:
        with pytest.raises(RuntimeError, match="promotion is not supported"):
            lamina.promote_types(*pair)


def test_files_and_dlpack_keep_every_dtype(tmp_path):
    state = {
        name: lamina.tensor([0, 3, 96]).to(getattr(lamina, name)) for name in UNSIGNED + FLOAT8
    }
    lamina.save(state, file := io.BytesIO())
    lamina.safetensors.save_file(state, tmp_path / "state.safetensors")
    for loaded in (
        lamina.load(io.BytesIO(file.getvalue())),
        lamina.safetensors.load_file(tmp_path / "state.safetensors"),
        {name: lamina.from_dlpack(tensor) for name, tensor in state.items()},
    ):
        for name, tensor in state.items():
            assert (loaded[name].dtype, loaded[name].tolist()) == (tensor.dtype, [0, 3, 96])
