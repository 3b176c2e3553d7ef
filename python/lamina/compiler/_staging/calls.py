"""Decides what a call really runs: a twin, or the function after a look at its effects."""

import functools
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

from lamina._C import staging as core
from lamina.compiler._staging import effects
from lamina.compiler._staging.effects import Origin
from lamina.compiler._staging.journal import CONTAINERS, thread
from lamina.compiler._staging.rewrite import twin_code
from lamina.compiler._staging.source import find_definition
from lamina.compiler._staging.syntax import names_in

_IS_ASYNC = 0x80 | 0x100 | 0x200  # CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR
# With these, a function could see the variables that rewriting adds.
_LOOKS_AT_ITS_FRAME = frozenset(["eval", "exec", "locals"])

# While a program is traced: by `id`, what to call in place of `len` and other native functions.
substitutes: dict[int, Callable[..., Any]] = {}


class Known:
    """What has been found out about one code object."""

    def __init__(self, code: CodeType) -> None:
        self.origin = effects.origin_of(code)
        self.twins: dict[bool, CodeType | None] = {}  # By whether it is for a trial.
        self.is_harmless: bool | None = None  # For `monitor`.
        self.uses: Any = None  # For replay, what each instruction names.
        self.watcher = weakref.ref(code, functools.partial(_known.pop, id(code)))


_known: dict[int, Known] = {}  # By id, since hashing a code object reads all of it.


def known(code: CodeType) -> Known:
    entry = _known.get(id(code))
    if entry is None:
        entry = _known[id(code)] = as_own_work(Known, code)
    return entry


def as_own_work[T](function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function that is no part of the user's program, though a trial may be running."""
    was_busy, thread.is_busy = thread.is_busy, True
    try:
        return function(*arguments)
    finally:
        thread.is_busy = was_busy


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
    if substitutes and id(function) in substitutes:
        return substitutes[id(function)]
    if not callable(function) or (thread.journal is None and effects.is_pure(function)):
        return function
    # The arguments are yet to be evaluated, and an op among them may be one that can raise.
    return functools.partial(core.call_after, _before_call, function)


def _python_function(function: FunctionType) -> Any:
    code = function.__code__
    entry = _known.get(id(code)) or known(code)
    origin = entry.origin
    in_trial = thread.journal is not None
    needs_no_hooks = origin is Origin.PURE or (origin is Origin.LIBRARY and not in_trial)
    if needs_no_hooks and not (function.__closure__ and _wraps_user_code(function)):
        return function
    if origin is not Origin.FOREIGN:
        if in_trial not in entry.twins:
            entry.twins[in_trial] = as_own_work(_make_twin, function, in_trial)
        if (twin_code := entry.twins[in_trial]) is not None:
            twin = FunctionType(
                twin_code, function.__globals__, None, function.__defaults__, function.__closure__
            )
            twin.__kwdefaults__ = function.__kwdefaults__
            return twin
    # A trial has the monitor to tell it what the function does.
    return function if in_trial else functools.partial(core.call_after, _before_call, function)


def _wraps_user_code(function: FunctionType) -> bool:
    wrapped = getattr(vars(function).get("__wrapped__"), "__code__", None)
    return wrapped is not None and known(wrapped).origin is Origin.USER


def _make_twin(function: FunctionType, for_trial: bool) -> CodeType | None:
    code = function.__code__
    if code.co_flags & _IS_ASYNC:
        return None
    definition = find_definition(code, function.__globals__)
    if definition is None or _LOOKS_AT_ITS_FRAME & names_in([definition.node]):
        return None
    try:
        twin = twin_code(definition, code, for_trial)
    except (RecursionError, SyntaxError):  # It nests too deeply once it has hooks.
        return None
    return twin if twin.co_freevars == code.co_freevars else None


def _before_call(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Runs only in a trial, or while an op that can raise is pending."""
    owner = getattr(function, "__self__", None)
    if thread.journal is not None:
        for argument in arguments:
            effects.before_consuming(argument)
            if type(argument) is BuiltinFunctionType:
                _before_call(argument, (None,), {})  # It may be called at any time from now.
    if effects.is_pure(function):
        return
    first = arguments[0] if arguments else None
    if function is next and (effects.is_fresh(first) or id(first) == thread.disposable):
        return
    if isinstance(owner, CONTAINERS):
        effects.before_change(owner)
    elif (function is setattr or function is delattr) and len(arguments) > 1:
        effects.before_attribute_change(arguments[0], arguments[1])
    elif not effects.is_pure_numpy(function) or _has_output(function, arguments, keywords):
        effects.before_irreversible(f"calls {effects.name_of(function)}")


def _has_output(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    return "out" in keywords or len(arguments) > getattr(function, "nin", 3)
