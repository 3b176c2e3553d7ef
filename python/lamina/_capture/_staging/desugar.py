"""Spells a function with fewer constructs, and with the same meaning."""

import ast
import itertools
from typing import Any

from lamina._capture._staging.flow import jumps_out_of
from lamina._capture._staging.source import SCOPES, Function
from lamina._capture._staging.syntax import (
    at,
    hook,
    hook_attribute,
    load,
    map_children,
    replaced,
    store,
)


def desugar(function: Function, has_class_cell: bool) -> list[ast.stmt]:
    """The function's body."""
    parameters = function.args.posonlyargs + function.args.args
    desugarer = _Desugarer(parameters[0].arg if parameters and has_class_cell else None)
    if isinstance(function, ast.Lambda):
        return [at(function.body, ast.Return(desugarer.visit(function.body)))]
    return map_children(ast.Module(function.body, []), desugarer.visit).body


class _Desugarer:
    def __init__(self, instance: str | None) -> None:
        self._instance = instance
        self._numbers = itertools.count()
        self._may_assign = True

    def visit(self, node: Any) -> Any:
        if isinstance(node, SCOPES):
            return node
        if isinstance(node, ast.comprehension):
            return replaced(node, iter=self._iterable(node.iter), ifs=[*map(self.visit, node.ifs)])
        node = map_children(node, self.visit)
        match node:
            case ast.Compare(ops=[_, _, *_]) if self._may_assign:
                return self._chain(node)
            case ast.Call(func=ast.Name(id="super"), args=[]) if self._instance is not None:
                return replaced(node, args=[load("__class__"), load(self._instance)])
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return at(node, ast.Assign([target], value))
            case ast.AugAssign(target=ast.Subscript() as target):
                return self._update(node, target)
            case ast.For() if jumps_out_of(node.body) - {ast.Continue}:
                # A staged jump needs to see the iterations that are left.
                iterator = at(node.iter, hook("iterator", node.iter))
                return replaced(node, iter=ast.NamedExpr(store(self._temporary()), iterator))
            case ast.While() if ast.Return in jumps_out_of(node.body):
                return self._return_after(node)
        return node

    def _iterable(self, node: ast.expr) -> ast.expr:
        """That of a comprehension, in which Python allows no assignment expression."""
        outer, self._may_assign = self._may_assign, False
        node = self.visit(node)
        self._may_assign = outer
        return node

    def _temporary(self) -> str:
        return f".{next(self._numbers)}t"

    def _chain(self, node: ast.Compare) -> ast.expr:
        """`a < b < c` is `a < (t := b) and t < c`."""
        links: list[ast.expr] = []
        left = node.left
        for operator, right in zip(node.ops, node.comparators, strict=True):
            following = right
            if right is not node.comparators[-1] and not isinstance(right, ast.Constant):
                name = self._temporary()
                right, following = ast.NamedExpr(store(name), right), load(name)
            links.append(at(node, ast.Compare(left, [operator], [right])))
            left = following
        return at(node, ast.BoolOp(ast.And(), links))

    def _update(self, node: ast.AugAssign, target: ast.Subscript) -> list[ast.stmt]:
        """`a[i] += b` is `o = a; k = i; v = o[k]; v += b; o[k] = v`."""
        names = {field: self._temporary() for field in ("value", "slice")}
        parts = {field: load(name) for field, name in names.items()}
        value = self._temporary()
        statements: list[ast.stmt] = [
            *(ast.Assign([store(name)], getattr(target, field)) for field, name in names.items()),
            ast.Assign([store(value)], replaced(target, ctx=ast.Load(), **parts)),
            ast.AugAssign(store(value), node.op, node.value),
            ast.Assign([replaced(target, **parts)], load(value)),
            ast.Delete([ast.Name(name, ast.Del()) for name in (*names.values(), value)]),
        ]
        return [at(node, statement) for statement in statements]

    def _return_after(self, loop: ast.While) -> list[ast.stmt]:
        """Turns each `return` in the loop into a `break`, and returns after the loop instead."""
        has_result, result = self._temporary(), self._temporary()

        def set_result(place: ast.AST, value: ast.expr, is_set: bool) -> list[ast.stmt]:
            return [
                at(place, ast.Assign([store(result)], value)),
                at(place, ast.Assign([store(has_result)], hook("truth", ast.Constant(is_set)))),
            ]

        def leave(node: Any) -> Any:
            if isinstance(node, ast.Return):
                return [*set_result(node, node.value or ast.Constant(None), True), ast.Break()]
            # A `finally` may cancel a return, which would leave the flag set.
            is_opaque = isinstance(node, (*SCOPES, ast.expr, ast.For, ast.While, ast.Try, ast.With))
            return node if is_opaque else map_children(node, leave)

        test = ast.Attribute(load(has_result), "value", ast.Load())
        return [
            *set_result(loop, hook_attribute("UNDEFINED"), False),
            replaced(loop, body=map_children(ast.Module(loop.body, []), leave).body),
            at(loop, ast.If(test, [ast.Return(load(result))], [])),
        ]
