"""Decides what a call really runs: a function, or its rewritten form."""

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

from lamina._C import monitor
from lamina._capture._code import known
from lamina._capture._staging.rewrite import rewritten_code
from lamina._capture._staging.source import find_definition
from lamina._capture._staging.syntax import names_in
from lamina._core._marks import unwatched

_IS_ASYNC = 0x80 | 0x100 | 0x200  # CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR
# With these, a function could see the variables that rewriting adds.
_LOOKS_AT_ITS_FRAME = frozenset(["eval", "exec", "locals"])

# While a program is traced: by `id`, what to call in place of `len` and other native functions.
substitutes: dict[int, Callable[..., Any]] = {}


@unwatched
def callee(function: Any) -> Any:
    """What to call in place of `function`, inside a compiled call."""
    kind = type(function)
    if kind is FunctionType:
        return _python_function(function)
    if kind is MethodType:
        inner = callee(function.__func__)
        return function if inner is function.__func__ else MethodType(inner, function.__self__)
    if kind is not BuiltinFunctionType:
        method = getattr(kind, "__call__", None)  # noqa: B004
        if type(method) is FunctionType:
            inner = _python_function(method)
            return function if inner is method else MethodType(inner, function)
        if kind is functools.partial:
            return functools.partial(callee(function.func), *function.args, **function.keywords)
    return substitutes.get(id(function), function) if substitutes else function


def _python_function(function: FunctionType) -> FunctionType:
    entry = known(function.__code__)
    if not entry.is_users and not (function.__closure__ and _wraps_user_code(function)):
        return function
    if not entry.has_tried_rewriting:
        entry.rewritten, entry.has_tried_rewriting = _rewrite(function), True
    if entry.rewritten is None:
        return function
    rewritten = FunctionType(
        entry.rewritten, function.__globals__, None, function.__defaults__, function.__closure__
    )
    rewritten.__kwdefaults__ = function.__kwdefaults__
    return rewritten


def _wraps_user_code(function: FunctionType) -> bool:
    wrapped = getattr(vars(function).get("__wrapped__"), "__code__", None)
    return wrapped is not None and known(wrapped).is_users


def _rewrite(function: FunctionType) -> CodeType | None:
    code = function.__code__
    if code.co_flags & _IS_ASYNC or monitor.is_marked(code):
        return None
    definition = find_definition(code, function.__globals__)
    if definition is None or _LOOKS_AT_ITS_FRAME & names_in([definition.node]):
        return None
    try:
        rewritten = rewritten_code(definition, code)
    except (RecursionError, SyntaxError):  # It nests too deeply once it has hooks.
        return None
    return rewritten if rewritten.co_freevars == code.co_freevars else None
