"""What comes after a statement: the rest of its function, and the variables that it reads."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lamina._capture._staging.source import SCOPES
from lamina._capture._staging.syntax import (
    at,
    children,
    hook,
    load,
    names_in,
    replaced,
    store,
    walk,
    walk_own,
)

type Jump = type[ast.Return | ast.Break | ast.Continue]
type Loop = ast.For | ast.While


@dataclass(frozen=True)
class Position:
    """The point just after a statement."""

    rest: Sequence[ast.stmt]  # Of the same block.
    owner: ast.stmt | None = None  # What holds the block, unless the function does.
    outer: "Position | None" = None  # Just after the owner.
    repeats: bool = False  # Whether the block is the body of a loop.


class Once(ast.For):
    """A loop of one iteration, which gives `break` and `continue` somewhere to go."""


def once(place: ast.AST, body: Sequence[ast.stmt], then: Sequence[ast.stmt] = ()) -> ast.stmt:
    """Runs `body`, and `then` unless it breaks."""
    return at(place, Once(store(".once"), ast.Constant("1"), [*body, ast.Pass()], list(then)))


def jumps_out_of(statements: Iterable[ast.AST]) -> set[Jump]:
    """The kinds of jump that leave the statements."""
    found: set[Jump] = set()
    for node in statements:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            found.add(type(node))
        elif isinstance(node, ast.For | ast.While):
            found |= (jumps_out_of(node.body) & {ast.Return}) | jumps_out_of(node.orelse)
        elif not isinstance(node, (*SCOPES, ast.expr)):
            found |= jumps_out_of(children(node))
    return found


def always_leaves(statements: Sequence[ast.stmt]) -> bool:
    """Whether the statements are sure to return or raise."""
    return any(
        isinstance(node, ast.Return | ast.Raise)
        or (isinstance(node, ast.If) and always_leaves(node.body) and always_leaves(node.orelse))
        for node in statements
    )


def later_iterations(loop: Loop) -> list[ast.stmt]:
    """What is left of a loop once an iteration has ended."""
    if isinstance(loop, Once):
        return loop.orelse
    if isinstance(loop, ast.For) and isinstance(loop.iter, ast.NamedExpr):
        iterator = loop.iter.target.id
        rest = ast.NamedExpr(store(iterator), hook("remaining", load(iterator)))
        return [replaced(loop, iter=rest)]
    return [loop]


def live_at(position: Position, at_end: frozenset[str]) -> frozenset[str]:
    """The variables that may be read after `position` before they are assigned again."""
    statements = list(position.rest)
    while position.owner is not None and position.outer is not None:
        owner = position.owner
        if position.repeats and isinstance(owner, ast.For | ast.While):
            statements = [once(owner, statements, later_iterations(owner))]
        elif isinstance(owner, ast.With | ast.Try | ast.TryStar):
            # An exception may lead anywhere in it, and on from there with nothing more assigned.
            before = replace(position.outer, rest=[owner, *position.outer.rest])
            return live_at(before, at_end | _read_by(statements))
        position = position.outer
        statements += position.rest
    return at_end | _live_before(statements, frozenset(), frozenset(), frozenset())


def captured_by_closures(body: Sequence[ast.stmt]) -> frozenset[str]:
    """The variables that a nested function or a lasting generator may read at any time."""
    nodes = list(walk_own(body))
    consumed_at_once = {
        id(node.args[0])
        for node in nodes
        if isinstance(node, ast.Call) and len(node.args) == 1 and _drains(node)
    }
    lasting = (*SCOPES, ast.GeneratorExp)
    return _read_by(n for n in nodes if isinstance(n, lasting) and id(n) not in consumed_at_once)


def _drains(call: ast.Call) -> bool:
    drains = ("all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple")
    is_builtin = isinstance(call.func, ast.Name) and call.func.id in drains
    return is_builtin and isinstance(call.args[0], ast.GeneratorExp)


def _read_by(roots: Iterable[ast.AST]) -> frozenset[str]:
    names: set[str] = set()
    for node in walk(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign):
            names |= names_in([node.target])
    return frozenset(names)


def _assigned_by(targets: Iterable[ast.expr]) -> set[str]:
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _assigned_by(target.elts)
    return names


def _live_before(
    statements: Sequence[ast.stmt],
    live: frozenset[str],
    on_break: frozenset[str],
    on_continue: frozenset[str],
) -> frozenset[str]:
    for node in reversed(statements):
        match node:
            case ast.Assign(targets=targets):
                live = (live - _assigned_by(targets)) | _read_by([node])
            case ast.Return() | ast.Raise():
                live = _read_by([node])
            case ast.Break():
                live = on_break
            case ast.Continue():
                live = on_continue
            case ast.If(test=test, body=body, orelse=orelse):
                arms = (_live_before(arm, live, on_break, on_continue) for arm in (body, orelse))
                live = _read_by([test]).union(*arms)
            case Once(body=body, orelse=orelse):
                after = _live_before(orelse, live, on_break, on_continue)
                live = _live_before(body, after, live, after)
            case ast.For(target=target, iter=head, body=body, orelse=orelse):
                inside = _live_before(body, frozenset(), live, frozenset()) - _assigned_by([target])
                live = _live_before(orelse, live, on_break, on_continue) | inside
                live |= _read_by([target, head])
            case ast.While(test=head, body=body, orelse=orelse):
                inside = _live_before(body, frozenset(), live, frozenset())
                live = _live_before(orelse, live, on_break, on_continue) | inside | _read_by([head])
            case _:
                jumps = on_break | on_continue if jumps_out_of([node]) else frozenset()
                live |= _read_by([node]) | jumps
    return live
