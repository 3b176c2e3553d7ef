"""`lamina.install_as_torch`."""

import importlib
import importlib.abc
import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lamina._compat.version import Version
from lamina.version import __version__

_PACKAGES = {"torch": "lamina", "torchvision": "lamina.vision"}
# The releases whose behaviour lamina follows.
_VERSIONS = {"torch": "2.13.0", "torchvision": "0.28.0"}


def _real_name(alias: str) -> str | None:
    package, dot, rest = alias.partition(".")
    return _PACKAGES[package] + dot + rest if package in _PACKAGES else None


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        name = _real_name(fullname)
        if name is None or importlib.util.find_spec(name) is None:
            return None
        return ModuleSpec(fullname, self, loader_state=name)

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever is in sys.modules afterwards. Handing the real module to the
        # import system instead would let it overwrite the module's `__spec__`.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


class _InstallsWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        # The child has yet to take over this process's path, by which it may have to find lamina.
        code = "import sys; sys.path[:] = path; import lamina; lamina.install_as_torch()"
        return exec, (code, {"path": sys.path})


def _extend_to_spawned_children() -> None:
    """They import the main script anew, right after unpickling what this function describes."""
    describe = multiprocessing.spawn.get_preparation_data

    def describe_with_alias(name: str) -> dict[str, Any]:
        return describe(name) | {"lamina_alias": _InstallsWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = describe_with_alias


def install_as_torch() -> None:
    """Makes `import torch` and `import torchvision` give lamina and `lamina.vision`.

    It holds for all submodules, in this process and those that `multiprocessing` starts. Call it
    before importing code that uses PyTorch. Since such code picks its features by version,
    `__version__` becomes that of the PyTorch that lamina follows, as in "2.13.0+lamina.0.1.0".
    """
    if any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        return
    for alias, name in _PACKAGES.items():
        if (present := sys.modules.get(alias)) is not None and present.__name__ != name:
            raise RuntimeError(
                f"install_as_torch() must come before the first `import {alias}`, but this process "
                f"has already imported {present!r}"
            )
    _extend_to_spawned_children()
    sys.meta_path.insert(0, _Aliases())
    suffix = f"+lamina.{__version__}"
    for alias, version in _VERSIONS.items():
        # Imported at once, because some libraries look for "torch" in sys.modules.
        vars(importlib.import_module(alias))["__version__"] = Version(version + suffix)
