"""Schemas, libraries, `lamina.ops` and `opcheck`."""

from collections.abc import Sequence

import pytest

import lamina
from lamina import Tensor, library


@pytest.fixture
def lib():
    made = library.Library("temporary", "DEF")
    yield made
    made._destroy()


def test_a_schema_follows_from_annotations():
    def function(
        x: Tensor,
        ys: list[Tensor],
        o: "Tensor | None",
        n: int = 3,
        t: str = "a",
        d: lamina.dtype = lamina.float32,
        sizes: Sequence[int] | None = None,
        *,
        z: int | float | bool = 1,
        rest: list[Tensor | None],
    ) -> tuple[Tensor, list[Tensor], int]: ...

    assert library.infer_schema(function, mutates_args={"ys", "o"}, op_name="f") == (
        'f(Tensor x, Tensor(a1!)[] ys, Tensor(a2!)? o, SymInt n=3, str t="a", '
        "ScalarType d=float32, SymInt[]? sizes=None, *, Scalar z=1, Tensor?[] rest) "
        "-> (Tensor, Tensor[], SymInt)"
    )


def annotated(x: Tensor, n: int) -> None: ...
def takes_a_dict(x: dict) -> None: ...
def without_a_result(x: Tensor): ...


@pytest.mark.parametrize(
    ("function", "written", "message"),
    [
        (lambda x: x, (), "must have a type annotation"),
        (lambda *x: x, (), "variadic"),
        (takes_a_dict, (), "unsupported type"),
        (without_a_result, (), "result must be annotated"),
        (annotated, ["y"], "not among"),
        (annotated, ["n"], "holds no tensor"),
        (annotated, "x", "sequence of names"),
    ],
)
def test_a_function_that_has_no_schema(function, written, message):
    with pytest.raises(ValueError, match=message):
        library.custom_op("temporary::bad", function, mutates_args=written)


@pytest.mark.parametrize(
    "schema",
    [
        "f(Tensor a",
        "f(Blob a) -> ()",
        "f(int a, int a) -> ()",
        "f(int a=1.5) -> ()",
        "x::f() -> ()",
    ],
)
def test_a_bad_schema(lib, schema):
    with pytest.raises(RuntimeError):
        lib.define(schema)


def test_arguments_are_checked_and_converted(lib):
    seen = []
    lib.define("f(Tensor x, float by=1, int[2] pair=3, *, str[] names=['a,', 'b']) -> ()")
    lib.impl("f", lambda x, *rest, names: seen.append((*rest, names)), "CPU")
    op, x = lamina.ops.temporary.f, lamina.ones(1)
    assert op(x) is None
    op(by=2, x=x, pair=(4, 5), names=[])
    assert repr(seen) == "[(1.0, [3, 3], ['a,', 'b']), (2.0, [4, 5], [])]"
    for args, kwargs in [
        ((), {}),
        ((1,), {}),
        ((x, "a"), {}),
        ((x,), {"x": x}),
        ((x, 1, 2, []), {}),
    ]:
        with pytest.raises(RuntimeError, match=r"temporary::f\(\)"):
            op(*args, **kwargs)


def test_a_call_takes_the_overload_that_fits(lib):
    assert lib.define("plus.tensor(Tensor x, Tensor y) -> Tensor") == "plus"
    library.define("temporary::plus", "(Tensor x, int y) -> Tensor", lib=lib)
    library.impl(lib, "plus.tensor", "CPU")(lambda x, y: x + y)
    library.impl("temporary::plus", "default", lambda x, y: x + 10 * y, lib=lib)
    plus, x = lamina.ops.temporary.plus, lamina.ones(1)
    assert (plus(x, x).item(), plus(x, 1).item(), plus.default(x, 2).item()) == (2, 11, 21)
    assert (plus.overloads(), str(plus.tensor)) == (["tensor", "default"], "temporary.plus.tensor")
    with pytest.raises(RuntimeError, match="already"):
        lib.define("plus(Tensor x) -> Tensor")


def test_a_kernel_serves_only_its_device(lib):
    lib.define("f(Tensor x) -> Tensor")
    library.register_kernel("temporary::f", "cuda", lambda x: x + 1, lib=lib)
    with pytest.raises(NotImplementedError, match="no kernel for the device 'cpu'"):
        lamina.ops.temporary.f(lamina.ones(1))


def test_registrations_end_with_their_library(lib):
    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", lambda x: x + 1, "CPU")
    override = library.Library("temporary", "IMPL", "CPU")
    override.impl("f", lambda x: x + 2)
    assert lamina.ops.temporary.f(lamina.zeros(1)).item() == 2
    del override
    assert lamina.ops.temporary.f(lamina.zeros(1)).item() == 1
    lib._destroy()
    assert not hasattr(lamina.ops.temporary, "f")


def test_autograd_and_graphs_look_into_a_composite_and_see_it_change(lib):
    lib.define("f(Tensor x) -> Tensor")
    x = lamina.ones(1, requires_grad=True)
    slope = lamina.compile(
        lambda: lamina.autograd.grad(lamina.ops.temporary.f(x), x)[0], fullgraph=True
    )
    for kernel, expected in [(lambda x: x * 2, 2), (lambda x: x * x * x, 3)]:
        lib.impl("f", kernel, "CompositeImplicitAutograd")
        assert [slope().item() for _ in range(6)] == [expected] * 6


def test_a_kernel_for_autograd_wraps_the_op(lib):
    class Reversed(lamina.autograd.Function):
        forward = staticmethod(lambda ctx, x: lamina.ops.temporary.f(x))
        backward = staticmethod(lambda ctx, grad: -grad)

    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", lambda x: x, "CPU")
    lib.impl("f", lamina.empty_like, "Meta")
    lib.impl("f", Reversed.apply, "Autograd")
    x = lamina.ones(1, requires_grad=True)
    lamina.compile(lambda: lamina.ops.temporary.f(x).backward(), fullgraph=True)()
    assert x.grad.item() == -1


@pytest.mark.parametrize(
    ("kernel", "fake", "backward", "failed"),
    [
        (lambda x: x * 2, lamina.empty_like, lambda ctx, grad: grad * 2, None),
        (lambda x: x.mul_(2) + 0, lamina.empty_like, lambda ctx, grad: grad, "test_schema"),
        (lambda x: x[:], lamina.empty_like, lambda ctx, grad: grad, "test_schema"),
        (lambda x: x * 2, lamina.empty_like, None, "test_autograd_registration"),
        (lambda x: x * 2, None, lambda ctx, grad: grad, "test_faketensor"),
        (lambda x: x * 2, lambda x: x.new_empty(3, 2).T, lambda ctx, g: g, "test_faketensor"),
        (lamina.rand_like, lamina.empty_like, lambda ctx, grad: grad, "test_aot_dispatch_dynamic"),
    ],
)
def test_opcheck_finds_the_fault(lib, kernel, fake, backward, failed):
    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", kernel, "CPU")
    if fake:
        library.register_fake("temporary::f", fake, lib=lib)
    if backward:
        library.register_autograd("temporary::f", backward, lib=lib)
    x = lamina.ones(2, 3, requires_grad=True)
    if failed is None:
        assert set(library.opcheck(lamina.ops.temporary.f, (x,)).values()) == {"SUCCESS"}
    else:
        with pytest.raises(library.OpCheckError, match=failed):
            library.opcheck(lamina.ops.temporary.f.default, (x,))
    assert (x.tolist(), x.grad) == ([[1] * 3] * 2, None)
