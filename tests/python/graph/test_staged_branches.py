"""`if`, `and`, `or`, `assert` and early exits on tensors stay in one graph.

PYTEST_DONT_REWRITE
"""

import collections
import dataclasses
import functools
import math
import operator
import traceback

import numpy as np
import pytest

import lamina
from lamina import nn, tensor
from tests.python.graph.support import assert_as_eager, counting, line_of, plain

ROWS = [tensor(row) for row in ([1.0, 2.0], [-3.0, 1.0], [0.25, -0.5], [9.0, -1.0])]
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Box:
    value: lamina.Tensor
    name: str = "box"


def conditional_expression(x):
    return [part * 2 if part > 0 else -part for part in x]


def chained_comparison_of_a_call(x):
    return x + 1 if -1 < x.sum() < x.max() < 5 else x - 1


def boolean_values(x):
    return (x.sum() > 0 and x.min() > 0) or x.max() > 5


def nested_returns(x):
    if x.sum() > 0:
        if x.min() > 0:
            return x * 10
        x = x + 1
    return x.cumsum(0)


def return_from_a_for_loop(x):
    for scale in (1, 2, 4):
        if (x * scale).abs().max() > 2:
            return x * scale
    return x * 0


def break_and_continue(x):
    total = x * 0
    for k, part in enumerate([x, -x, x * 3]):
        if part.sum() < 0:
            continue
        total = total + part * (k + 1)
        if total.sum() > 4:
            break
    else:
        total = -total
    return total


def records(x):
    if x.sum() > 0:
        return {"pair": Pair(x, x + 1), "box": [Box(x * 2).value, "same", 3]}
    return {"pair": Pair(-x, x), "box": [x * 3, "same", 3]}


def pure_library_calls(x):
    pair = Pair(x, x)
    if bool(x.sum() > 0):
        scale = math.sqrt(2) * int(np.prod(x.shape))
        with lamina.autocast("cpu", enabled=False):
            pair = pair._replace(low=functools.reduce(operator.add, [x, x]) * scale)
    return pair


def dataclass_in_each_arm(x):
    box = Box(x * 2) if x.sum() > 0 else Box(x.sin())
    return box.value, box.name


def temporaries_of_one_arm(x):
    if x.sum() > 0:
        label, shifted = "positive", x - x.mean()
        x = shifted * len(label)
    return x


def write_in_place(x):
    if x.sum() > 0:
        x[0] = 7
    else:
        x *= 2


def closure_reads_what_an_arm_assigns(x):
    def scaled():
        return x * 2

    if x.sum() > 0:
        x = x + 1
        x = scaled()
    return scaled()


def inside_a_with_block(x):
    with lamina.no_grad():
        if x.sum() > 0:
            return x.flip(0)
        return x * 2


def assertion(x):
    assert x.sum() > 0, "not positive"
    return x.sum().log()


def error_in_one_arm(x):
    return x @ lamina.ones(3) if x.sum() > 5 else x.sum()


def random_in_both_arms(x):
    lamina.manual_seed(0)
    y = x + lamina.rand(2) if x.sum() > 0 else x - lamina.rand(2)
    return y + lamina.rand(2)


STAGED = [
    conditional_expression,
    chained_comparison_of_a_call,
    boolean_values,
    nested_returns,
    return_from_a_for_loop,
    break_and_continue,
    records,
    pure_library_calls,
    dataclass_in_each_arm,
    temporaries_of_one_arm,
    write_in_place,
    closure_reads_what_an_arm_assigns,
    inside_a_with_block,
    assertion,
    error_in_one_arm,
    random_in_both_arms,
]


@pytest.mark.parametrize("function", STAGED, ids=lambda function: function.__name__)
def test_it_is_one_graph_for_all_values(function):
    compiled = assert_as_eager(function, ROWS)
    assert lamina.explain(compiled).count("graph ") == 1


def test_the_arm_that_is_not_taken_does_not_run():
    @lamina.compile(fullgraph=True)
    def function(x):
        if x.sum() > 0:
            for _ in range(20):
                x = (x @ x).tanh()
        return x

    launched = []
    for sign in (1, -1):
        x = lamina.full((4, 4), 0.1 * sign)
        with counting() as grown:
            function(x)
        launched.append(grown["kernels_launched"])
    assert launched[0] >= launched[1] + 20  # Each product runs its own `tanh`.


def test_arms_may_assign_to_containers_attributes_and_nonlocals():
    def function(x, items, holder):
        def update():
            nonlocal total
            if x.sum() > 0:
                items[0] = holder["last"] = x * 2
                total = total + x
            else:
                items[1] = -x

        total = x * 0
        update()
        return total

    assert_as_eager(function, [(x, [x, x + 1], {"last": x}) for x in ROWS])


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.norm = nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2)

    def forward(self, x):
        if x.sum() > 0:
            return self.norm(self.left(x))
        return self.right(x).relu()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.__layers = nn.Sequential(nn.Linear(2, 2), Gate())

    @lamina.enable_grad()
    def forward(self, x):
        hidden = self.__layers[0](x) * 0 + x
        return self.__layers[1](hidden)


@pytest.mark.parametrize("backward", ["inside", "outside"])
def test_only_the_arm_that_ran_gets_gradients_and_statistics(backward):
    def observe(compile):
        lamina.manual_seed(0)
        model = Network()

        def step(x):
            loss = model(x).square().sum()
            if backward == "inside":
                loss.backward()
            return loss

        step, seen = compile(step), []
        for x in ROWS:
            model.zero_grad()
            loss = step(lamina.stack([x, x * 0.5, x + 0.1]))
            if backward == "outside":
                loss.backward()
            seen.append(plain([[p.grad for p in model.parameters()], list(model.buffers())]))
        return seen

    fullgraph = backward == "outside"
    assert observe(lamina.compile(fullgraph=fullgraph)) == observe(lambda step: step)


def test_backward_stays_in_the_graph_when_every_path_reaches_the_leaves():
    def function(x):
        x.requires_grad_()
        logarithm = x.log()  # Its gradient is NaN for the rows that do not use it.
        y = x * 1
        if x.min() > 0:
            y += logarithm
        (y.square() if y.sum() > 0 else y.sin()).sum().backward()
        return x.grad

    assert_as_eager(function, [*ROWS, tensor([0.0, 1.0])])


def test_a_merged_tensor_is_the_one_that_was_chosen():
    @lamina.compile(fullgraph=True)
    def function(x, y, chosen):
        chosen[0] = x if x.sum() > y.sum() else y
        chosen[0].mul_(2)
        return chosen[0], chosen[0][1:]

    for x, y in (
        (tensor([1.0, 2.0]), tensor([0.0, 1.0])),
        (tensor([0.0, 1.0]), tensor([1.0, 2.0])),
    ):
        larger, smaller = (x, y) if x.sum() > y.sum() else (y, x)
        chosen = [x]
        result, tail = function(x, y, chosen)
        assert result is larger and chosen[0] is larger
        tail.zero_()
        assert (larger.tolist(), smaller.tolist()) == ([2, 0], [0, 1])


def test_a_choice_in_an_arm_that_is_not_taken_passes_no_write_on():
    def function(x, first, second):
        y = x * 2
        if x.sum() > 0:
            y = first if x.cumsum(0).min() > 2 else second
        y += 1
        return y

    assert_as_eager(function, [(x, x + 1, x + 2) for x in ROWS])


def test_identity_and_strides_of_a_merged_tensor_are_those_of_eager_mode():
    def function(x):
        square = lamina.outer(x, x)
        y = square if x.sum() > 0 else square.t()
        y.contiguous().add_(1)
        z = x if x.min() > 0 else x * 1
        return square, z is x, {x: "x"}[z] if z is x else None

    assert_as_eager(function, ROWS, whole=False)


class Negative(ValueError):
    pass


def test_a_staged_raise_is_the_users_exception_at_the_users_line():
    def check(x, step):
        if x.min() < 0:
            raise Negative(f"at step {step}")

    @lamina.compile(fullgraph=True)
    def function(x, step, trail):
        trail.append("before")
        check(x, step)
        trail.append("after")
        x += 1

    function(ROWS[0].clone(), 0, [])
    x, trail = ROWS[1].clone(), []
    with pytest.raises(Negative, match=r"^at step 1$") as raised:
        function(x, 1, trail)
    last = traceback.extract_tb(raised.value.__traceback__)[-1]
    assert (last.name, last.line) == ("check", 'raise Negative(f"at step {step}")')
    assert (trail, x.tolist()) == (["before"], ROWS[1].tolist())
    with counting() as grown:
        function(ROWS[0].clone(), 2, [])
    assert grown["graphs_compiled"] == 0


class Counter:
    def __init__(self):
        self.reads, self.rows = 0, collections.defaultdict(list)
        self.items, self.lines = iter(range(100)), []

    @property
    def next(self):
        self.reads += 1
        return 1

    def __getitem__(self, key):
        self.lines.append(key)
        return 1

    def state(self):
        return self.reads, dict(self.rows), next(self.items), self.lines


def _swallows(counter):
    try:
        print(end="", file=counter)
    except BaseException:
        counter.lines.append("swallowed")
    return 1


EFFECTS = {
    "`reads` of a Counter": lambda counter: counter.next,
    "what a list holds": lambda counter: counter[0],
    "a defaultdict": lambda counter: len(counter.rows["new"]) + 1,
    "advances an iterator": lambda counter: sum(
        k for _, k in zip([0], counter.items, strict=False)
    ),
    "passes `list.append`": lambda counter: len(list(map(counter.lines.append, [1]))),
    "calls `print`": _swallows,
    "length": lambda counter: counter.lines.append(1) or 1,
}


@pytest.mark.parametrize("reason", EFFECTS)
def test_an_arm_that_is_not_taken_has_no_effect(reason):
    def function(x, counter):
        return x * EFFECTS[reason](counter) if x.sum() > 0 else x

    compiled, counters = lamina.compile(function), (Counter(), Counter())
    for x in ROWS:
        assert plain(compiled(x, counters[0])) == plain(function(x, counters[1]))
    assert counters[0].state() == counters[1].state()
    assert reason in lamina.explain(compiled)


def python_number(x):
    scale = 2 if x.sum() > 0 else 3
    return x * scale


def other_shape(x):
    return x if x.sum() > 0 else x.sum()


def recursion(x):
    return x if x.sum() > 3 else recursion(x.abs() + 1)


def generator(x):
    def parts():
        if x.sum() > 0:
            yield x
        yield -x

    return list(parts())


def grad_mode(x):
    if x.sum() > 0:
        lamina.set_grad_enabled(False)
    was_enabled = lamina.is_grad_enabled()
    lamina.set_grad_enabled(True)
    return was_enabled


def setting(x):
    if x.sum() > 99:
        lamina.set_default_dtype(lamina.float64)
    return lamina.ones(1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (python_number, "make it a tensor"),
        (other_shape, r"float32\[\] on cpu on one path and a float32\[2\]"),
        (recursion, "too many paths"),
        (generator, "it yields"),
        (setting, "set_default_dtype"),
        (grad_mode, "switches grad mode"),
    ],
)
def test_what_cannot_be_staged_runs_as_python_and_says_why(function, reason):
    assert_as_eager(function, ROWS * 2, whole=False)
    place = line_of(function, "x.sum() >")
    with pytest.raises(lamina.GraphBreakError, match=f"{place} because .*{reason}"):
        lamina.compile(function, fullgraph=True)(ROWS[0])
