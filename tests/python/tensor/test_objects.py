"""A tensor keeps its Python object, and the garbage collector sees what it holds."""

import gc
import weakref

import pytest

import lamina
from lamina import nn
from tests.python.autograd.modes import in_both_modes, leaf


class Slotted(lamina.Tensor):
    __slots__ = ("label", "log")
    __torch_function__ = lamina._C._disabled_torch_function_impl

    def __del__(self):
        self.log.append((self.label, self.tolist()))


def with_gradient():
    x = leaf(1.0, 2.0)
    (x * 3).sum().backward()
    return x


@in_both_modes
def test_a_gradient_keeps_its_attributes_and_weak_references():
    x = with_gradient()
    x.grad.tag = 1
    seen = weakref.ref(x.grad)
    (x * 3).sum().backward()
    assert x.grad.tag == 1
    assert seen().tolist() == [6, 6]
    assert seen() is x.grad


def test_the_object_dies_with_its_tensor_and_no_sooner():
    x, log = with_gradient(), []
    x.grad = Slotted([5.0, 6.0])
    x.grad.label, x.grad.log = "kept", log
    seen = weakref.ref(x.grad)
    gc.collect()
    assert (type(x.grad), x.grad.label, log) == (Slotted, "kept", [])
    x.grad = None
    assert (seen(), log) == (None, [("kept", [5, 6])])


def test_an_object_from_a_weak_reference_outlives_its_keeper():
    x = with_gradient()
    grad = weakref.ref(x.grad)()
    del x
    assert (grad + 1).tolist() == [4, 4]


def test_a_graph_keeps_a_parameter_whose_cycle_python_has_dropped():
    seen = []
    weight = nn.Parameter(lamina.ones(2))
    weight.notes = [weight, "note"]
    weight.register_post_accumulate_grad_hook(lambda p: seen.append((type(p), p.notes[1])))
    loss = (weight * 2).sum()
    del weight
    gc.collect()
    loss.backward()
    assert seen == [(nn.Parameter, "note")]


class Holding(lamina.autograd.Function):
    @staticmethod
    def forward(ctx, x, holder):
        ctx.holder = holder
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2, None


def _hook(holder):
    holder.x = leaf(1.0)
    holder.x.register_hook(lambda grad: holder and grad)


def _hook_on_result(holder):
    holder.x = leaf(1.0) * 2
    holder.x.register_hook(lambda grad: holder and grad)


def _accumulation_hook(holder):
    holder.x = leaf(1.0)
    holder.x.register_post_accumulate_grad_hook(lambda _: holder and None)


def _own_method_as_hook(holder):
    x = leaf(1.0)
    x.holder = holder
    x.register_hook(x.mul)


def _attribute_of_gradient(holder):
    holder.x = with_gradient()
    holder.x.grad.holder = holder


def _attribute_of_base(holder):
    base = lamina.ones(2)
    base.holder, holder.view = holder, base[0]


def _context_of_function(holder):
    holder.x = Holding.apply(leaf(1.0), holder)


@pytest.mark.parametrize(
    "tie",
    [
        _hook,
        _hook_on_result,
        _accumulation_hook,
        _own_method_as_hook,
        _attribute_of_gradient,
        _attribute_of_base,
        _context_of_function,
    ],
)
def test_a_cycle_through_the_core_is_collected(tie):
    class Holder:
        pass

    tie(Holder())
    assert any(type(each) is Holder for each in gc.get_objects())
    gc.collect()
    assert not any(type(each) is Holder for each in gc.get_objects())


def test_a_long_chain_of_attributes_is_freed_without_recursion():
    start = latest = lamina.ones(1)
    for _ in range(100_000):
        latest, earlier = start.detach(), latest
        latest.earlier = earlier
    seen = weakref.ref(start)
    del start, latest, earlier
    assert seen() is None


def test_a_compiled_step_sees_and_sets_attributes_of_gradients():
    x = with_gradient()

    @lamina.compile
    def scaled():
        return x.grad * getattr(x.grad, "scale", 1)

    @lamina.compile
    def tagging():
        x.grad = None
        (x * 3).sum().backward()
        x.grad.scale = 4

    assert [scaled().tolist() for _ in range(8)] == [[3, 3]] * 8
    x.grad.scale = 2
    assert scaled().tolist() == [6, 6]
    for _ in range(8):
        x.grad = None
        tagging()
        assert scaled().tolist() == [12, 12]
