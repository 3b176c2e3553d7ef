"""What the conformance suite does not cover: views, numbers, edge values, training and files."""

import copy
import io
import pickle

import numpy as np
import pytest

import lamina
from lamina import nn
from tests.python.program.building import build

VALUES = [1 + 2j, 3 - 1j, -0.5j]


@pytest.fixture(params=["eager", "graph"])
def run(request):
    return lamina.compile(fullgraph=True) if request.param == "graph" else lambda f: f


def test_dtypes_of_data_and_of_results():
    c64, c128 = lamina.complex64, lamina.complex128
    x, wide = lamina.ones(2), lamina.tensor(1j, dtype=c128)
    for result, dtype in [
        (lamina.tensor([1, 2j]), c64),
        (lamina.tensor(np.array([1, 2j])), c128),
        (lamina.full((2,), 1j), c64),
        (x.long() * 1j, c64),
        (x.double() * 1j, c128),
        (x * wide, c64),
        (x.long() * wide, c128),
        (x.cfloat() * x.double(), c128),
        (x.cfloat().abs(), lamina.float32),
    ]:
        assert type(result) is lamina.Tensor
        assert result.dtype is dtype


def test_python_numbers_are_operands_in_full_precision(run):
    function = run(lambda z, w: ((z * w + 0.1j) / w, z**w, w**z, lamina.where(z.real > 2, w, z)))
    z = np.array(VALUES)
    for w in (0.1 + 0.7j, 0.1 - 0.3j, 0.1 - 0.3j, 0.1 + 0.2j):
        expected = (z * w + 0.1j) / w, z**w, w**z, np.where(z.real > 2, w, z)
        np.testing.assert_allclose(function(lamina.tensor(z), w), expected, 1e-14)


def test_parts_are_views(run, device):
    @run
    def write(z):
        z.real.mul_(2)
        z[1:].imag = 7
        lamina.view_as_real(z)[0, 1] = 5
        made = z * 1j
        made.imag[2] = 9
        return made, lamina.view_as_complex(lamina.view_as_real(made)[1:])

    z = lamina.tensor(VALUES, device=device)
    made, tail = write(z)
    assert z.tolist() == [2 + 5j, 6 + 7j, 7j]
    tail[0] = 1j
    assert made.tolist() == [-5 + 2j, 1j, -7 + 9j]
    assert (z.imag.stride(), z.imag.storage_offset()) == ((2,), 1)


def test_other_dtypes_see_the_bits(run):
    @run
    def function(z):
        z = z * 2
        return z.view(lamina.int16) + 0, z.view(lamina.int64) + 0, z.view(lamina.complex128) * 1

    z = np.array(VALUES[:2], np.complex64)
    expected = [(z * 2).view(kind).tolist() for kind in (np.int16, np.int64, np.complex128)]
    assert [each.tolist() for each in function(lamina.tensor(z))] == expected


def test_gradients_pass_through_writes_to_views(run):
    def function(z, pairs):
        z, pairs = z * 1, pairs * 1
        before, viewed = z.imag, lamina.view_as_complex(pairs)
        z.real.mul_(z.imag.clone())
        z.mul_(2j)
        viewed[1:].mul_(1 + 1j)
        pairs[0].mul_(3)
        return z, before * 1, pairs * 1, viewed * 1

    z = lamina.tensor(VALUES[:2], dtype=lamina.complex128, requires_grad=True)
    pairs = lamina.randn(2, 2, dtype=lamina.float64, requires_grad=True)
    assert lamina.autograd.gradcheck(run(function), (z, pairs))


def test_gradcheck_knows_the_convention():
    class Doubling(lamina.autograd.Function):
        @staticmethod
        def forward(ctx, z, factor):
            ctx.factor = factor
            return z * 2j

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.factor, None

    z = lamina.tensor(VALUES[:2], dtype=lamina.complex128, requires_grad=True)
    assert lamina.autograd.gradcheck(Doubling.apply, (z, -2j))
    assert not lamina.autograd.gradcheck(Doubling.apply, (z, 2j), raise_exception=False)
    assert lamina.autograd.gradgradcheck(lambda z: z.exp() * z.abs(), z)


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acos", "acosh", "asinh", "atan", "atanh"])
def test_the_sign_of_zero_chooses_the_side_of_a_cut(name):
    parts = [(a, b) for a in (2.0, -2.0) for b in (0.0, -0.0)]
    z = np.array([complex(a, b) for a, b in parts] + [complex(b, a) for a, b in parts])
    np.testing.assert_allclose(getattr(lamina, name)(lamina.tensor(z)), getattr(np, name)(z), 1e-14)


def test_nothing_overflows_before_the_result_does():
    z = np.array([1e30 + 1e30j, 1e-30 - 1e-30j, 100 + 1j], np.complex64)
    x = lamina.tensor(z)
    for actual, expected in [(x / x, 1), (x.abs(), abs(z)), (x.sqrt(), z**0.5), (x[2].tanh(), 1)]:
        np.testing.assert_allclose(actual, expected, 1e-6)
    assert (x[2] / 0).item() == complex(np.inf, np.inf)
    assert (lamina.zeros(2, dtype=x.dtype) ** lamina.tensor([0j, 2])).tolist() == [1, 0]


def test_control_flow_is_staged():
    def escape(c):
        z = lamina.zeros_like(c)
        while z.abs().max() < 2:
            z = z * z + c if z.real.sum() >= 0 else z.conj() - c
        return z

    c = lamina.tensor([0.3 + 0.5j, 0.9j, 0.5])
    assert lamina.compile(escape, fullgraph=True)(c).tolist() == escape(c).tolist()


@pytest.mark.parametrize("optimizer", [lamina.optim.SGD, lamina.optim.Adam])
def test_a_parameter_trains_as_its_two_parts(run, optimizer):
    start = lamina.tensor(VALUES)
    z, pairs = nn.Parameter(start.clone()), nn.Parameter(lamina.view_as_real(start).clone())
    trainer = optimizer([z, pairs], lr=0.1)

    @run
    def step():
        trainer.zero_grad()
        sum((each - 1j).abs().sum() for each in (z, lamina.view_as_complex(pairs))).backward()
        trainer.step()

    for _ in range(4):
        step()
    assert z.tolist() != VALUES
    lamina.testing.assert_close(lamina.view_as_real(z), pairs.data)


def test_a_layer_can_be_complex():
    layer = nn.Linear(3, 2, dtype=lamina.complex64)
    assert layer.weight.imag.abs().min() > 0
    layer(lamina.tensor(VALUES)).abs().sum().backward()
    assert layer.to(lamina.complex128).weight.grad.dtype is lamina.complex128


def test_random_parts_share_the_variance():
    z = lamina.randn(20000, dtype=lamina.complex64)
    np.testing.assert_allclose([z.real.var(), z.imag.var()], 0.5, atol=0.03)
    assert abs((z.real * z.imag).mean()) < 0.02
    assert lamina.view_as_real(lamina.rand(100, dtype=lamina.complex128)).min() >= 0


def test_numpy_dlpack_and_files():
    array = np.array(VALUES)
    z = lamina.from_numpy(array)[1:]
    assert np.shares_memory(z.numpy(), array)
    assert np.shares_memory(np.from_dlpack(lamina.from_dlpack(array)), array)
    assert (complex(z[0]), z[1].item()) == (3 - 1j, -0.5j)
    parameter = nn.Parameter(z.clone())
    lamina.save(parameter, file := io.BytesIO())
    loaded = lamina.load(io.BytesIO(file.getvalue()))
    for other in (loaded, pickle.loads(pickle.dumps(parameter)), copy.deepcopy(parameter)):
        assert (type(other), other.tolist()) == (nn.Parameter, VALUES[1:])


def test_a_program_takes_holds_and_gives_complex():
    class Turn(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("turns", lamina.tensor(VALUES))

        def forward(self, z):
            return lamina.fft.ifft(z * self.turns * 2j), z.imag * self.turns.real

    model, z = Turn(), lamina.randn(2, 3, dtype=lamina.complex64)
    lamina.testing.assert_close(build(model, "c64[2,3]")(z), model(z))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda z: z.floor(), NotImplementedError, "floor: complex numbers are not supported"),
        (lambda z: z < z, NotImplementedError, "lt: complex"),
        (lambda z: z.real.clamp(min=1j), NotImplementedError, "clamp_min: complex"),
        (lambda z: z.real.add_(1j), RuntimeError, "can't be cast"),
        (lambda z: z.real.fill_(1j), RuntimeError, "cannot be converted"),
        (lambda z: z.real.imag, RuntimeError, "expected a complex tensor"),
        (lambda z: float(z[0]), RuntimeError, "cannot be converted"),
        (lambda z: z.requires_grad_().sum().backward(), RuntimeError, "real scalar"),
        (lambda z: lamina.view_as_complex(lamina.ones(2, 2).T), RuntimeError, "stride"),
        (lambda z: lamina.tensor([1j], dtype=lamina.float32), TypeError, "real parts"),
    ],
)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(lamina.tensor(VALUES))


def test_a_cast_to_real_warns():
    with pytest.warns(UserWarning, match="discards the imaginary part"):
        assert lamina.tensor(VALUES).float().tolist() == [1, 3, 0]
