"""The ops that `lamina.library` has defined, as `lamina.ops.NAMESPACE.NAME`."""

from typing import Any

from lamina.library._operator import OPERATORS, OpOverload


class OpOverloadPacket:
    """All the overloads of one name. Calling it takes the first whose schema fits."""

    def __init__(self, namespace: str, name: str) -> None:
        self._qualified_op_name = f"{namespace}::{name}"
        self.__name__ = name

    def _overloads(self) -> dict[str, OpOverload]:
        # Looked up each time, since the op may have been defined again.
        return OPERATORS.get(self._qualified_op_name, {})

    def overloads(self) -> list[str]:
        """Their names, each of which is an attribute."""
        return list(self._overloads())

    def __getattr__(self, name: str) -> OpOverload:
        if name.startswith("_") or name not in self._overloads():
            raise AttributeError(f"the op has no overload named {name!r}")
        return self._overloads()[name]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        problems = []
        for overload in self._overloads().values():
            values = overload._schema.match(args, kwargs)
            if not isinstance(values, str):
                return overload.run(values)
            problems.append(values)
        raise RuntimeError("\n".join(problems) or f"{self._qualified_op_name} is no longer defined")

    def __str__(self) -> str:
        return self._qualified_op_name.replace("::", ".")

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if name.startswith("__"):
            raise AttributeError(name)
        if not OPERATORS.get(f"{self._name}::{name}"):
            raise AttributeError(f"lamina.library has defined no op named '{self._name}::{name}'")
        return OpOverloadPacket(self._name, name)

    def __dir__(self) -> list[str]:
        names = (key.partition("::") for key, overloads in OPERATORS.items() if overloads)
        return [name for namespace, _, name in names if namespace == self._name]


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _Namespace(name)
