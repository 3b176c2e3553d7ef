"""An op under `vmap`: by the rule that is registered for it, or else sample by sample."""

from collections.abc import Callable
from typing import Any

from lamina import _core
from lamina._C import transforms
from lamina._core._tensor import Tensor
from lamina.autograd._function_transforms import VmapInfo, apply_batched
from lamina.library._schema import Schema, Values, leaves, map_leaves, structure_of, unflattened

type Run = Callable[[Values], Values]


def run_batched(
    schema: Schema, rule: Callable[..., Any] | None, run: Run, values: Values
) -> Values:
    """Calls `run`, or `rule`, outside the innermost `vmap`."""
    if rule is None and any(map(_is_batched, leaves(values))):
        _require_own_targets(schema, values)
    results: Values = []

    def flat(found: Values) -> tuple[Any, ...]:
        results[:] = structure_of(found)
        return tuple(leaves(found))

    def on_batches(info: VmapInfo, flat_dims: tuple[int | None, ...], *batches: Any) -> Any:
        dims, given = unflattened(flat_dims, values), unflattened(batches, values)
        if rule is None:
            found, out_dims = _each_sample(schema, run, info.batch_size, dims, given)
        else:
            found, out_dims = _by_rule(schema, rule, info, dims, given)
        return flat(found), tuple(leaves(out_dims))

    samples = apply_batched(
        lambda *shared: flat(run(unflattened(shared, values))), on_batches, leaves(values)
    )
    return unflattened(samples, results)


def _is_batched(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and transforms.is_batched(leaf)


def _require_own_targets(schema: Schema, values: Values) -> None:
    if not all(map(_is_batched, schema.written(values))):
        raise RuntimeError(f"vmap: {schema.name} would write samples to a tensor that all share")


def _by_rule(
    schema: Schema, rule: Callable[..., Any], info: VmapInfo, dims: Values, batches: Values
) -> tuple[Values, Values]:
    returned_dims: Any = None

    def output(*args: Any, **kwargs: Any) -> Any:
        nonlocal returned_dims
        result, returned_dims = rule(info, schema.split(dims)[0], *args, **kwargs)
        return result

    results = schema.call(output, batches)
    if len(results) == 1 or not isinstance(returned_dims, list | tuple):
        returned_dims = [returned_dims] * len(results)
    return results, [_for_each_item(*pair) for pair in zip(results, returned_dims, strict=True)]


def _for_each_item(result: Any, dim: Any) -> Any:
    if not isinstance(result, list):
        return dim
    return list(dim) if isinstance(dim, list | tuple) else [dim] * len(result)


def _each_sample(
    schema: Schema, run: Run, count: int, dims: Values, batches: Values
) -> tuple[Values, Values]:
    if count == 0 or any(each.type.kind != "Tensor" or each.type.alias for each in schema.returns):
        raise RuntimeError(
            f"vmap: {schema.name} can run sample by sample only if there are some, and it returns "
            "new tensors; give it a rule with register_vmap"
        )
    pairs = list(zip(leaves(batches), leaves(dims), strict=True))
    runs = [
        run(unflattened([leaf if dim is None else leaf[i] for leaf, dim in pairs], batches))
        for i in range(count)
    ]
    stacked = [
        None if samples[0] is None else _core.stack(samples)
        for samples in zip(*[leaves(each) for each in runs], strict=True)
    ]
    results = unflattened(stacked, runs[0])
    return results, map_leaves(lambda leaf: None if leaf is None else 0, results)
