"""Small tools for building and reading syntax trees. No tree is ever changed in place."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lamina._capture._staging.source import SCOPES

# A constant that the module `hooks` replaces in the compiled code, so that it needs no name.
HOOKS = "<lamina hooks>"


def hook_attribute(name: str) -> ast.expr:
    return ast.Attribute(ast.Constant(HOOKS), name, ast.Load())


def hook(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(hook_attribute(name), list(arguments), [])


def hook_named(node: ast.expr) -> str | None:
    """The hook that the expression calls, if it does."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=owner), attr=name)):
            return name if owner == HOOKS else None
    return None


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def is_temporary(name: str) -> bool:
    """Whether the variable is one of ours, whose names no program can spell."""
    return name.startswith(".")


def at[T: ast.AST](place: ast.AST, node: T) -> T:
    """The new node, at the position in the source of an old one."""
    return ast.copy_location(node, place)


def replaced[T: ast.AST](node: T, **fields: Any) -> T:
    changed = ast.AST.__new__(type(node))  # `copy.copy` takes five times as long.
    vars(changed).update(vars(node), **fields)
    return changed


def map_children[T: ast.AST](node: T, change: Callable[[Any], Any]) -> T:
    """The node with `change` applied to each child. A child in a list may become a list."""
    fields: dict[str, Any] = {}
    for name, value in vars(node).items():
        if isinstance(value, ast.AST) and value._fields:
            fields[name] = change(value)
        elif isinstance(value, list) and value:
            items = [change(item) if isinstance(item, ast.AST) else item for item in value]
            fields[name] = [
                part for item in items for part in (item if isinstance(item, list) else [item])
            ]
    return replaced(node, **fields) if fields else node


def children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, but faster, and without operators and contexts."""
    found: list[ast.AST] = []
    for value in vars(node).values():
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """All that the nodes hold."""
    found = list(nodes)
    for node in found:
        if type(node) is not ast.Name and type(node) is not ast.Constant:
            found += children(node)
    return found


def walk_own(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that the nodes hold, apart from the insides of functions and classes."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, SCOPES):
            pending += children(node)


def name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            return name
        case ast.alias(name=module, asname=alias):
            return alias or module.partition(".")[0]
        case ast.MatchMapping(rest=rest):
            return rest
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
    return None


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    """Every variable that the nodes read or bind, in nested functions too."""
    found = {
        node.id if isinstance(node, ast.Name) else name_bound_by(node)
        for node in walk(nodes)
        if isinstance(node, ast.Name) or not isinstance(node, ast.expr)
    }
    return {name for name in found if name is not None and name != "__debug__"}


def may_be_tensor(test: ast.expr) -> bool:
    """False for the many conditions, such as `x is None`, that are always Python values."""
    if isinstance(test, ast.Call) and hook_named(test) == "polled":
        return may_be_tensor(test.args[0])
    match test:
        case ast.Constant() | ast.Call(func=ast.Name(id="isinstance" | "hasattr" | "len")):
            return False
        case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return False
        case ast.Compare(comparators=[ast.Constant(value=str())]):
            return False
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return may_be_tensor(operand)
        case ast.BoolOp(values=values):
            return any(map(may_be_tensor, values))
    return True
