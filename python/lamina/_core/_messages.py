"""Tells whether a number is being formatted for a person to read, and not for the model to use.

`print(x.shape)` needs the value of a dynamic size, but a program that depended on that value would
take no other.
"""

import ast
import functools
import inspect
import itertools
import linecache
import logging
import sys
import warnings
from types import FrameType
from typing import Any

from lamina._core._files import PACKAGE

_LOGGING = "debug", "info", "warning", "error", "critical", "exception", "log"


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def is_for_message() -> bool:
    """Whether the text goes straight to `print`, a warning, a logger or `torch._assert`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    if frame is None:
        return False
    if frame.f_globals is vars(logging):
        return True
    for node in reversed(_enclosing_nodes(frame)):
        if isinstance(node, ast.Call):
            function = _resolve(node.func, frame)
            if _shows_text(function, node, frame):
                return True
            is_formatting = isinstance(node.func, ast.Attribute) and node.func.attr == "format"
            if not is_formatting and not any(function is each for each in (str, repr, format)):
                return False
        elif not isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.BinOp | ast.keyword):
            return False
    return False


@functools.lru_cache(maxsize=8)
def _parsed(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:  # The file has changed.
        return ast.Module([], [])


def _enclosing_nodes(frame: FrameType) -> list[ast.AST]:
    """Those around the running instruction, from the outermost to the innermost."""
    code = frame.f_code
    line, end_line, column, end = next(
        itertools.islice(code.co_positions(), frame.f_lasti // 2, None)
    )
    if line is None or end_line is None or column is None or end is None:
        return []
    tree = _parsed("".join(linecache.getlines(code.co_filename, frame.f_globals)))
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr | ast.keyword | ast.stmt)
        and (node.lineno, node.col_offset) <= (line, column)
        and (end_line, end) <= (node.end_lineno or 0, node.end_col_offset or 0)
    ]


def _resolve(node: ast.expr, frame: FrameType) -> Any:
    """What a dotted name stands for, found without running any code; or None."""
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_resolve(node.value, frame), node.attr, None)
    if not isinstance(node, ast.Name):
        return None
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    return next((scope[node.id] for scope in scopes if node.id in scope), None)


def _shows_text(function: Any, call: ast.Call, frame: FrameType) -> bool:
    if function is print:
        files = [_resolve(each.value, frame) for each in call.keywords if each.arg == "file"]
        return all(file is sys.stdout or file is sys.stderr for file in files)
    loggers = (vars(owner)[name] for owner in (logging, logging.Logger) for name in _LOGGING)
    return any(function is each for each in (warnings.warn, _assert, *loggers))
