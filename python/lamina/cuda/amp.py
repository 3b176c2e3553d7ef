"""The older spelling of `lamina.amp`, with "cuda" as the device."""

from collections.abc import Callable
from typing import Any

from lamina import amp
from lamina._core import _types

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(amp.autocast):
    """`lamina.autocast("cuda", ...)`."""

    def __init__(
        self, enabled: bool = True, dtype: _types.dtype = _types.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`lamina.amp.GradScaler("cuda", ...)`."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        super().__init__(
            "cuda", init_scale, growth_factor, backoff_factor, growth_interval, enabled
        )


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: _types.dtype | None = None
) -> Any:
    """`lamina.amp.custom_fwd` for "cuda"."""
    return amp.custom_fwd(fwd, device_type="cuda", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    """`lamina.amp.custom_bwd` for "cuda"."""
    return amp.custom_bwd(bwd, device_type="cuda")
