"""All knowledge of bytecode: one module for each version of CPython, with one vocabulary.

For a version without a module nothing can be watched, so no call runs ahead and none is replayed.
"""

import sys
from collections.abc import Callable
from types import CodeType

from lamina._capture._cpython.vocabulary import Action, Bytecode, Handler, Instruction, Use

__all__ = ["Action", "Bytecode", "Handler", "Instruction", "Use", "decode"]

decode: Callable[[CodeType], Bytecode] | None = None
if sys.version_info[:2] == (3, 12):
    from lamina._capture._cpython.v312 import decode
