"""What is known about code that has no hooks: whose it is, and what it can change."""

import enum
import os
import re
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

from lamina import _C
from lamina._C import staging as core
from lamina.compiler._staging.journal import (
    CONTAINERS,
    Attribute,
    Contents,
    note,
    thread,
)

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_MODELS = os.path.join(_PACKAGE, "vision", "models") + os.sep
_SCHEDULERS = os.path.join(_PACKAGE, "optim", "lr_scheduler") + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Origin(enum.Enum):
    """Whose a Python function is."""

    USER = enum.auto()  # Rewritten. Other packages, such as those of models, count too.
    PURE = enum.auto()  # Changes no Python state, or announces what it changes.
    LIBRARY = enum.auto()  # Lamina's other code, and helpers. Rewritten only for a trial.
    FOREIGN = enum.auto()  # May do anything.


_PURE_FILES = re.compile(
    r"(_functions/(?!settings).*|nn/functional/.*|compiler/.*|autograd/grad_mode|amp/autocast_mode"
    r"|_symbolic|_messages|program/_builtins|__init__|_complex|_legacy|_methods|_operators|_tensor|_types|fft|linalg|vision/ops.*)\.py"
)
_PURE_FUNCTIONS = words(
    "Module.__call__ Module._call_impl Module.__getattr__ Module.__setattr__ Module.__delattr__"
    " call_with_hooks _next_seed_and_offset"
)
_PURE_MODULES = frozenset(["abc", "enum", "numbers", "re", "typing"])
_HELPER_MODULES = words(
    "_collections_abc collections contextlib copy dataclasses functools importlib operator types"
)

_PURE_BUILTINS = words(
    "abs all any ascii bin callable chr dir divmod format getattr hasattr hash hex id isinstance"
    " issubclass iter len max min oct ord pow repr round sorted sum vars"
)
_PURE_OPERATORS = words(
    "add and_ concat contains eq floordiv ge getitem gt index invert is_ is_not le lt matmul mod"
    " mul ne neg not_ or_ pos pow sub truediv truth xor"
)
_PURE_NUMPY = words(
    "all any arange array asarray ceil clip concatenate cumsum floor linspace max mean min ones"
    " prod round stack sum zeros"
)
_READING_METHODS = words(
    "__contains__ __getitem__ __iter__ __len__ copy count difference get index intersection"
    " isdisjoint issubset issuperset items keys union values"
)
_IMMUTABLE = (bytes, complex, float, frozenset, int, range, slice, str, tuple, re.Pattern, re.Match)


def is_internal_file(file: str) -> bool:
    """The models that lamina ships count as the user's code: their lines are worth naming."""
    return file.startswith(_PACKAGE) and not file.startswith(_MODELS)


def origin_of(code: types.CodeType) -> Origin:
    file = code.co_filename
    if file.startswith(_SCHEDULERS):
        return Origin.USER  # Their state is all Python's, and must not advance after an error.
    if is_internal_file(file):
        is_pure = _PURE_FILES.fullmatch(file, len(_PACKAGE)) or code.co_qualname in _PURE_FUNCTIONS
        return Origin.PURE if is_pure else Origin.LIBRARY
    if file.startswith("<frozen ") or (file.startswith(_STANDARD) and "-packages" not in file):
        module = re.split(r"[./>]", file.removeprefix("<frozen ").removeprefix(_STANDARD))[0]
        if module in _PURE_MODULES:
            return Origin.PURE
        return Origin.LIBRARY if module in _HELPER_MODULES else Origin.FOREIGN
    _, is_numpy, inside = file.partition(f"-packages{os.sep}numpy{os.sep}")
    if is_numpy:
        # What of this writes to an array is called through C, and so is seen there.
        return Origin.PURE if inside.endswith(("numeric.py", "_methods.py")) else Origin.FOREIGN
    return Origin.USER


def is_pure(function: Any) -> bool:
    """For what is not written in Python: whether calling it changes nothing but tensors."""
    kind = type(function)
    if kind is types.BuiltinFunctionType or kind is types.MethodWrapperType:
        return _is_pure_builtin(function, function.__self__)
    if kind is types.MethodDescriptorType or kind is types.WrapperDescriptorType:
        return _is_pure_method(function.__objclass__, function.__name__)
    if isinstance(function, type):
        is_written_in_python = not function.__flags__ & _IMMUTABLE_TYPE
        module = function.__module__.lstrip("_")
        return is_written_in_python or module in ("builtins", "collections", *_PURE_C_MODULES)
    return kind is _C.Op or kind.__module__ in ("operator", "typing")


_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_PURE_C_MODULES = ("functools", "itertools", "numpy", "operator", "types")


def is_pure_numpy(function: Any) -> bool:
    """Whether it is one of the NumPy functions with which models compute sizes and constants."""
    if type(function).__name__ == "ufunc":
        return True
    is_numpy = getattr(function, "__module__", None) == "numpy"
    return is_numpy and getattr(function, "__name__", "") in _PURE_NUMPY


def _is_pure_builtin(function: Any, owner: object) -> bool:
    name = function.__name__
    if isinstance(owner, types.ModuleType):
        module = owner.__name__
        if module == "builtins":
            return name in _PURE_BUILTINS
        if module == "_operator":
            return name in _PURE_OPERATORS
        return module in ("math", "cmath", "_abc", "_functools")
    if isinstance(owner, type):
        return name in ("__new__", "from_iterable", "fromkeys")
    is_bound_by_pybind = type(owner).__name__.startswith(("PyCapsule", "pybind11"))
    if is_bound_by_pybind:
        # The core looks after tensors, but not after its settings or its other parts.
        return function.__module__ in (
            None,
            "lamina._C",
            "lamina._C.symbolic",
        ) and not name.startswith("set_")
    return _is_pure_method(type(owner), name)


def _is_pure_method(owner: type, name: str) -> bool:
    if issubclass(owner, CONTAINERS):
        return name in _READING_METHODS
    return issubclass(owner, (*_IMMUTABLE, _C.Op)) or name in ("__getattribute__", "__init__")


def name_of(function: Any) -> str:
    return f"`{getattr(function, '__qualname__', type(function).__qualname__)}`"


def before_irreversible(action: str) -> None:
    """Makes sure that eager mode would get this far. `action` is such as "calls `print`"."""
    if thread.journal is not None:
        core.break_graph(f"it {action}, and that cannot be undone")
    if core.risk():
        core.break_graph(
            f"it {action}, and that must wait for an earlier op that can raise; "
            "do that before the op, or after the call"
        )


def before_change(target: object) -> None:
    """Announces that `target` itself is about to change."""
    if isinstance(target, CONTAINERS):
        note(Contents(target))
    elif not _looks_after_itself(target) and not is_fresh(target):
        before_irreversible(f"changes a {type(target).__name__}")


def before_attribute_change(owner: object, name: str) -> None:
    if is_fresh(owner):
        return
    kind = type(owner)
    setter = getattr(kind.__setattr__, "__code__", None)
    is_plain = setter is None or origin_of(setter) is Origin.PURE
    has_descriptor = any(hasattr(vars(base).get(name), "__set__") for base in kind.__mro__)
    if is_plain and not has_descriptor and hasattr(owner, "__dict__"):
        note(Attribute(owner, name))
    elif not _looks_after_itself(owner):
        before_irreversible(f"sets `{name}` of a {kind.__name__}")


def _looks_after_itself(value: object) -> bool:
    """Lamina's own objects keep their state on the tape. In a trial, the monitor watches them."""
    return isinstance(value, _C.TensorBase) or _is_ours(type(value))


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "lamina"


def before_consuming(items: object) -> None:
    """In a trial: an iterator from outside cannot be wound back."""
    if isinstance(items, Iterator) and not is_fresh(items):
        before_irreversible("advances an iterator")


def is_fresh(value: object) -> bool:
    """Whether the running arm has made it."""
    return thread.journal is not None and id(value) in thread.journal.fresh
