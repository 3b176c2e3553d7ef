"""A `while` on a tensor is one loop in one graph.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import os
import signal
import threading

import pytest

import lamina
from lamina import tensor
from tests.python.graph.support import assert_as_eager, counting

COUNTS = [tensor(n) for n in (0, 1, 2, 7)]


def fibonacci(n):
    a, b = n * 0, n * 0 + 1
    while n > 0:
        a, b, n = b, a + b, n - 1
    return a, b


def counters_in_place(n):
    squares, i = lamina.zeros(8, dtype=lamina.int64), tensor(0)
    while i < n:
        squares[i] = i * i
        i += 1
    return squares, i


def do_while(n):
    x = n + 0.5
    while True:
        previous, x = x, x.cos()
        if (x - previous).abs() < 1e-3:
            break
    return x


def collatz(n):
    n, steps = n + 1, n * 0
    while n != 1 and steps < 100:
        steps = steps + 1
        if n % 2 == 0:
            n = n // 2
            continue
        n = 3 * n + 1
    return steps


def search(n):
    table, i = tensor([5, 1, 7, 1]), tensor(0)
    while i < len(table):
        if table[i] == n:
            return i * 10, table[i] + 0
        i = i + 1
    return i * -1, n * 0


def nested(n):
    state = {"total": n * 0.0, "best": (n * 0.0, n * 0)}
    while n > 0:
        k = n
        while k > 0:
            value = (k * n).float().sin()
            state["total"] = state["total"] + value
            if value > state["best"][0]:
                state["best"] = value, k
            k = k - 1
        n = n - 1
    else:
        state["total"] = -state["total"]
    return state


def under_a_condition(n):
    x = lamina.ones(2, 2)
    if n % 2 == 1:
        while n != 1:  # For an even number, this would never end.
            x, n = x @ x / 3, n - 2
    return x


def raises_in_some_iteration(n):
    while n > 0:
        if n == 5:
            raise KeyError(5)
        assert n != 2
        n = n - 1
    return n


def follow_links(n):
    links, here = tensor([2, 0, 3, 1]), n * 0
    while n > 0:
        here, n = links[here], n - 1
    here += 10  # In the table too, unless the loop did not run.
    return here, links


LOOPS = [
    follow_links,
    fibonacci,
    counters_in_place,
    do_while,
    collatz,
    search,
    nested,
    under_a_condition,
    raises_in_some_iteration,
]


@pytest.mark.parametrize("function", LOOPS, ids=lambda function: function.__name__)
def test_it_is_one_graph_for_any_number_of_iterations(function):
    compiled = assert_as_eager(function, COUNTS)
    assert lamina.explain(compiled).count("graph ") == 1


def test_variables_share_memory_after_the_loop_as_in_eager_mode():
    @lamina.compile(fullgraph=True)
    def function(x, n):
        previous = best = x
        while n > 0:
            previous, x, n = x, x + 1, n - 1
            if n == 0:
                best = x
        return previous, x, best

    for n, expected in (
        (0, (True, True, True)),
        (1, (True, False, True)),
        (2, (False, False, True)),
    ):
        start = lamina.zeros(2)
        previous, x, best = function(start, tensor(n))
        assert (previous is start, x is start, best is x) == expected


def test_a_write_to_one_row_does_not_copy_the_others():
    @lamina.compile(fullgraph=True)
    def function(n):
        rows = lamina.zeros(1000, 8)
        while n > 0:
            rows[n] = 1
            n = n - 1
        return rows

    assert function(tensor(3)).sum() == 24
    steps = lamina.compiler._explain.graphs_of(function)[0].steps()
    names = [name for _, name, _ in steps]
    body = steps[names.index("skip_unless") : names.index("repeat")]
    assert [kind for kind, _, _ in body].count("copy") <= 4  # The four scalars.


def test_sizes_may_change_between_calls():
    @lamina.compile(fullgraph=True)
    def function(x):
        while x.sum() > 1:
            x = x / 2
        return x

    for size in (2, 3):
        function(lamina.ones(size))
    with counting() as grown:
        assert function(lamina.ones(64)).tolist() == [1 / 64] * 64
    assert grown["graphs_compiled"] == 0


def python_counter(n):
    steps = 0
    while n > 0:
        n, steps = n - 1, steps + 1
    return steps


def growing_list(n):
    seen = []
    while n > 0:
        seen.append(n)
        n = n - 1
    return seen


def gradient(n):
    x = lamina.ones(2, requires_grad=True)
    y = x * 1
    while n > 0:
        y, n = y * 2, n - 1
    return lamina.autograd.grad(y.sum(), x)


def dropout(n):
    lamina.manual_seed(0)
    x = lamina.ones(4)
    while n > 0:
        x, n = x + lamina.rand(4), n - 1
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (python_counter, "`steps` is 0 on one path and 1 on another"),
        (growing_list, "length"),
        (gradient, "a gradient would have to flow"),
        (dropout, "of a Generator"),
    ],
)
def test_what_cannot_be_staged_runs_as_python_and_says_why(function, reason):
    assert reason in lamina.explain(assert_as_eager(function, COUNTS, whole=False))


def test_ctrl_c_stops_an_endless_loop_and_keeps_what_came_before_it():
    @lamina.compile(fullgraph=True)
    def function(x, total):
        total += 1
        while x > 0:
            x = x * 1.0
        return x

    total = tensor(0)
    function(tensor(0.0), total)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            function(tensor(1.0), total)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert total.item() == 2


def test_names_that_get_the_result_of_an_inner_loop_hold_one_tensor():
    @lamina.compile(fullgraph=True)
    def share(x, n):
        first, second = x + 1, x + 2
        while n > 0:
            inner, n = n + 0, n - 1
            while inner > 0:
                inner, first = inner - 1, first * 2
            second = first
        return first, second

    for count in (0, 1, 2):
        first, second = share(lamina.ones(2), lamina.tensor(count))
        assert (first is second) == (count > 0)


def test_a_parameter_that_an_iteration_makes_stays_one():
    @lamina.compile
    def wrap(x, n):
        x = x + 0
        while n > 0:
            x, n = lamina.nn.Parameter(x * 2, requires_grad=False), n - 1
        return x

    kinds = [type(wrap(lamina.ones(2), lamina.tensor(count))) for count in (0, 2)]
    assert kinds == [lamina.Tensor, lamina.nn.Parameter]


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("is_traced", [False, True])
def test_each_iteration_makes_its_own_view(is_shared, is_traced):
    def slide(table, n):
        previous, current = table[0] + 0, table[1] + 0
        while n > 0:
            n = n - 1
            view = table[n % 2] if is_traced else table[0]
            previous, current = view if is_shared else current, view
        return previous, current

    table = lamina.eye(2)
    previous, current = lamina.compile(slide, fullgraph=not is_shared)(table, lamina.tensor(3))
    assert (previous is current) == is_shared
    assert current.data_ptr() == table.data_ptr()
