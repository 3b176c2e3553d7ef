"""PyTorch's switches for attention. `flex_attention` and `bias` are imported by their names."""

import contextlib
import enum
from collections.abc import Sequence

from lamina._core._marks import pure

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`, which all compute the same."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


class sdpa_kernel(contextlib.ContextDecorator):
    """A context or decorator that changes nothing: the device and the dtype decide the kernel."""

    def __init__(
        self, backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
    ) -> None:
        for backend in backends if isinstance(backends, list | tuple) else [backends]:
            if not isinstance(backend, SDPBackend):
                raise AssertionError(
                    f"sdpa_kernel takes an SDPBackend or a list of them, but got {backend!r}"
                )

    @pure
    def __enter__(self) -> None:
        pass

    @pure
    def __exit__(self, *exception: object) -> None:
        pass
