"""Finds the syntax tree of a running function, and compiles another in its place."""

import __future__

import ast
import copy
import functools
import linecache
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

type Function = ast.FunctionDef | ast.Lambda
type Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef

_HAS_STARS = 0x04 | 0x08  # CO_VARARGS and CO_VARKEYWORDS
_FIRST_LINE = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


@dataclass(frozen=True)
class Definition:
    """A function's tree, with all around it that decides what the tree compiles to."""

    node: Function
    outer: tuple[Scope, ...]  # Outermost first.
    imported: frozenset[str]  # CPython calls the attributes of these names in another way.
    filename: str
    flags: int

    @property
    def name(self) -> str:
        return _name_of(self.node)

    def mangled(self, name: str) -> str:
        """The name as the compiler spells it: `__x` in the class `A` is `_A__x`."""
        classes = [scope.name.lstrip("_") for scope in self.outer if type(scope) is ast.ClassDef]
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{classes[-1]}{name}" if is_private and classes and classes[-1] else name

    def compile(self, node: Function, free: Iterable[str]) -> CodeType:
        """The code of `node` in this function's place, where the variables `free` are in scope."""
        depth = 1
        statement = _as_statement(node)
        unbound = sorted(free)
        for scope in reversed(self.outer):
            depth += 1
            if isinstance(scope, ast.ClassDef):
                statement = ast.ClassDef(scope.name, [], [], [statement], [], [])
                unbound = [name for name in unbound if name != "__class__"]
            else:
                statement, unbound = define(_name_of(scope), unbound, [statement]), []
        if unbound:
            depth += 1
            statement = define("<locals>", unbound, [statement])
        imports: list[ast.stmt] = [ast.Import([ast.alias(name)]) for name in self.imported]
        module = ast.Module([*imports, statement], [])
        _locate(module, _FIRST_LINE)
        with warnings.catch_warnings(action="ignore"):
            code: CodeType = compile(module, self.filename, "exec", self.flags, dont_inherit=True)
        for _ in range(depth):
            code = [inner for inner in code.co_consts if isinstance(inner, CodeType)][-1]
        return code


def _locate(node: ast.AST, around: dict[str, Any]) -> None:
    """As `ast.fix_missing_locations`, which would take a third of the time of rewriting."""
    fields = vars(node)
    if node._attributes:
        if fields.get("end_lineno") is None or "col_offset" not in fields:
            fields.update({name: around[name] for name in _FIRST_LINE if fields.get(name) is None})
        around = fields
    for value in fields.values():
        if type(value) is list:
            for item in value:
                if isinstance(item, ast.AST):
                    _locate(item, around)
        elif isinstance(value, ast.AST) and value._fields:
            _locate(value, around)


def define(name: str, parameters: Iterable[str], body: list[ast.stmt]) -> ast.FunctionDef:
    return ast.FunctionDef(name, arguments(parameters), body, [], None, None, [])


def arguments(names: Iterable[str] = ()) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """The tree that compiles to exactly this code, if its file still holds one."""
    for _ in range(2):
        parsed = _parse("".join(linecache.getlines(code.co_filename, namespace)))
        if parsed is not None and (definition := _match(code, *parsed)) is not None:
            return definition
        linecache.checkcache(code.co_filename)  # The lines may be older than the code.
    return None


def _match(code: CodeType, module: ast.Module, imported: frozenset[str]) -> Definition | None:
    flags = code.co_flags & __future__.annotations.compiler_flag
    for node, outer in _functions_at(module, code.co_firstlineno, ()):
        if _name_of(node) != code.co_name:
            continue
        # A notebook compiles each statement without the imports beside it.
        for names in (imported, frozenset[str]()):
            definition = Definition(node, outer, names, code.co_filename, flags)
            try:
                compiled = definition.compile(node, code.co_freevars)
            except (SyntaxError, RecursionError):
                continue
            if (compiled.co_flags ^ code.co_flags) & _HAS_STARS:
                break  # Another lambda on the same line.
            if compiled.replace(co_flags=code.co_flags) == code:
                return definition
    return None


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> tuple[ast.Module, frozenset[str]] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return module, frozenset(_imported_by(module))


def _imported_by(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.alias) and child.name != "*":
            yield child.asname or child.name.partition(".")[0]
        elif not isinstance(child, (*SCOPES, ast.expr)):
            yield from _imported_by(child)


def _functions_at(
    node: ast.AST, line: int, outer: tuple[Scope, ...]
) -> Iterator[tuple[Function, tuple[Scope, ...]]]:
    for child in ast.iter_child_nodes(node):
        first = getattr((getattr(child, "decorator_list", None) or [child])[0], "lineno", line)
        if not first <= line <= getattr(child, "end_lineno", line):
            continue
        if isinstance(child, ast.FunctionDef | ast.Lambda) and first == line:
            yield child, outer
        yield from _functions_at(
            child, line, (*outer, child) if isinstance(child, SCOPES) else outer
        )


def _name_of(scope: Scope) -> str:
    return "<lambda>" if isinstance(scope, ast.Lambda) else scope.name


def _as_statement(node: Function) -> ast.stmt:
    if isinstance(node, ast.Lambda):
        return ast.Expr(node)
    plain = copy.copy(node)
    plain.type_params = []  # They would put another scope around the function.
    return plain
