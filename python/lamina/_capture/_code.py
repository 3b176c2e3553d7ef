"""What has been found out about each code object."""

import functools
import os
import sysconfig
import weakref
from types import CodeType

from lamina._capture import _cpython
from lamina._core._files import is_internal_file

_STANDARD = sysconfig.get_path("stdlib") + os.sep


class Rewritten:
    """The last constant of all rewritten code."""


def _is_library_file(file: str) -> bool:
    is_standard = file.startswith(("<frozen ", _STANDARD)) and "-packages" not in file
    return is_standard or is_internal_file(file) or f"-packages{os.sep}numpy{os.sep}" in file


class Known:
    """It must not hold the code, with which it dies."""

    def __init__(self, code: CodeType) -> None:
        # Only such code may branch on a tensor, and so is worth rewriting. All code is watched.
        self.is_users = not _is_library_file(code.co_filename)
        self.has_tried_rewriting = False
        self.rewritten: CodeType | None = None
        self.bytecode: _cpython.Bytecode | None = None
        self.watcher = weakref.ref(code, functools.partial(_known.pop, id(code)))


_known: dict[int, Known] = {}  # By id, since hashing a code object reads all of it.


def known(code: CodeType) -> Known:
    entry = _known.get(id(code))
    if entry is None:
        entry = _known[id(code)] = Known(code)
    return entry


def bytecode_of(code: CodeType) -> _cpython.Bytecode:
    entry = known(code)
    if entry.bytecode is None:
        assert _cpython.decode is not None, "nothing is watched where the bytecode is not known"
        entry.bytecode = _cpython.decode(code)
    return entry.bytecode
