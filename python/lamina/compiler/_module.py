"""What `lamina.compile` makes of a module."""

from collections.abc import Iterator
from typing import Any

from lamina._capture._function import CompiledFunction
from lamina.nn.modules.module import Module


class CompiledModule(Module):
    """Calls a module in graph mode, and otherwise stands in for it.

    As in PyTorch, the module is the child `_orig_mod`, and so keys of `state_dict` start with that.
    """

    _OWN = frozenset({"_orig_mod", "_compiled", "_compiled_call_impl"})
    _runs_global_hooks = False

    def __init__(self, module: Module, fullgraph: bool, dynamic: bool | None) -> None:
        super().__init__()
        del vars(self)["training"]
        self._orig_mod = module
        self._compiled = CompiledFunction(module, fullgraph, dynamic)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in self._OWN:
            raise AttributeError(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._OWN:
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]  # type: ignore[index]
