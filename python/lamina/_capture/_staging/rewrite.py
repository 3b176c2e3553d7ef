"""Rewrites a function so that its conditions, subscripts and calls go through `hooks`.

Python still does the work itself, in the user's frame, so tracebacks and `sys._getframe` see no
difference. A hook only looks at the operands first: `f(x)` becomes `callee(f)(x)`. Nested functions
stay as they are, and are rewritten when they are called.
"""

import ast
from collections.abc import Sequence
from dataclasses import replace
from types import CodeType
from typing import Any

from lamina._capture._code import Rewritten
from lamina._capture._staging import flow, sites
from lamina._capture._staging.desugar import desugar
from lamina._capture._staging.flow import Position
from lamina._capture._staging.sites import Arm, Context, Site
from lamina._capture._staging.source import SCOPES, Definition, arguments, define
from lamina._capture._staging.syntax import (
    HOOKS,
    at,
    hook,
    hook_named,
    is_temporary,
    load,
    map_children,
    may_be_tensor,
    names_in,
    replaced,
    walk,
    walk_own,
)

_READS_OUTSIDE = (ast.Attribute, ast.Call, ast.In, ast.NotIn, ast.Subscript)

# The module that rewritten code calls. The package sets it, since the hooks rewrite in turn.
hooks: object = None


def rewritten_code(definition: Definition, code: CodeType) -> CodeType:
    """The code of the function with hooks. It takes the same closure."""
    body = desugar(definition.node, "__class__" in code.co_freevars)
    nodes = list(walk_own(body))

    def declared(kind: type[ast.Global | ast.Nonlocal]) -> frozenset[str]:
        return frozenset(name for node in nodes if isinstance(node, kind) for name in node.names)

    nonlocals = declared(ast.Nonlocal)
    lasting = nonlocals | flow.captured_by_closures(body)
    own = frozenset(code.co_varnames + code.co_cellvars) - lasting
    context = Context(definition, declared(ast.Global), nonlocals, lasting, own, lasting)
    rewriter = _Rewriter(context, is_arm=False)
    function = at(definition.node, define(definition.name, (), rewriter.function(body)))
    function.args = definition.node.args
    function.lineno = code.co_firstlineno
    rewritten = rewriter.link(definition.compile(function, code.co_freevars))
    return rewritten.replace(co_qualname=code.co_qualname)


def arm_code(site: Site, arm: Arm, variables: Sequence[str], live: frozenset[str]) -> CodeType:
    """The code of a function without parameters that runs an arm on the cells of `variables`."""
    context = site.context
    rewriter = _Rewriter(replace(context, live_at_end=live), is_arm=True)
    body = rewriter.function([_without_declarations(node) for node in arm] or [ast.Pass()])
    declarations: list[ast.stmt] = [
        *([ast.Nonlocal(list(variables))] if variables else []),
        *([ast.Global(sorted(context.globals))] if context.globals else []),
    ]
    definition = context.definition
    function = at(definition.node, define("<arm>", (), declarations + body))
    inside = replace(definition, outer=(*definition.outer, definition.node))
    return rewriter.link(inside.compile(function, variables)).replace(co_name=definition.name)


def _without_declarations(node: Any) -> Any:
    if isinstance(node, ast.Global | ast.Nonlocal | ast.AnnAssign):
        return at(node, ast.Pass())
    is_leaf = isinstance(node, (*SCOPES, ast.expr))
    return node if is_leaf else map_children(node, _without_declarations)


def _closure_over(names: set[str]) -> ast.expr:
    """A lambda whose closure is the cells of those names that are variables."""
    return ast.Lambda(arguments(), ast.Tuple([load(name) for name in sorted(names)], ast.Load()))


def _is_bool_call(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="bool"), args=[operand], keywords=[]):
            return not isinstance(operand, ast.Starred)
    return False


def _take() -> ast.expr:
    return hook("take")


class _Rewriter:
    def __init__(self, context: Context, is_arm: bool) -> None:
        self._context = context
        self._is_arm = is_arm
        self._constants: dict[str, object] = {}
        self._all_names: set[str] = set()

    def function(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        self._all_names = names_in(body)
        return self._block(body, None, None)

    def link(self, code: CodeType) -> CodeType:
        """Puts the hooks and the sites in the place of the constants that stand for them."""
        meanings = self._constants | {HOOKS: hooks}

        def meaning(constant: object) -> object:
            if isinstance(constant, CodeType) and constant.co_name == "<genexpr>":
                return self.link(constant)
            return meanings.get(constant, constant) if isinstance(constant, str) else constant

        return code.replace(co_consts=(*map(meaning, code.co_consts), Rewritten))

    # Statements.

    def _block(
        self,
        statements: Sequence[ast.stmt],
        owner: ast.stmt | None,
        outer: Position | None,
        repeats: bool = False,
    ) -> list[ast.stmt]:
        return [
            at(node, statement) if not hasattr(statement, "lineno") else statement
            for index, node in enumerate(statements)
            for statement in [
                self._statement(node, Position(statements[index + 1 :], owner, outer, repeats))
            ]
        ]

    def _statement(self, node: ast.stmt, after: Position) -> ast.stmt:
        def block(statements: Sequence[ast.stmt], repeats: bool = False) -> list[ast.stmt]:
            return self._block(statements, node, after, repeats)

        match node:
            case ast.If(test=test):
                is_exit = flow.jumps_out_of([node]) - {ast.Continue}
                node = replaced(node, test=(test := self._polling(test) if is_exit else test))
                plain = replaced(node, body=block(node.body), orelse=block(node.orelse))
                if not may_be_tensor(test):
                    return replaced(plain, test=self._visit(test))
                site = sites.branch_site("`if`", self._context, node, after)
                return self._branch(site, test, replaced(plain, test=at(test, _take())))
            case ast.Assert(test=test) if may_be_tensor(test):
                failure = ast.If(test, [], [replaced(node, test=ast.Constant(False))])
                site = sites.branch_site("`assert`", self._context, failure, after)
                plain_assert = replaced(node, test=_take(), msg=node.msg and self._visit(node.msg))
                return ast.If(load("__debug__"), [self._branch(site, test, plain_assert)], [])
            case ast.While(test=test):
                if may_be_tensor(test):
                    is_staged = self._stages(sites.loop_site(self._context, node, after), test)
                    test = at(test, ast.IfExp(is_staged, ast.Constant(False), _take()))
                else:
                    test = self._visit(test)
                return replaced(
                    node, test=test, body=block(node.body, True), orelse=block(node.orelse)
                )
            case ast.For(target=target, iter=items):
                head = {"target": self._visit(target), "iter": self._visit(items)}
                return replaced(
                    node, **head, body=block(node.body, True), orelse=block(node.orelse)
                )
            case ast.With(items=items):
                return replaced(node, items=list(map(self._visit, items)), body=block(node.body))
            case ast.Try() | ast.TryStar():
                return replaced(
                    node,
                    body=block(node.body),
                    handlers=[replaced(each, body=block(each.body)) for each in node.handlers],
                    orelse=block(node.orelse),
                    finalbody=block(node.finalbody),
                )
            case ast.Match(subject=subject):
                cases = [replaced(case, body=block(case.body)) for case in node.cases]
                return replaced(node, subject=self._visit(subject), cases=cases)
            case ast.AnnAssign():
                return node
        rewritten: ast.stmt = self._visit(node)
        return rewritten

    def _branch(self, site: Site, test: ast.expr, plain: ast.stmt) -> ast.stmt:
        """Stages the site if `test` is pending, and else runs `plain`, which takes the test."""
        ending: ast.stmt = ast.Pass()
        if site.jump is not None and site.obstacle is None:
            ending = ast.Return(_take()) if site.jump is ast.Return else site.jump()
        return ast.If(self._stages(site, test), [ending], [plain])

    # Expressions.

    def _stages(self, site: Site, test: ast.expr, as_truth: bool = True) -> ast.expr:
        """Whether the site was staged. If not, `take` gives the value of `test`."""
        key = f"<lamina site {len(self._constants)}>"
        self._constants[key] = site
        is_short = site.jump is None and site.iteration is None
        names = names_in(site.parts()) if is_short else self._all_names
        is_pending = hook("hold", self._truth(test) if as_truth else self._visit(test))
        stage = hook("stage", ast.Constant(key), _closure_over(names))
        return at(test, ast.BoolOp(ast.And(), [is_pending, stage]))

    def _polling(self, test: ast.expr) -> ast.expr:
        """The condition of an exit, with a hook on each part that other code could change."""
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return replaced(test, operand=self._polling(operand))
            case ast.BoolOp(values=values):
                return replaced(test, values=list(map(self._polling, values)))
        reads = [node for node in walk([test]) if isinstance(node, _READS_OUTSIDE)]
        names = {name for name in names_in([test]) if not is_temporary(name)}
        is_local = not names or (not reads and names <= self._context.locals)
        if is_local or not self._is_arm or hook_named(test) or _is_bool_call(test):
            return test
        return at(test, hook("polled", test))

    def _truth(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so that arms need agree in no more."""
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand) if may_be_tensor(operand):
                return at(node, hook("negate", self._truth(operand)))
            case ast.Call(func=function, args=[operand]) if _is_bool_call(node):
                return replaced(
                    node, func=hook("as_condition", function), args=[self._truth(operand)]
                )
            case ast.BoolOp() if may_be_tensor(node):
                return self._short_circuit(node, as_truth=True)
        rewritten: ast.expr = self._visit(node)
        return rewritten

    def _short_circuit(self, node: ast.BoolOp, as_truth: bool) -> ast.expr:
        first, *others = node.values
        rest = others[0] if len(others) == 1 else replaced(node, values=others)
        is_and = isinstance(node.op, ast.And)
        second = self._truth(rest) if as_truth else self._visit(rest)
        if not may_be_tensor(first):
            return replaced(node, values=[self._visit(first), second])
        if as_truth:
            decided = at(node, ast.Constant(not is_and))
            arms = [at(node, hook("truth", value)) for value in (rest, decided)]
            plain: ast.expr = ast.IfExp(_take(), *((second, decided)[:: 1 if is_and else -1]))
        else:
            plain = replaced(node, values=[_take(), second])
        goes_on, stops = (arms[0], arms[1]) if as_truth else (rest, None)
        construct, pair = ("`and`", (goes_on, stops)) if is_and else ("`or`", (stops, goes_on))
        site = sites.expression_site(construct, self._context, *pair)
        return at(node, ast.IfExp(self._stages(site, first, as_truth), _take(), plain))

    def _visit(self, node: Any) -> Any:
        if isinstance(node, SCOPES):
            return node
        match node:
            case ast.Call():
                return self._call(node)
            case ast.BoolOp():
                return self._short_circuit(node, as_truth=False)
            case ast.IfExp(test=test, body=body, orelse=orelse) if may_be_tensor(test):
                site = sites.expression_site("conditional expression", self._context, body, orelse)
                plain = ast.IfExp(_take(), self._visit(body), self._visit(orelse))
                return at(node, ast.IfExp(self._stages(site, test), _take(), plain))
            case ast.Subscript():
                return self._subscript(node)
        return map_children(node, self._visit)

    def _call(self, node: ast.Call) -> ast.expr:
        if hook_named(node) == "goes_on":
            return at(node, hook("truth", self._truth(self._polling(node.args[0]))))
        if hook_named(node) == "truth":
            return replaced(node, args=[self._truth(node.args[0])])
        call = map_children(node, self._visit)
        if hook_named(node):
            return call
        call.func = at(node.func, hook("callee", call.func))
        if isinstance(node.func, ast.Attribute) and node.func.end_lineno != node.lineno:
            # As CPython does for a method in a chain that spans lines.
            call.lineno = node.func.end_lineno or node.lineno
            call.col_offset = max((node.func.end_col_offset or 0) - len(node.func.attr), 0)
        return call

    def _subscript(self, node: ast.Subscript) -> Any:
        plain = map_children(node, self._visit)
        if isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple):
            return plain
        name = "subscripted" if isinstance(node.ctx, ast.Load) else "changed"
        return replaced(node, value=hook(name, plain.value, plain.slice), slice=_take())
