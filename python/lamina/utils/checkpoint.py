"""Activation checkpointing: compute a part of the model again instead of storing its tensors."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from lamina import _C, random
from lamina._core import _types
from lamina._core._marks import pure
from lamina._core._tensor import Tensor
from lamina.amp.autocast_mode import autocast
from lamina.autograd.grad_mode import enable_grad
from lamina.autograd.graph import _Packing
from lamina.utils._samples import take_out, vmap_depth

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

type _Context = AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it ran again."""


class _Complete(BaseException):
    """Ends a second run that has computed all that is needed. `except Exception` lets it by."""


class _Outline(NamedTuple):
    """What is remembered of a tensor that autograd wanted to save."""

    shape: tuple[int, ...]
    dtype: _types.dtype
    device: _types.device
    version: int


def _outline(tensor: Tensor) -> _Outline:
    return _Outline(tuple(tensor.shape), tensor.dtype, tensor.device, tensor._version)


def _fail_modified(what: str) -> None:
    raise RuntimeError(
        "one of the variables needed for gradient computation has been modified by an inplace "
        f"operation: {what} of a checkpointed function"
    )


class _SameDraws:
    """A block in which the default generator is where it was when this was made."""

    def __init__(self) -> None:
        self._first = random.default_generator._position()
        self._later: list[tuple[int, int]] = []

    @pure
    def __enter__(self) -> None:
        self._later.append(random.default_generator._position())
        random.default_generator._move_to(*self._first)

    @pure
    def __exit__(self, *exception: object) -> None:
        random.default_generator._move_to(*self._later.pop())


class _Region:
    """One checkpointed call. The nodes that it made hold it, in place of their saved tensors."""

    def __init__(
        self,
        call: functools.partial[Any],
        context: _Context,
        preserve_rng_state: bool,
        early_stop: bool,
    ) -> None:
        self._call = call
        self._context = context
        self._early_stop = early_stop
        self._random = _SameDraws() if preserve_rng_state else contextlib.nullcontext()
        self._autocast = {kind: _C.get_autocast(kind) for kind in ("cpu", "cuda")}
        arguments = (*call.args, *call.keywords.values())
        self._inputs = [(item, item._version) for item in arguments if isinstance(item, Tensor)]
        self._outlines: list[_Outline] = []
        self._depth = vmap_depth()
        # Each tensor, and its samples if a `vmap` inside the function has batched it.
        self._recomputed: dict[int, tuple[Tensor, Tensor]] = {}

    def forget(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Stands in for saving `tensor`. Returns what computes it again."""
        self._outlines.append(_outline(tensor))
        _, places = take_out(tensor, vmap_depth() - self._depth)
        return functools.partial(self._fetch, len(self._outlines) - 1, places)

    def _fetch(self, position: int, places: tuple[Tensor, ...]) -> Tensor:
        if position not in self._recomputed:
            self._recompute()
        tensor, samples = self._recomputed.pop(position)
        if tensor._version != self._outlines[position].version:
            _fail_modified(f"a saved tensor of shape {list(tensor.shape)}")
        return samples[places] if places else tensor

    def _recompute(self) -> None:
        if any(tensor._version != version for tensor, version in self._inputs):
            _fail_modified("an input")
        tensors: list[Tensor] = []
        samples: list[Tensor] = []
        depth = vmap_depth()

        def collect(tensor: Tensor) -> Callable[[], Tensor]:
            tensors.append(tensor := tensor.detach())
            samples.append(take_out(tensor, vmap_depth() - depth)[0])
            if self._early_stop and len(tensors) == len(self._outlines):
                raise _Complete
            return lambda: tensor

        cpu, cuda = (
            autocast(kind, dtype, dtype is not None) for kind, dtype in self._autocast.items()
        )
        with enable_grad(), cpu, cuda, self._random, self._context:
            try:  # Inside `suppress`, an op that can raise would break a graph.
                with _Packing(collect):
                    self._call()
            except _Complete:
                pass
        self._require_same(tensors)
        self._recomputed = dict(enumerate(zip(tensors, samples, strict=True)))

    def _require_same(self, tensors: list[Tensor]) -> None:
        rule = "a checkpointed function must do the same when it runs again, but"
        if len(tensors) != len(self._outlines):
            raise CheckpointError(
                f"{rule} it saved {len(self._outlines)} tensors at first and then {len(tensors)}"
            )
        for first, tensor in zip(self._outlines, tensors, strict=True):
            if (second := _outline(tensor))[:3] != first[:3]:
                raise CheckpointError(f"{rule} it saved {first[:3]} at first and then {second[:3]}")


def checkpoint[T](
    function: Callable[..., T],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[_Context, _Context]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> T:
    """Calls `function(*args, **kwargs)`, and stores only its arguments for the backward pass.

    When that pass needs one of the function's tensors, the function runs again, under the same
    autocast. Gradients are those of a plain call, for every tensor that the function reads.

    Args:
        use_reentrant: If true, the second run goes on to the function's end. None of the other
            restrictions of PyTorch's reentrant variant apply.
        context_fn: Gives two context managers, for the first run and for the second.
        determinism_check: Only "default": the runs must save tensors of equal shapes and types.
        debug: Not supported.
        early_stop: End the second run once it has computed the last tensor that is needed.
        preserve_rng_state: Give the second run the same draws from the default generator.
    """
    if debug or determinism_check != "default":
        raise NotImplementedError("checkpoint supports neither debug nor another determinism_check")
    first, second = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    call = functools.partial(function, *args, **kwargs)
    with first:
        if not _C.is_grad_enabled():
            return call()
        region = _Region(call, second, preserve_rng_state, early_stop and not use_reentrant)
        with _Packing(region.forget):
            return call()


def _chain(functions: list[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs layers in turn, cut into `segments` parts of which all but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"segments must be from 1 to {len(layers)}, but got {segments}")
    length = len(layers) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(
            _chain,
            layers[start : start + length],
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return _chain(layers[last:], input)
