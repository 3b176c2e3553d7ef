"""How a custom `Function` takes part in `vmap` and in forward derivatives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lamina._C import transforms
from lamina._core._functions.creation import zeros_like
from lamina._core._tensor import Tensor


class VmapInfo(NamedTuple):
    """The `vmap` that a `Function.vmap` is called for."""

    batch_size: int
    randomness: str


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def apply_batched(
    apply: Callable[..., Any], rule: Callable[..., tuple[Any, Any]], args: Sequence[Any]
) -> Any:
    """Hands the samples of the innermost `vmap` to a function's own rule."""
    dims = tuple([0 if isinstance(a, Tensor) and transforms.is_batched(a) else None for a in args])
    if 0 not in dims:
        return transforms.call_outside_vmap(lambda: apply(*args))
    info = VmapInfo(transforms.batch_size(), transforms.randomness())
    batches = [a if dim is None else transforms.leave(a) for a, dim in zip(args, dims, strict=True)]
    mapped = [
        (argument, batch, batch._version)
        for argument, batch, dim in zip(args, batches, dims, strict=True)
        if dim is not None
    ]
    output, out_dims = transforms.call_outside_vmap(lambda: rule(info, dims, *batches))
    written = [
        (argument, batch) for argument, batch, version in mapped if batch._version != version
    ]
    for argument, batch in written:
        transforms.write_back(argument, transforms.enter(batch))

    def sample_of(item: Any, dim: int | None) -> Any:
        for argument, batch in written:
            if item is batch and dim == 0:
                return argument
        return item if dim is None else transforms.enter(item.movedim(dim, 0))

    outputs = _as_tuple(output)
    if not isinstance(out_dims, tuple):
        out_dims = (out_dims,) * len(outputs)
    if len(out_dims) != len(outputs):
        raise RuntimeError(
            f"the vmap staticmethod returned {len(outputs)} outputs, but out_dims={out_dims}"
        )
    samples = [sample_of(*pair) for pair in zip(outputs, out_dims, strict=True)]
    return tuple(samples) if isinstance(output, tuple) else samples[0]


def tangents_of(args: Sequence[Any]) -> dict[int, list[Tensor | None]]:
    """For each level at which some argument has a tangent: those of all."""
    found = {}
    for level in range(transforms.dual_level_count()):
        tangents = [
            transforms.tangent_of(a, level) if isinstance(a, Tensor) else None for a in args
        ]
        if [tangent for tangent in tangents if tangent is not None]:
            found[level] = tangents
    return found


def batches_a_tangent_alone(args: Sequence[Any], tangents: dict[int, list[Tensor | None]]) -> bool:
    """Whether the innermost `vmap` batches a tangent but not its argument, as `jacfwd` does."""
    return any(
        tangent is not None
        and transforms.is_batched(tangent)
        and not transforms.is_batched(argument)
        for known in tangents.values()
        for argument, tangent in zip(args, known, strict=True)
    )


def push_tangents(
    rule: Callable[..., Any],
    args: Sequence[Any],
    tangents: dict[int, list[Tensor | None]],
    outputs: Sequence[Tensor | None],
    *,
    materializes: bool,
    writes: bool,
) -> None:
    """Gives the differentiable outputs the tangents that a function's own rule computes."""

    def given(argument: Any, tangent: Tensor | None) -> Tensor | None:
        if tangent is not None:
            return tangent.clone() if writes else tangent  # Other tensors may share a tangent.
        return zeros_like(argument) if materializes and isinstance(argument, Tensor) else None

    for level, known in tangents.items():

        def call(known: list[Tensor | None] = known) -> Any:
            return rule(*[given(*pair) for pair in zip(args, known, strict=True)])

        found = _as_tuple(transforms.call_outside_dual_level(level, call))
        if len(found) != len(outputs):
            raise RuntimeError(f"jvp returned {len(found)} tangents for {len(outputs)} outputs")
        for output, tangent in zip(outputs, found, strict=True):
            if output is not None:
                tangent = zeros_like(output) if tangent is None else tangent.to(output.dtype)
                transforms.set_tangent(output, level, tangent)
