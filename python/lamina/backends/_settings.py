"""The settings of several libraries at once, which `lamina` exports."""

import warnings

from lamina import cuda
from lamina.backends import cudnn
from lamina.backends.cuda import matmul

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_float32_matmul_precision",
    "set_float32_matmul_precision",
    "use_deterministic_algorithms",
]

_is_deterministic = False
_matmul_precision = "high"  # What TF32 was last asked for as.


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Asks for results that repeat exactly. On the CPU they always do.

    On a GPU this selects cuDNN's deterministic algorithms. Scatters that add floats there use
    atomics in any case, so asking warns if a GPU is present; it never raises.
    """
    global _is_deterministic
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: expected a bool, but got {mode!r}")
    if mode and cuda.is_available():
        warnings.warn(
            "scatters that add floats on a GPU may round differently each run", stacklevel=2
        )
    _is_deterministic = cudnn.deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` last set."""
    return _is_deterministic


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", float32 products on a GPU may use TF32; with "highest" not."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision must be 'highest', 'high' or 'medium', but got {precision!r}")
    _matmul_precision = "medium" if precision == "medium" else "high"
    matmul.allow_tf32 = precision != "highest"


def get_float32_matmul_precision() -> str:
    """The precision of float32 products on a GPU."""
    return _matmul_precision if matmul.allow_tf32 else "highest"
