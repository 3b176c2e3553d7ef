"""Subclasses, `__torch_function__` and its modes."""

import copy
import inspect
import pickle
import threading

import pytest

import lamina
from lamina import Tensor, nn, overrides
from lamina.nn import functional as F
from tests.python.autograd.modes import in_both_modes, leaf


class Marked(Tensor):
    pass


class MoreMarked(Marked):
    pass


class Unrelated(Tensor):
    pass


class Reporting:
    """No tensor. It gives back what it was asked."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs


class Recording(overrides.TorchFunctionMode):
    def __init__(self):
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls.append(func)
        return func(*args, **kwargs)


class Tenfold(overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs)
        return result * 10 if func is Tensor.sum else result


@in_both_modes
def test_a_subclass_survives_ops():
    x, plain = Marked([[1.0, 2.0], [3.0, 4.0]]), lamina.ones(2, 2)
    results = [
        *(x + 1, 1 - x, plain @ x, x[0], plain[x.long() - x.long()], x.T, x.data, x.detach()),
        *(x.clone(), x.double(), lamina.cat([plain, x]), F.linear(plain, weight=x), *x),
        *(*x.max(0), *x.split(1), lamina.ones_like(x), lamina.linalg.norm(x), nn.ReLU()(x)),
    ]
    assert [type(each) for each in results] == [Marked] * len(results)
    assert x.max(0).values.tolist() == [3, 4]
    assert x.add_(1) is x
    assert (type(x.shape), x.sum().item(), len(x)) == (lamina.Size, 14, 2)
    assert type(lamina.tensor(x)) is type(x.as_subclass(Tensor)) is Tensor


def test_the_most_derived_class_wins_and_strangers_are_refused():
    assert type(Marked([1.0]) + MoreMarked([1.0])) is MoreMarked
    with pytest.raises(TypeError, match=r"no implementation found for 'add'.*'Unrelated'"):
        lamina.add(Marked([1.0]), Unrelated([1.0]))
    with pytest.raises(TypeError, match="unsupported operand"):
        Marked([1.0]) + Unrelated([1.0])


@in_both_modes
def test_gradients_pass_through_a_subclass_and_its_writes():
    x = leaf(1.0, 2.0)
    y = x * 1
    y.as_subclass(Marked).mul_(3)
    (y.as_subclass(Marked) * x).sum().backward()
    assert (type(x.grad), x.grad.tolist()) == (Tensor, [6, 12])


def test_a_parameter_is_exempt_unless_its_data_overrides():
    assert type(nn.Parameter(lamina.ones(1)) * 2) is type(nn.Buffer(lamina.ones(1)) * 2) is Tensor
    layer = nn.Linear(2, 1)
    layer.weight = nn.Parameter(Marked([[1.0, 2.0]]))
    assert not isinstance(Marked([1.0]), nn.Parameter)
    for each in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert type(each.weight) is Marked
        assert isinstance(each.weight, nn.Parameter)
        result = each(lamina.ones(2))
        result.backward()
        lamina.optim.SGD(each.parameters(), lr=1).step()
        assert (type(result), each.weight.tolist()) == (Marked, [[0, 1]])


@in_both_modes
def test_a_custom_function_gets_back_the_subclass_that_it_saved():
    class Scale(lamina.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(weight)
            return x * weight * weight.scale

        @staticmethod
        def backward(ctx, grad):
            (weight,) = ctx.saved_tensors
            return grad * weight * weight.scale, None

    x, weight = leaf(1.0), Marked([2.0])
    weight.scale = 3
    y = Scale.apply(x, weight)
    y.backward()
    assert (type(y), y.item(), x.grad.item()) == (Marked, 6, 6)


def test_a_subclass_prints_its_name():
    assert repr(Marked([[1.0], [2.0]]).as_subclass(MoreMarked)) == (
        "MoreMarked([[1.],\n            [2.]])"
    )


@in_both_modes
def test_any_object_gets_the_public_function_and_its_arguments():
    x, other = lamina.ones(1), Reporting()
    assert lamina.add(x, other, alpha=2) == (lamina.add, (Reporting,), (x, other), {"alpha": 2})
    calls = [x.add(other), x + other, x[other], F.linear(x, weight=other), lamina.cat([x, other])]
    expected = [Tensor.add, Tensor.add, Tensor.__getitem__, F.linear, lamina.cat]
    assert [call[0] for call in calls] == expected
    assert Tensor.add is not lamina.add


def test_public_functions_stay_plain_functions():
    for function in (lamina.add, Tensor.add, F.linear):
        assert inspect.isfunction(function)
        assert pickle.loads(pickle.dumps(function)) is function


@in_both_modes
def test_a_mode_sees_each_public_call_once():
    with Recording() as outer, Recording() as inner:
        x = lamina.ones(2, 2)
        y = F.softmax(F.linear(x, x), 1).T
        y.requires_grad = y.shape == (2, 2)
    x + 1
    accessors = [Tensor.T.__get__, Tensor.shape.__get__, Tensor.requires_grad.__set__]
    assert inner.calls == outer.calls == [lamina.ones, F.linear, F.softmax, *accessors]


def test_a_mode_comes_before_subclasses_and_belongs_to_its_thread():
    results = []
    with Tenfold():
        total = Marked([1.0]).sum()
        thread = threading.Thread(target=lambda: results.append(lamina.ones(1).sum().item()))
        thread.start()
        thread.join()
    assert (type(total), total.item(), results) == (Marked, 10, [1])


def test_an_error_leaves_the_modes_as_they_were():
    with Recording() as mode:
        with pytest.raises(RuntimeError):
            lamina.ones(2) + lamina.ones(3)
        lamina.zeros(1)
    assert mode.calls[-1] is lamina.zeros
    assert not overrides.has_torch_function([lamina.ones(1)])


@in_both_modes
def test_subclasses_or_everything_can_be_disabled():
    x = Marked([1.0])
    with Tenfold():
        with lamina._C.DisableTorchFunctionSubclass():
            first = x.sum()
        with lamina._C.DisableTorchFunction():
            second = x.sum()
    assert (type(first), first.item(), type(second), second.item()) == (Tensor, 10, Tensor, 1)


def test_a_function_of_ones_own_can_be_overridden():
    def by_hand(x, scale=1):
        if overrides.has_torch_function_unary(x):
            return overrides.handle_torch_function(by_hand, (x,), x, scale=scale)
        return x * scale

    wrapped = overrides.wrap_torch_function(lambda x: (x,))(lambda x: x * 2)
    other = Reporting()
    assert by_hand(other, 2) == (by_hand, (Reporting,), (other,), {"scale": 2})
    assert wrapped(other)[0] is wrapped
    assert type(by_hand(Marked([1.0]))) is type(wrapped(Marked([1.0]))) is Marked
    assert not overrides.has_torch_function_variadic(nn.Parameter(), 1)
    assert [overrides.is_tensor_like(x) for x in (other, lamina.ones(1), 1)] == [True, True, False]


def test_a_model_with_a_subclass_is_one_graph():
    model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 2))

    def step(tokens):
        loss = F.cross_entropy(model(tokens * 2), tokens)
        loss.backward()
        return loss

    tokens = lamina.tensor([0, 1]).as_subclass(Marked)
    loss = lamina.compile(step, fullgraph=True)(tokens)
    assert type(loss) is Marked
    assert loss.item() == pytest.approx(step(tokens).item())


def test_a_replayed_call_notices_a_subclass_or_a_mode():
    total = lamina.compile(lambda x: x.sum())
    x = lamina.ones(2)
    for _ in range(2):
        assert [total(x).item() for _ in range(8)] == [2] * 8
        assert {type(total(x.as_subclass(Marked))) for _ in range(8)} == {Marked}
        with Tenfold():
            assert [total(x).item() for _ in range(8)] == [20] * 8


def test_an_arm_that_is_not_taken_calls_no_handler():
    class Counting(Tensor):
        calls = 0

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            cls.calls += func is Tensor.mul
            return super().__torch_function__(func, types, args, kwargs)

    @lamina.compile
    def step(x, flag):
        if flag.sum() > 0:
            x = x * 2
        return x + 1

    x = Counting([1.0])
    results = [step(x, lamina.tensor(flag)) for flag in (0, 1)]
    assert [(type(each), each.item()) for each in results] == [(Counting, 2), (Counting, 3)]
    assert Counting.calls == 1
    with Recording() as mode:
        step(lamina.ones(1), lamina.zeros(1))
    assert mode.calls[2:] == [Tensor.sum, Tensor.gt, Tensor.__bool__, Tensor.add]


def test_a_mode_sees_the_function_of_a_convolution_layer():
    layer, x = nn.Conv2d(1, 1, 1), lamina.ones(1, 2, 2)
    with Recording() as mode:
        layer(x)
    assert mode.calls == [F.conv2d]


def test_the_gradient_by_a_subclass_has_that_class():
    x = leaf(1.0).as_subclass(Marked)
    assert type(lamina.autograd.grad(x * 2, x)[0]) is Marked
