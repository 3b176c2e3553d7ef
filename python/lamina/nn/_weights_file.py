"""Finds a model's state dict in a file, which may hold a whole training run."""

import os
from collections.abc import Mapping
from typing import Any

import lamina

# Under which such a checkpoint may keep it.
_STATE_KEYS = ("model", "state_dict", "model_state_dict")


def read_weights(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The state dict, on the CPU."""
    state = lamina.load(path, map_location="cpu")
    for key in _STATE_KEYS:
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise ValueError(f"'{path}' must hold a state dict, but holds a {type(state).__name__}")
    # The type and its attributes carry the modules' versions.
    return state if isinstance(state, dict) else dict(state)
