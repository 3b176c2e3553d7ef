"""The places where a function may branch on a tensor, each with the code of its arms.

Arms must end at one point, to be merged there. So an arm that jumps is extended by the code that
follows it, up to where the jump lands.
"""

import ast
from dataclasses import dataclass, field
from types import CodeType

from lamina._capture._staging import flow
from lamina._capture._staging.flow import Jump, Position
from lamina._capture._staging.source import Definition
from lamina._capture._staging.syntax import at, hook, walk_own
from lamina._core import _marks

type Arm = list[ast.stmt]


@dataclass(frozen=True)
class Context:
    """What the sites of a function, or of one of its arms, have in common."""

    definition: Definition
    globals: frozenset[str]  # Declared `global`.
    nonlocals: frozenset[str]
    lasting: frozenset[str]  # Those, and the variables that closures have captured.
    locals: frozenset[str]
    live_at_end: frozenset[str]


@dataclass(eq=False)
class Site:
    """A statement or expression with a condition."""

    construct: str  # As messages name it.
    context: Context
    # For a true and a false condition. None stands for an arm that gives the condition itself.
    arms: tuple[Arm | None, Arm | None] | None = None
    iteration: Arm | None = None  # Of the loop that runs after the arms. It returns a `Truth`.
    # Where the arms end. None within an expression.
    end: Position | None = None
    jump: Jump | None = None  # What takes the function there.
    obstacle: str | None = None  # Why it cannot be staged at all.

    # Filled in when the site first meets a pending tensor.
    live: frozenset[str] | None = None
    code: dict[int, CodeType] = field(default_factory=dict)  # By the id of an arm.

    @property
    @_marks.hook
    def gives_value(self) -> bool:
        return self.end is None or self.jump is ast.Return

    def parts(self) -> list[ast.stmt]:
        arms = [*(self.arms or ()), self.iteration]
        return [statement for arm in arms for statement in arm or ()]


def expression_site(
    construct: str, context: Context, if_true: ast.expr | None, if_false: ast.expr | None
) -> Site:
    def arm(value: ast.expr | None) -> Arm | None:
        return None if value is None else [at(value, ast.Return(value))]

    return Site(construct, context, (arm(if_true), arm(if_false)))


def loop_site(context: Context, loop: ast.While, after: Position) -> Site:
    site = Site("`while`", context)
    _add_loop(site, loop, after)
    return site


def branch_site(construct: str, context: Context, node: ast.If, position: Position) -> Site:
    """`position` is just after the statement."""
    site = Site(construct, context, end=position)
    arms = [node.body, node.orelse]
    while jumps := flow.jumps_out_of(arms[0] + arms[1]):
        arms = [arm if flow.always_leaves(arm) else [*arm, *position.rest] for arm in arms]
        jumps |= flow.jumps_out_of(position.rest)
        owner, outer = position.owner, position.outer
        all_return = jumps == {ast.Return} and all(map(flow.always_leaves, arms))
        if owner is None or outer is None or all_return:
            site.jump, site.end = ast.Return, Position(())
            break
        if isinstance(owner, ast.With | ast.Try | ast.TryStar):
            site.obstacle = "it jumps out of a `with` or `try` block"
            break
        if position.repeats and isinstance(owner, ast.For | ast.While):
            if site.jump is not None and ast.Return not in jumps:
                site.obstacle = "it leaves a loop whose `else` jumps"
                break
            if jumps == {ast.Continue}:
                arms = [[flow.once(node, arm)] for arm in arms]
                site.jump, site.end = ast.Continue, Position((), owner, outer, repeats=True)
                break
            site.jump, site.end = ast.Break, outer
            if isinstance(owner, ast.While):
                _add_loop(site, owner, outer)
                arms = [_iteration(owner, arm) for arm in arms]
                break
            arms = [[flow.once(node, arm, flow.later_iterations(owner))] for arm in arms]
        position = outer
    site.arms = (arms[0], arms[1])
    return site


def yields(site: Site) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk_own(site.parts()))


def _add_loop(site: Site, loop: ast.While, after: Position) -> None:
    site.iteration = _iteration(loop, loop.body)
    site.end = Position((), loop, after, repeats=True)
    jumps = flow.jumps_out_of(loop.body)
    if ast.Return in jumps:
        site.obstacle = "the `while` returns from inside a `for`, `with` or `try`"
    elif ast.Break in jumps and loop.orelse:
        site.obstacle = "the `while` has both a `break` and an `else`"


def _iteration(loop: ast.While, body: Arm) -> Arm:
    """Runs `body` as the rest of an iteration, and returns whether the loop goes on."""

    def verdict(test: ast.expr) -> ast.stmt:
        return at(loop.test, ast.Return(hook("goes_on", test)))

    return [flow.once(loop, body, [verdict(loop.test)]), verdict(ast.Constant(False))]
