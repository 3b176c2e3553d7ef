"""Where hooks are kept: in ordered dicts, by a key that their handle removes."""

import functools
import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from lamina._core._hooks import RemovableHandle

type Hook = Callable[..., Any]
type Hooks = OrderedDict[int, Hook]

_keys = itertools.count()


def _remove(key: int, *tables: dict[int, Any]) -> None:
    for table in tables:
        table.pop(key, None)


def add_hook(
    hooks: Hooks, hook: Hook, prepend: bool = False, flags: Sequence[dict[int, bool]] = ()
) -> RemovableHandle:
    """Adds `hook` to `hooks`, and its key to each of `flags`."""
    # An unpickled module comes with the keys of another process.
    key = next(key for key in _keys if key not in hooks)
    hooks[key] = hook
    hooks.move_to_end(key, last=not prepend)
    for table in flags:
        table[key] = True
    return RemovableHandle(functools.partial(_remove, key, hooks, *flags))


class CallHooks:
    """The hooks around a call, of one module or of all. Each dict of bools marks some keys."""

    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
