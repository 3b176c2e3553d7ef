"""Automatic differentiation."""

import importlib
from typing import TYPE_CHECKING

from lamina._core._backward import backward, grad
from lamina.autograd import forward_ad, functional, graph
from lamina.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from lamina.autograd.function import Function
from lamina.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from lamina.autograd.gradcheck import gradcheck, gradgradcheck

__all__ = [
    "Function",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

if TYPE_CHECKING:
    from lamina.autograd import profiler as profiler
else:

    def __getattr__(name: str) -> object:
        if name == "profiler":  # It needs the compiler, which needs this package.
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
