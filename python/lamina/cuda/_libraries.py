"""Finds NVIDIA's pip packages, and changes the settings of cuBLASLt and cuDNN."""

import contextlib
import os
import sys
from collections.abc import Iterator

from lamina import _C
from lamina.cuda._devices import break_graph

# Under site-packages/nvidia. The packages for CUDA 13 share one folder, but for cuDNN and NCCL.
_PACKAGES = ("cu13", "cublas", "cuda_nvrtc", "cudnn", "nccl")


def add_pip_folders() -> None:
    """Lets the core find libraries that pip has installed. Nothing is loaded yet."""
    for entry in sys.path:
        root = os.path.join(os.path.abspath(entry), "nvidia")
        # The working directory is no place to load native code from.
        if entry and os.path.isdir(root):
            for package in _PACKAGES:
                _C.cuda.add_library_folder(os.fsencode(os.path.join(root, package, "lib")))


def get_setting(name: str) -> bool:
    """One field of `_C.cuda.LibrarySettings`."""
    return bool(getattr(_C.cuda.get_library_settings(), name))


def set_setting(name: str, value: bool) -> None:
    """Applies to all threads, and to the ops that come after it."""
    if value != get_setting(name):
        break_graph("it changes a setting of cuBLASLt or cuDNN")
        settings = _C.cuda.get_library_settings()
        setattr(settings, name, value)
        _C.cuda.set_library_settings(settings)


@contextlib.contextmanager
def settings(**values: bool) -> Iterator[None]:
    """A context with other settings."""
    with contextlib.ExitStack() as restore:
        for name, value in values.items():
            restore.callback(set_setting, name, get_setting(name))
            set_setting(name, value)
        yield


class Setting:
    """An attribute that stands for one of the core's settings."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._attribute = attribute

    def __get__(self, instance: object, owner: type | None = None) -> bool:
        return get_setting(self._name)

    def __set__(self, instance: object, value: bool) -> None:
        if value not in (False, True):
            raise TypeError(f"{self._attribute} must be a bool, but got {value!r}")
        set_setting(self._name, bool(value))
