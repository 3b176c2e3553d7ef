"""Collectives between processes, which `lamina run -n N` or `mpirun` has started.

A process that was started alone is a world of one, in which each collective has its exact meaning.
"""

import importlib
from typing import TYPE_CHECKING, Any

# ruff: noqa: F403
from lamina.distributed._collectives import *
from lamina.distributed._groups import *
from lamina.distributed._messages import *
from lamina.distributed._objects import *
from lamina.distributed._startup import init_process_group as init_process_group
from lamina.distributed._work import Work as Work

if TYPE_CHECKING:
    from lamina.distributed import optim as optim
else:

    def __getattr__(name: str) -> Any:
        if name == "optim":
            return importlib.import_module(f"{__name__}.optim")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
