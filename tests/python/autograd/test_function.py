import pytest

import lamina
from lamina.autograd import Function, grad, gradcheck, gradgradcheck
from lamina.autograd.function import once_differentiable
from lamina.autograd.gradcheck import GradcheckError
from tests.python.autograd.modes import in_both_modes, leaf


def function(forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type("Custom", (Function,), {k: staticmethod(v) for k, v in methods.items()}).apply


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_saved_output_is_differentiated_twice(compiled):
    x, exp = leaf(0.5, -1, dtype=lamina.float64), lamina.compile(Exp.apply, disable=not compiled)
    assert exp(x).grad_fn.name() == "ExpBackward"
    assert gradcheck(exp, x)
    assert gradgradcheck(exp, x)


@in_both_modes
def test_returning_the_input_leaves_its_history_alone():
    reverse = function(lambda ctx, x: x, lambda ctx, g: -g)
    x = leaf(1)
    (reverse(x) * 3 + x).backward()
    assert (x.is_leaf, x.grad.item()) == (True, -2)


@in_both_modes
def test_setup_context_sees_defaults_and_keywords():
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]
        assert ctx.needs_input_grad == (True, False)

    scale = function(
        lambda x, factor=2: x * factor,
        lambda ctx, g: (g * ctx.factor, None),
        setup_context=setup_context,
    )
    x = leaf(1)
    (scale(x) + scale(x, factor=5)).backward()
    assert x.grad.item() == 7


@in_both_modes
@pytest.mark.parametrize("materialize", [True, False])
def test_unused_and_non_differentiable_outputs(materialize):
    def forward(ctx, x):
        outputs = x * 2, x * 3, x * 4
        ctx.mark_non_differentiable(outputs[2])
        ctx.set_materialize_grads(materialize)
        return outputs

    seen = []
    used, unused, constant = function(forward, lambda ctx, *g: seen.extend(g) or g[0])(leaf(1))
    used.backward()
    assert (unused.requires_grad, constant.requires_grad) == (True, False)
    assert seen[1].item() == 0 if materialize else seen[1] is None


@in_both_modes
def test_a_dirty_view_changes_the_history_of_its_base():
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(1, 2)
    y = x.clone()
    function(forward, lambda ctx, g: g * 7)(y[1:])
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 4], [1, 7])


@in_both_modes
def test_changing_what_it_saved_raises():
    y = Exp.apply(leaf(1))
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@in_both_modes
@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: (g, g), RuntimeError, r"expected 1, got 2"),
        (lambda ctx, g: g[:1], RuntimeError, r"gradient of f32\[1\] for a tensor of f32\[2\]"),
        (lambda ctx, g: 1.0, TypeError, "expected a Tensor"),
        (lambda ctx, g: {}["missing"], KeyError, "missing"),
    ],
)
def test_a_faulty_backward_raises(backward, error, message):
    with pytest.raises(error, match=message):
        function(lambda ctx, x: x * 2, backward)(leaf(1, 2)).sum().backward()


@in_both_modes
def test_backward_may_run_another_backward_pass():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    def backward(ctx, gradient):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with lamina.enable_grad():
            return grad(x * x, x, gradient)

    x = leaf(3)
    function(forward, backward)(x).backward()
    assert x.grad.item() == 6


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf(1)
    double = function(lambda ctx, x: x * 2, once_differentiable(lambda ctx, g: g * 2))
    (first,) = grad(double(x), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.backward()


def test_gradcheck_finds_a_wrong_gradient_and_restores_its_input():
    x = leaf(1, 2, dtype=lamina.float64)
    wrong = function(lambda ctx, x: x * 2, lambda ctx, g: g * 2.01)
    with pytest.raises(GradcheckError, match="Jacobian mismatch for input 0"):
        gradcheck(wrong, x)
    assert not gradcheck(wrong, x, raise_exception=False)
    assert x.tolist() == [1, 2]


def test_gradgradcheck_finds_a_detached_gradient():
    def forward(ctx, x):
        ctx.slope = x * 2
        return x * x

    square = function(forward, lambda ctx, g: g * ctx.slope)
    x = leaf(1, 2, dtype=lamina.float64)
    assert gradcheck(square, x)
    assert not gradgradcheck(square, x, raise_exception=False)


def test_attributes_that_forward_gives_its_output_stay():
    class Tagged(Exp):
        @staticmethod
        def forward(ctx, x):
            output = Exp.forward(ctx, x)
            output.tag = "kept"
            return output

    assert Tagged.apply(leaf(1.0)).tag == "kept"


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize("dtype", [lamina.float64, lamina.complex128])
def test_gradcheck_checks_the_modes_that_it_is_asked_for(fast_mode, dtype):
    class WrongTangent(Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)
        jvp = staticmethod(lambda ctx, tangent: tangent * 3)

    x = lamina.randn(2, 3, dtype=dtype, requires_grad=True)
    options = {"fast_mode": fast_mode, "check_batched_grad": True}
    assert gradcheck(lambda x: (x.sin() @ x.mH, x.abs()), x, check_forward_ad=True, **options)
    assert gradgradcheck(lambda x: x.sin() * x[0], x, check_fwd_over_rev=True, **options)
    assert gradcheck(WrongTangent.apply, x, **options)
    with pytest.raises(RuntimeError, match="input 0 in forward mode"):
        gradcheck(WrongTangent.apply, x, check_forward_ad=True, **options)
    assert not gradcheck(lambda x: x * x.detach(), x, raise_exception=False, **options)


def test_gradcheck_finds_a_gradient_that_changes_between_passes():
    noisy = function(lambda ctx, x: x * 2, lambda ctx, g: g * 2 + lamina.rand_like(g) * 1e-9)
    x = leaf(1, 2, dtype=lamina.float64)
    with pytest.raises(GradcheckError, match="two backward passes"):
        gradcheck(noisy, x)
    assert gradcheck(noisy, x, nondet_tol=1e-8)
