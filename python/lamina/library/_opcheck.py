"""Checks on an example that an op does what has been registered for it."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import _C, _core, autograd
from lamina._capture._function import CompiledFunction
from lamina._core._tensor import Tensor
from lamina.library._fake import result_types, type_of
from lamina.library._operator import OpOverload, device_type
from lamina.library._registration import find_op
from lamina.library._schema import Values, map_leaves, tensors_in, with_tensors
from lamina.testing import assert_close


class OpCheckError(Exception):
    """A test of `opcheck` has failed. Its cause says how."""


def _copied(values: Values) -> Values:
    return with_tensors(values, lambda x: x.detach().clone().requires_grad_(x.requires_grad))


class _Example:
    """Each test takes a fresh copy of the arguments."""

    def __init__(self, op: OpOverload, values: Values, tolerances: dict[str, Any]) -> None:
        self.op = op
        self.schema = op._schema
        self.values = values
        self.tolerances = tolerances
        self.kernel = op.kernel_for(device_type(values))

    def run(self, values: Values) -> Values:
        return self.schema.call(self.op, values)

    def test_schema(self) -> None:
        values = with_tensors(_copied(self.values), Tensor.detach)
        results = self.schema.call(self.kernel or self.op, values)
        for argument, old, new in zip(self.schema.arguments, self.values, values, strict=True):
            for before, after in zip(tensors_in([old]), tensors_in([new]), strict=True):
                is_same = ((before == after) | ((before != before) & (after != after))).all()
                if "!" not in argument.type.alias and not is_same:
                    raise AssertionError(f"it writes to {argument.name}, which is not declared")
        seen = tensors_in(values)
        for declared, result in zip(self.schema.returns, results, strict=True):
            for tensor in [] if declared.type.alias else tensors_in([result]):
                if any(_C.library.share_memory(tensor, other) for other in seen):
                    raise AssertionError("a result is an alias, which is not declared")
                seen.append(tensor)

    def test_autograd_registration(self) -> None:
        if self.kernel is not None and not self.op.rules.keys() & {"gradient", "autograd"}:
            results = tensors_in(self.run(_copied(self.values)))
            if any(result.requires_grad for result in results):
                raise AssertionError("an argument requires a gradient, but none is registered")

    def test_faketensor(self) -> None:
        fake = self.op.fake() or self.op.rules.get("composite")
        if fake is None:
            raise AssertionError("it has no fake kernel")
        expected = result_types(self.schema, fake, with_tensors(self.values, type_of))
        actual = with_tensors(self.run(_copied(self.values)), type_of)
        if expected is not None and _comparable(expected) != _comparable(actual):
            raise AssertionError(f"it gives {actual}, but its fake kernel gives {expected}")

    def test_aot_dispatch_static(self, dynamic: bool = False) -> None:
        compiled = CompiledFunction(lambda values: self.run(values), False, dynamic)
        assert_close(self.outcome(compiled), self.outcome(self.run), **self.tolerances)

    def test_aot_dispatch_dynamic(self) -> None:
        self.test_aot_dispatch_static(dynamic=True)

    def outcome(self, run: Callable[[Values], Values]) -> list[Tensor]:
        """The results, the arguments afterwards, and their gradients."""
        values = _copied(self.values)
        results, arguments = tensors_in(run(values)), tensors_in(values)
        roots = [each for each in results if each.requires_grad]
        if roots:
            autograd.backward(roots, [_core.ones_like(root) for root in roots])
        return results + arguments + [each.grad for each in arguments if each.grad is not None]


def _comparable(types: Values) -> Values:
    """Without the strides that lead to no other element."""

    def essential(leaf: Any) -> Any:
        if not isinstance(leaf, tuple):
            return type(leaf)
        shape, strides, dtype, device = leaf
        used = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
        return shape, 0 in shape or used, dtype, device

    return map_leaves(essential, types)


_USUAL = (
    "test_schema",
    "test_autograd_registration",
    "test_faketensor",
    "test_aot_dispatch_dynamic",
)
_TESTS = (*_USUAL, "test_aot_dispatch_static")


def opcheck(
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = _USUAL,
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, Any]:
    """Tests an op on these arguments, and gives "SUCCESS" or the exception for each test.

    - `test_schema`: it writes to and returns only the arguments that it declares
    - `test_autograd_registration`: it has a gradient, if the arguments require one
    - `test_faketensor`: its fake kernel gives the types and strides of the real results
    - `test_aot_dispatch_dynamic` and `_static`: both modes give the same results and gradients

    Whether the gradient is right is a question for `autograd.gradcheck`.
    """
    names = [test_utils] if isinstance(test_utils, str) else test_utils
    names = _TESTS if test_utils == "ALL" else names
    if unknown := set(names) - set(_TESTS):
        raise ValueError(f"opcheck: the tests are {_TESTS}, but got {unknown}")
    found = find_op(op)
    tolerances = {"atol": atol, "rtol": rtol, "equal_nan": True}
    example = _Example(found, found.bind(args, kwargs or {}), tolerances)
    outcomes: dict[str, Any] = {}
    for name in names:
        try:
            getattr(example, name)()
            outcomes[name] = "SUCCESS"
        except Exception as error:
            if raise_exception:
                raise OpCheckError(f"opcheck({found}): {name} failed: {error}") from error
            outcomes[name] = error
    return outcomes
