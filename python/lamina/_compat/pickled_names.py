"""The private modules that stored pickles name, as those of tensors, shapes and devices do."""

import sys

from lamina._core import _copying, _types
from lamina._core._functions import support


def add() -> None:
    """Lets `pickle` find each of them under the name that it has in a file."""
    for module in (_copying, _types, support):
        sys.modules[module.__name__.replace("._core", "")] = module
