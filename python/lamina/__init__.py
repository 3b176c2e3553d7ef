"""Tensors, autograd and a graph compiler, spelled like PyTorch."""

# ruff: noqa: F403

import importlib
import importlib.util
import sys
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING, Any

from lamina._C import GraphBreakError as GraphBreakError
from lamina._C import OutOfMemoryError as OutOfMemoryError
from lamina._compat import pickled_names as _pickled_names
from lamina._compat import private_names as _private_names
from lamina._core import *
from lamina._core import Tensor as Tensor
from lamina._core import _marks, _types
from lamina.version import __version__ as __version__

# isort: split
# Not left for later: it tells the core where NVIDIA's libraries are, which any GPU op may need.
from lamina import cuda as cuda

_private_names.add_to(sys.modules[__name__])
_pickled_names.add()

bool = _types.bool_
short = _types.int16
int = _types.int32
long = _types.int64
half = _types.float16
float = _types.float32
double = _types.float64
cfloat = _types.complex64
cdouble = _types.complex128
newaxis = None

clamp_ = Tensor.clamp_
detach = Tensor.detach
exp_ = Tensor.exp_
nan_to_num_ = Tensor.nan_to_num_
relu_ = Tensor.relu_
sigmoid_ = Tensor.sigmoid_
tanh_ = Tensor.tanh_

# Subpackages, and these names from them, are imported on first use.
_HOMES = {
    "install_as_torch": "_compat.alias",
    "autocast": "amp",
    "GradScaler": "amp",
    "get_autocast_dtype": "amp.autocast_mode",
    "is_autocast_enabled": "amp.autocast_mode",
    "enable_grad": "autograd",
    "inference_mode": "autograd",
    "is_grad_enabled": "autograd",
    "no_grad": "autograd",
    "set_grad_enabled": "autograd",
    "are_deterministic_algorithms_enabled": "backends._settings",
    "get_float32_matmul_precision": "backends._settings",
    "set_float32_matmul_precision": "backends._settings",
    "use_deterministic_algorithms": "backends._settings",
    "compile": "compiler",
    "explain": "compiler",
    "set_mode": "compiler",
    "vmap": "func",
    "load": "serialization",
    "save": "serialization",
    "load_program": "program",
    "MapTensor": "nn._map_tensor",
    "quantize": "nn.quantization",
}

if TYPE_CHECKING:
    from lamina import accelerator as accelerator
    from lamina import amp as amp
    from lamina import autograd as autograd
    from lamina import backends as backends
    from lamina import compiler as compiler
    from lamina import distributed as distributed
    from lamina import distributions as distributions
    from lamina import fft as fft
    from lamina import func as func
    from lamina import hub as hub
    from lamina import jit as jit
    from lamina import kvstore as kvstore
    from lamina import library as library
    from lamina import linalg as linalg
    from lamina import multiprocessing as multiprocessing
    from lamina import nn as nn
    from lamina import ops as ops
    from lamina import optim as optim
    from lamina import overrides as overrides
    from lamina import profiler as profiler
    from lamina import random as random
    from lamina import testing as testing
    from lamina import utils as utils
    from lamina._compat.alias import install_as_torch as install_as_torch
    from lamina.amp import GradScaler as GradScaler
    from lamina.amp import autocast as autocast
    from lamina.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
    from lamina.amp.autocast_mode import is_autocast_enabled as is_autocast_enabled
    from lamina.autograd import enable_grad as enable_grad
    from lamina.autograd import inference_mode as inference_mode
    from lamina.autograd import is_grad_enabled as is_grad_enabled
    from lamina.autograd import no_grad as no_grad
    from lamina.autograd import set_grad_enabled as set_grad_enabled
    from lamina.backends._settings import *
    from lamina.compiler import compile as compile
    from lamina.compiler import explain as explain
    from lamina.compiler import set_mode as set_mode
    from lamina.func import vmap as vmap
    from lamina.nn._map_tensor import MapTensor as MapTensor
    from lamina.nn.quantization import quantize as quantize
    from lamina.program import load_program as load_program
    from lamina.serialization import load as load
    from lamina.serialization import save as save
else:

    @_marks.unwatched
    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
            return globals()[name]
        is_module = name.isidentifier() and not name.startswith("__")
        if is_module and importlib.util.find_spec(f"{__name__}.{name}"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
