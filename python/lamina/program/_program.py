"""`lamina.load_program`, and calling what it gives."""

import inspect
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lamina import _C, _core
from lamina._core import _random, _types
from lamina._core._tensor import Tensor
from lamina.autograd import no_grad


def named_leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What a nest of lists, tuples and dicts holds, under names such as "batch['boxes'][0]"."""
    if not isinstance(value, list | tuple | dict):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from named_leaves(item, f"{name}[{key!r}]")


def _spell(types: Any) -> str:
    """In the notation of `lamina compile --input`."""
    if isinstance(types, dict):
        return "{" + ", ".join(f"{key!r}: {_spell(item)}" for key, item in types.items()) + "}"
    if isinstance(types, list | tuple):
        items = ", ".join(map(_spell, types))
        return f"[{items}]" if isinstance(types, list) else f"({items})"
    return str(types)


def _tensors_in(value: Any, types: Any, name: str) -> Iterator[Tensor]:
    """The tensors of an argument, which must be nested as `types` is."""
    if isinstance(types, str) and isinstance(value, Tensor | np.ndarray | np.generic):
        yield _core.as_tensor(value)
    elif isinstance(types, dict) and isinstance(value, Mapping) and value.keys() == types.keys():
        for key, item in types.items():
            yield from _tensors_in(value[key], item, f"{name}[{key!r}]")
    elif (
        isinstance(types, list | tuple)
        and isinstance(value, list | tuple)
        and len(value) == len(types)
    ):
        for position, item in enumerate(types):
            yield from _tensors_in(value[position], item, f"{name}[{position}]")
    else:
        got = f"a value of type {type(value).__name__}"
        if isinstance(value, Mapping):
            got = f"a dict with the keys {list(value)}"
        elif isinstance(value, list | tuple):
            got = f"a {type(value).__name__} of {len(value)}"
        raise TypeError(f"input {name} must be {_spell(types)}, but got {got}")


def _write_back(container: Any, content: Any) -> Any:
    """Gives `container`, and those within it, a new content. Returns what stands in its place."""
    if isinstance(content, dict) and isinstance(container, dict):
        items = {key: _write_back(container.get(key), item) for key, item in content.items()}
        container.clear()
        container.update(items)
        return container
    if not isinstance(content, list | tuple) or not isinstance(container, type(content)):
        return content
    updated = [*map(_write_back, container, content), *content[len(container) :]]
    if isinstance(container, tuple):
        return tuple(updated)
    container[:] = updated
    return container


class Program:
    """A compiled function with its weights. Call it as you would the original.

    It takes tensors or NumPy arrays, and its results have no autograd history.
    """

    def __init__(self, core: _C.program.Program) -> None:
        self._core = core
        arguments, self._result_types = core.signature()
        self._types = dict(arguments)
        self._written = core.written_inputs()
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
                for name in self._types
            ]
        )

    @property
    def device(self) -> _types.device:
        """Where it runs, and where its inputs must be."""
        return self._core.device()

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers that it uses. Writing to one changes later calls."""
        return self._core.weights()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            given = self.__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"the program takes ({self._spell_arguments()}): {error}") from None
        return _C.call_eagerly("it calls a loaded program", self._run, (given,), {})

    def _run(self, given: dict[str, Any]) -> Any:
        tensors = [
            tensor
            for name, types in self._types.items()
            for tensor in _tensors_in(given[name], types, name)
        ]
        with no_grad():
            inputs = [tensor.contiguous() for tensor in tensors]
            result, updates = self._core.run(inputs, _random._reserve_draws)
            for position in self._written:
                # Also when it is the same tensor, so that autograd learns of the write.
                tensors[position].copy_(inputs[position])
        arguments = list(given.values())
        for position, content in updates.items():
            _write_back(arguments[position], content)
        return result

    def _spell_arguments(self) -> str:
        return ", ".join(f"{name}: {_spell(types)}" for name, types in self._types.items())

    def __repr__(self) -> str:
        ranges = "; or ".join(filter(None, self._core.ranges()))
        signature = f"({self._spell_arguments()}) -> {_spell(self._result_types)}"
        return f"<Program {signature} on {self.device}{ranges and ', for '}{ranges}>"


def load_program(path: str | os.PathLike[str], device: _types.DeviceLike | None = None) -> Program:
    """Loads a file that `lamina compile --emit program` wrote.

    If its kernels are for another release, processor or device, they are compiled again from the
    IR in the file. A program holds machine code, so load only files that you trust.

    Args:
        device: Where it runs; by default the CPU or the first GPU, as its `--target` was.

    Raises:
        RuntimeError: The file is truncated, damaged, or of a newer or unknown format.
    """
    with open(path, "rb"):  # For Python's own errors, such as FileNotFoundError.
        pass
    chosen = None if device is None else _core.device(device)
    try:
        return Program(_C.program.load(os.fsencode(path), chosen))
    except _C.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        name = f"'{os.fsdecode(path)}'"
        message = str(error) if name in str(error) else f"cannot load {name}: {error}"
        raise RuntimeError(message) from None
