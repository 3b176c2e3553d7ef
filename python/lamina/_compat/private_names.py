"""PyTorch's private functions and modules that real model files touch."""

import os
from types import ModuleType

from lamina import _C
from lamina._compat import foreach
from lamina._core import _overrides
from lamina._core._functions.products import _int_mm
from lamina._core._messages import _assert


def _assert_async(tensor: object, assert_msg: str = "Assertion is failed") -> None:
    if not tensor:
        raise RuntimeError(assert_msg)


def _get_tracing_state() -> None:
    """None, since `jit.trace` never records."""


def _log_api_usage_once(event: str) -> None:
    """Does nothing, since lamina keeps no usage statistics."""


def add_to(package: ModuleType) -> None:
    """Gives the `lamina` package these names."""
    vars(package).update(
        foreach.functions(), _assert=_assert, _assert_async=_assert_async, _int_mm=_int_mm
    )
    vars(_C).update(_get_tracing_state=_get_tracing_state, _log_api_usage_once=_log_api_usage_once)
    vars(_C).update(
        DisableTorchFunction=_overrides.DisableTorchFunction,
        DisableTorchFunctionSubclass=_overrides.DisableTorchFunctionSubclass,
        _disabled_torch_function_impl=_overrides.exempt,
    )
    package.__path__.append(os.path.join(os.path.dirname(__file__), "modules"))
