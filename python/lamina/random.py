"""Generators of random numbers."""

from lamina._core._random import *  # noqa: F403
from lamina._core._random import __all__ as __all__
