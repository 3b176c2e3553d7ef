"""Linear algebra on batches of matrices."""

from lamina._core import _overrides
from lamina._core._functions.linalg import *  # noqa: F403
from lamina._core._functions.linalg import __all__ as __all__

_overrides.allow_in(globals(), __all__)
