"""The rules for a built-in optimizer's state that PyTorch, or another class, has saved."""

from collections.abc import Mapping, Sequence
from typing import Any

# What a state means by a setting that it lacks: PyTorch behaved so before it had the setting.
IMPLIED_SETTINGS = {
    "amsgrad": False,
    "centered": False,
    "decoupled_weight_decay": False,
    "maximize": False,
    "momentum": 0,
    "nesterov": False,
}

# These start at the first step that needs them, which a change of settings may have put off.
_LATE_STATE = ("grad_avg", "max_exp_avg_sq", "momentum_buffer")


def check_state(optimizer: str, needed: Sequence[str], saved: Mapping[str, Any]) -> None:
    """Raises unless a parameter's `saved` state is none yet, or has all that the update reads."""
    held = sorted(saved.keys() - {"master"})
    lacks_some = any(name not in held and name not in _LATE_STATE for name in needed)
    if held and (lacks_some or ("step" in held and "step" not in needed)):
        raise ValueError(
            f"the loaded state is that of another kind of optimizer: it has {held} for a "
            f"parameter, but {optimizer} keeps {sorted(needed)}"
        )
