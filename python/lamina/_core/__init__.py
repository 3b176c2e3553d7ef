"""Tensors, their types and the functions on them. This layer imports nothing but `lamina._C`.

`lamina` exports every public name here. The layers between the two call them as `_core.cat`.
"""

# ruff: noqa: F403

from lamina._core import _files as _files
from lamina._core import _overrides
from lamina._core._dlpack import from_dlpack as from_dlpack
from lamina._core._functions.arithmetic import *
from lamina._core._functions.comparison import *
from lamina._core._functions.complex_numbers import *
from lamina._core._functions.conversion import *
from lamina._core._functions.creation import *
from lamina._core._functions.einsum import *
from lamina._core._functions.indexing import *
from lamina._core._functions.linalg_aliases import *
from lamina._core._functions.mathematics import *
from lamina._core._functions.products import *
from lamina._core._functions.rearranging import *
from lamina._core._functions.recurrent import *
from lamina._core._functions.reductions import *
from lamina._core._functions.sampling import *
from lamina._core._functions.scans import *
from lamina._core._functions.settings import *
from lamina._core._functions.sorting import *
from lamina._core._functions.statistics import *
from lamina._core._functions.support import can_cast as can_cast
from lamina._core._functions.views import *
from lamina._core._legacy import *
from lamina._core._printing import set_printoptions as set_printoptions
from lamina._core._random import *
from lamina._core._storage import *
from lamina._core._tensor import Tensor as Tensor
from lamina._core._types import *

_overrides.allow_in(globals())
