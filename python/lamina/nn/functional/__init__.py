"""Layers as functions that hold no state."""

# ruff: noqa: F403
from lamina._core import _overrides
from lamina.nn.functional._activation import *
from lamina.nn.functional._attention import *
from lamina.nn.functional._dropout import *
from lamina.nn.functional._embedding import *
from lamina.nn.functional._linear import *
from lamina.nn.functional._loss import *
from lamina.nn.functional._normalization import *
from lamina.nn.functional._padding import *
from lamina.nn.functional._pooling import *
from lamina.nn.functional._vision import *

_overrides.allow_in(globals())
