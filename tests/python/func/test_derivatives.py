import itertools

import pytest

import lamina
import lamina.nn.functional as F
from lamina.autograd import Function, forward_ad
from lamina.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from tests.python.func.modes import assert_same, in_both_modes, looped, values


def scalar(x):
    y = F.layer_norm(x.sin() * x[0], (3,)).clone()
    y[1:] *= x[:2].exp()
    return (y * x).softmax(0)[1] + x.detach().sum() * 0


def jacobian_by_autograd(function):
    def jacobian(x):
        x = x if x.requires_grad else x.detach().requires_grad_()
        y = function(x)
        rows = [lamina.autograd.grad(each, x, create_graph=True)[0] for each in y.reshape(-1)]
        return lamina.stack(rows).view(*y.shape, *x.shape)

    return jacobian


@in_both_modes
@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([jacrev, jacfwd], repeat=2)))
def test_second_derivatives_in_any_order(run, outer, inner):
    x = values(2, 3)
    expected = looped(jacobian_by_autograd(jacobian_by_autograd(scalar)))(x).detach()
    result = run(vmap(outer(inner(scalar))), x)
    assert_same(result, expected)
    assert not result.requires_grad


@pytest.mark.parametrize("jacobian", [jacrev, jacfwd])
def test_derivatives_of_a_mapped_function(jacobian):
    def function(x):
        return vmap(lambda column: grad(scalar)(column) * x[0, 0], 1)(x)

    def by_loop(x):
        return looped(lambda column: jacobian_by_autograd(scalar)(column) * x[0, 0])(x.T)

    x = values(3, 2)
    assert_same(jacobian(function)(x), jacobian_by_autograd(by_loop)(x).detach())


def test_nested_transforms_keep_their_variables_apart():
    x, one = lamina.tensor(3.0), lamina.tensor(1.0)
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(x).item() == 1
    assert jvp(lambda x: x * jvp(lambda y: x + y, (x,), (one,))[1], (x,), (one,))[1].item() == 1
    assert grad(lambda y: x * y)(x).item() == 3
    assert jvp(lamina.mul, (x, x), (one, one * 0))[1].item() == 3
    second = grad(lambda x: grad(lambda y: x * x * y)(one))(x)
    assert (second.item(), second.requires_grad) == (6, False)


@in_both_modes
def test_autograd_sees_through_a_transform_only_if_it_has_to(run):
    w, x = values(3).requires_grad_(), values(3, seed=1)

    def function(x):
        return (w * x).sin().sum()

    for derivative in (grad(function), jacfwd(function)):
        expected = lamina.autograd.grad((w * (w * x).cos()).sum(), w)
        assert_same(lamina.autograd.grad(run(derivative, x).sum(), w), expected)
        with lamina.no_grad():
            assert_same(run(derivative, x), (w * (w * x).cos()).detach())
    assert w.grad is None
    assert not any(each.requires_grad for each in run(grad_and_value(scalar), x))


def test_forward_derivatives_stop_at_detach_but_not_under_no_grad():
    def function(x):
        with lamina.no_grad():
            doubled = x * 2
        copy = x.clone().detach()
        copy[0] = x[1]
        return doubled + x.detach() + x.data, copy

    x, t = values(2), values(2, seed=1)
    assert_same(jvp(function, (x,), (t,))[1], (t * 2, lamina.stack([t[1], t[0] * 0])))


def test_a_write_leaves_other_tangents_alone():
    def function(x):
        y = x.clone()
        view = y.view(-1)[1:5]
        y.T[0].zero_()
        return x, view

    x, t = values(2, 3), values(2, 3, seed=1)
    kept = t.clone()
    assert_same(
        jvp(function, (x,), (t,))[1], (kept, kept.view(-1)[1:5] * lamina.tensor([1, 1, 0, 1]))
    )
    assert_same(t, kept)


@in_both_modes
def test_nested_arguments_and_auxiliary_results(run):
    def function(scale, p, *, shift):
        return (p["a"] * p["b"][0] * scale + shift).sum(), {"twice": p["a"] * 2}

    a, b, scale = values(2), values(2, seed=1), values()
    p = {"a": a, "b": [b, b]}
    differentiated = grad(function, (-1, 0), has_aux=True)
    (by_p, by_scale), aux = run(lambda scale, p: differentiated(scale, p, shift=1), scale, p)
    assert_same(by_p, {"a": b * scale, "b": [a * scale, b * 0]})
    assert_same((by_scale, aux), ((a * b).sum(), {"twice": a * 2}))


@pytest.mark.parametrize(
    "jacobian", [jacfwd, jacrev, lambda *a, **k: jacrev(*a, **k, chunk_size=2)]
)
def test_a_jacobian_has_a_block_for_each_output_and_input(jacobian):
    m, v = values(2, 3), values(3)
    blocks, aux = jacobian(lambda m, v: ({"y": m @ v, "s": v.sum()}, v), (0, 1), has_aux=True)(m, v)
    by_m = lamina.eye(2).double()[:, :, None] * v
    assert_same(blocks, {"y": (by_m, m), "s": (m * 0, lamina.ones_like(v))})
    assert_same(aux, v)


def test_hessian_and_vjp():
    x = values(3)
    assert_same(hessian(lambda x: (x**3).sum())(x), lamina.diag(6 * x))
    y, pull_back = vjp(lambda x: {"a": x.exp(), "b": x * 2}, x)
    for _ in range(2):
        assert_same(pull_back({"b": x, "a": x * 0 + 1}), (y["a"] + x * 2,))
    assert_same(grad(lambda c: pull_back({"a": c, "b": c})[0].sum())(x), x.exp() + 2)


def test_dual_tensors():
    x, t = values(3).requires_grad_(), values(3, seed=1)
    with forward_ad.dual_level():
        y = forward_ad.make_dual(x, t).exp()
        primal, tangent = forward_ad.unpack_dual(y)
        assert forward_ad.unpack_dual(primal).tangent is None
        y.sum().backward()
        assert_same(forward_ad.unpack_dual(x.grad).tangent, tangent)
    assert_same(tangent, x.exp() * t)
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(y).tangent is None
    with pytest.raises(RuntimeError, match="enter a dual_level"):
        forward_ad.make_dual(x, t)


@in_both_modes
@pytest.mark.parametrize("options", [{"padding_idx": 1}, {"scale_grad_by_freq": True}])
def test_an_embeddings_tangent_is_its_true_derivative(run, options):
    rows, table, tangent = lamina.tensor([1, 2, 2]), values(4, 3), values(4, 3, seed=1)
    slope = run(
        lambda w, t: jvp(lambda w: F.embedding(rows, w, **options), (w,), (t,))[1], table, tangent
    )
    assert_same(slope, tangent[rows])


@in_both_modes
def test_a_write_reaches_a_primal_with_gaps(run):
    def function(whole):
        return jvp(lambda x: x.mul_(3)[1:].sin(), (whole[:, 1],), (lamina.ones_like(whole[:, 1]),))

    whole = values(3, 4)
    expected = whole * lamina.tensor([1, 3, 1, 1])
    assert_same(run(function, whole), (expected[1:, 1].sin(), 3 * expected[1:, 1].cos()))
    assert_same(whole, expected)


def test_a_vjp_that_is_made_under_no_grad_is_differentiable_outside():
    x = values().requires_grad_()
    with lamina.no_grad():
        value, pull_back = vjp(lambda x: x**3, x)
        assert not (value.requires_grad or pull_back(lamina.ones_like(x))[0].requires_grad)
    (slope,) = pull_back(lamina.ones_like(x))
    assert_same(lamina.autograd.grad(slope, x)[0], 6 * x)


class NumpyProduct(Function):
    @staticmethod
    def forward(x, y):
        return lamina.from_numpy(x.detach().numpy() * y.detach().numpy())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return tuple(NumpyProduct.apply(grad, each) for each in reversed(ctx.saved_tensors))

    @staticmethod
    def jvp(ctx, dx, dy):
        x, y = ctx.saved_tensors
        return NumpyProduct.apply(dx, y) + NumpyProduct.apply(x, dy)

    @staticmethod
    def vmap(info, in_dims, *factors):
        pairs = zip(factors, in_dims, strict=True)
        batches = [x.expand(info.batch_size, *x.shape) if dim is None else x for x, dim in pairs]
        return NumpyProduct.apply(*batches), 0


@pytest.mark.parametrize(
    "transform",
    [
        jacfwd,
        hessian,
        lambda f: vmap(hessian(f)),
        lambda f: jacfwd(vmap(f)),
        lambda f: jacfwd(jacfwd(f)),
    ],
)
def test_a_function_that_leaves_lamina_has_jacobians_in_forward_mode(transform):
    def function(product):
        return lambda x: product(product(x, x.sin()), x).sum()

    x = values(2, 3)
    assert_same(transform(function(NumpyProduct.apply))(x), transform(function(lamina.mul))(x))


class Cube(Function):
    """Its forward pass leaves lamina, so no transform can look inside."""

    @staticmethod
    def forward(x):
        return lamina.tensor(x.detach().numpy() ** 3)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 3 * ctx.saved_tensors[0] ** 2

    jvp = backward

    @staticmethod
    def vmap(info, in_dims, x):
        return Cube.apply(x), in_dims[0]


class StraightThrough(Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def test_custom_functions():
    x = values(2, 3)
    for outer, inner in itertools.product([jacrev, jacfwd], repeat=2):
        assert_same(vmap(vmap(outer(inner(Cube.apply))))(x), 6 * x)
    assert_same(vmap(grad(lambda x: StraightThrough.apply(x) @ x))(x), x + x.round())
    with pytest.raises(NotImplementedError, match="implement the jvp"):
        jvp(StraightThrough.apply, (x,), (x,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: grad(lamina.sin)(x), "scalar Tensor"),
        (lambda x: grad(lamina.sum, 1)(x), "argnum=1"),
        (lambda x: grad(lamina.dot, (0, -2))(x, x), "unique"),
        (lambda x: grad(lamina.sum, has_aux=True)(x), "tuple"),
        (lambda x: grad(lamina.sum)(x.long()), "floating point"),
        (lambda x: grad(lambda y: y.mul_(2).sum())(x.requires_grad_() * 1), "in place"),
        (lambda x: vjp(lamina.argmax, x), "floating-point"),
        (lambda x: vjp(lamina.sin, x)[1]((x,)), "structure"),
        (lambda x: jvp(lamina.sin, x, x), "tuple"),
        (lambda x: jvp(lamina.sin, (x,), (x, x)), "structure"),
        (lambda x: jvp(lamina.sin, (x,), (x[:1],)), "size"),
        (lambda x: jvp(lamina.ones_like, (x,), (x,), strict=True), "independent"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(values(3))
    assert lamina._C.transforms.dual_level_count() == 0
