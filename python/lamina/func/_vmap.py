"""Running a function of one sample on a batch of them."""

from typing import Any

from lamina._C import transforms
from lamina._core._functions.rearranging import cat
from lamina._core._random import default_generator
from lamina._core._tensor import Tensor
from lamina.func._arguments import Function, name_of, named_like, spread, staged
from lamina.utils._pytree import tree_flatten, tree_unflatten


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """Maps `func` over a dimension of its arguments, with one call and one op for each of its ops.

    `in_dims` gives that dimension for each tensor, or None for one that all samples share, and
    `out_dims` where it goes in each result. Both may stop short of the leaves of nested arguments.
    Keyword arguments are shared. `randomness` is "error", "different" or "same" for the samples.
    With `chunk_size`, `func` is called for that many samples at a time.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(
            f"Only allowed values for randomness are 'error', 'different', or 'same'. "
            f"Got {randomness}"
        )
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0. (got {chunk_size})")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        call = _Call(func, args, kwargs, in_dims, out_dims)
        if chunk_size is None or chunk_size >= call.size:
            return call.assemble(
                transforms.map_samples(call.size, randomness, call.inputs, call.run)
            )
        return call.assemble(_map_chunks(call, randomness, chunk_size))

    return named_like(func, mapped)


class _Call:
    """One call of a mapped function, between nested arguments and the core's lists of tensors."""

    def __init__(
        self,
        func: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        in_dims: Any,
        out_dims: Any,
    ) -> None:
        self._func = func
        self._kwargs = kwargs
        self._out_dims = out_dims
        self._leaves, self._structure = tree_flatten(args)
        self._dims = self._input_dims(args, in_dims)
        self.inputs: list[Tensor] = [
            leaf.movedim(dim, 0) if dim != 0 else leaf
            for leaf, dim in zip(self._leaves, self._dims, strict=True)
            if dim is not None
        ]
        if not self.inputs:
            raise ValueError("vmap: Expected at least one Tensor to vmap over")
        sizes = [tensor.shape[0] for tensor in self.inputs]
        self.size = sizes[0]
        if any([size != self.size for size in sizes]):  # noqa: C419
            raise ValueError(
                "vmap: Expected all tensors to have the same size in the mapped dimension, "
                f"got sizes {sizes} for the mapped dimension"
            )

    def _input_dims(self, args: tuple[Any, ...], in_dims: Any) -> list[int | None]:
        def refuse(problem: str) -> ValueError:
            return ValueError(
                f"vmap({name_of(self._func)}, in_dims={in_dims}, ...)(<inputs>): {problem}"
            )

        if not isinstance(in_dims, int | tuple):
            raise refuse(f"expected `in_dims` to be int or a tuple, got: {type(in_dims)}")
        if not args:
            raise refuse("got no inputs. Keyword arguments are not mapped")
        dims = spread(in_dims, args)
        if dims is None:
            raise refuse(f"in_dims is not compatible with the structure {self._structure}")
        for leaf, dim in zip(self._leaves, dims, strict=True):
            if dim is None:
                continue
            if not isinstance(dim, int):
                raise refuse(f"Got in_dim={dim} for an input, but it must be an integer or None")
            if not isinstance(leaf, Tensor):
                raise refuse(f"Got in_dim={dim} for an input of type {type(leaf)}; use None for it")
            if not -leaf.ndim <= dim < leaf.ndim:
                raise refuse(f"Got in_dim={dim} for a Tensor of dimensionality {leaf.ndim}")
        return dims

    def _refuse_result(self, problem: str) -> ValueError:
        return ValueError(f"vmap({name_of(self._func)}, ..., out_dims={self._out_dims}): {problem}")

    def run(self, samples: list[Tensor]) -> list[Tensor]:
        """Calls the function, and gives those of its results that get a dimension."""
        remaining = samples[::-1]
        leaves = [
            leaf if dim is None else remaining.pop()
            for leaf, dim in zip(self._leaves, self._dims, strict=True)
        ]
        result = staged(self._func)(*tree_unflatten(leaves, self._structure), **self._kwargs)
        self._results, self._result_structure = tree_flatten(result)
        out_dims = self._out_dims
        if isinstance(result, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1:
            out_dims = out_dims[0]
        dims = spread(out_dims, result)
        if dims is None:
            raise self._refuse_result(
                f"out_dims is not compatible with the structure {self._result_structure}"
            )
        for leaf, dim in zip(self._results, dims, strict=True):
            if dim is None:
                if isinstance(leaf, Tensor) and transforms.is_batched(leaf):
                    raise self._refuse_result("a result differs between samples, but has None")
            elif not isinstance(dim, int):
                raise self._refuse_result("`out_dims` must hold only integers and None")
            elif not isinstance(leaf, Tensor):
                raise self._refuse_result(
                    f"the function must only return Tensors, got type {type(leaf)}; use None for it"
                )
        self._result_dims = dims
        return [leaf for leaf, dim in zip(self._results, dims, strict=True) if dim is not None]

    def assemble(self, batches: list[Tensor]) -> Any:
        """The results, from what `run` gave with the samples first."""
        remaining = batches[::-1]
        leaves = []
        for leaf, dim in zip(self._results, self._result_dims, strict=True):
            whole = leaf if dim is None else remaining.pop()
            leaves.append(whole.movedim(0, dim) if dim else whole)
        return tree_unflatten(leaves, self._result_structure)


def _map_chunks(call: _Call, randomness: str, chunk_size: int) -> list[Tensor]:
    chunks = []
    position = default_generator._position() if randomness == "same" else None
    for start in range(0, call.size, chunk_size):
        if position is not None:
            default_generator._move_to(*position)
        size = min(chunk_size, call.size - start)
        inputs = [tensor[start : start + size] for tensor in call.inputs]
        chunks.append(transforms.map_samples(size, randomness, inputs, call.run))
    return [cat(parts) for parts in zip(*chunks, strict=True)]
