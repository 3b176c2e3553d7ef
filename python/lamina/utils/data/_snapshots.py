"""The states that decide what a loader reads: of random generators, samplers and data sets."""

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from lamina import _core

type State = dict[str, Any]

_KINDS = (_core.Generator, random.Random, np.random.RandomState, np.random.Generator)


class Generators:
    """The default generators of lamina, Python and NumPy, and those in attributes of `owners`."""

    def __init__(self, *owners: object) -> None:
        self._owners = owners

    def state(self) -> State:
        return {name: _position(generator) for name, generator in self._by_name().items()}

    def restore(self, state: State | None) -> None:
        if state:
            for name, generator in self._by_name().items():
                if name in state:
                    _seek(generator, state[name])

    @contextlib.contextmanager
    def rewound(self, state: State | None) -> Iterator[None]:
        """Draws from `state` in the block, and afterwards goes on as if it had not run."""
        present = self.state()
        self.restore(state)
        try:
            yield
        finally:
            self.restore(present)

    def _by_name(self) -> dict[str, Any]:
        found = {"lamina": _core.default_generator, "python": random, "numpy": np.random}
        for owner in self._owners:
            for name, value in getattr(owner, "__dict__", {}).items():
                if isinstance(value, _KINDS) and not isinstance(value, random.SystemRandom):
                    found[f"{type(owner).__name__}.{name}"] = value
        return found


def _position(generator: Any) -> Any:
    if isinstance(generator, _core.Generator):
        # Bytes, since `map_location` would move a tensor.
        return bytes(generator.get_state().tolist())
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if hasattr(generator, "getstate"):
        return generator.getstate()
    return generator.get_state(legacy=False)


def _seek(generator: Any, position: Any) -> None:
    if isinstance(generator, _core.Generator):
        generator.set_state(_core.tensor(list(position), dtype=_core.uint8, device="cpu"))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = position
    elif hasattr(generator, "setstate"):
        generator.setstate(position)
    else:
        generator.set_state(position)


def is_stateful(source: object) -> bool:
    """Whether a sampler, a data set or an iterator can save and restore itself."""
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


def own_state(source: Any) -> State:
    """What a sampler, a data set or an iterator knows of itself: its `state_dict`, or its epoch."""
    if is_stateful(source):
        return {"state_dict": copy.deepcopy(source.state_dict())}
    if hasattr(source, "set_epoch") and isinstance(getattr(source, "epoch", None), int):
        return {"epoch": source.epoch}
    return {}


def restore_own_state(source: Any, state: State) -> None:
    """Gives `source` what `own_state` took from its like."""
    if "state_dict" in state:
        source.load_state_dict(copy.deepcopy(state["state_dict"]))
    elif "epoch" in state:
        source.set_epoch(state["epoch"])
