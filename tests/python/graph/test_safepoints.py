"""Writes and checks keep program order in a plan, so nothing is copied aside or run twice."""

import pytest

import lamina
from lamina import tensor
from lamina.compiler._explain import graphs_of
from tests.python.graph import writes_and_checks
from tests.python.graph.support import assert_as_eager, counting, outcome


def late(index):
    """Too far from the inputs to be checked on the spot, and of no known range."""
    return index + lamina.arange(100_000).sum() * 0


@pytest.mark.parametrize("seed", range(30))
def test_random_writes_and_checks(seed, tmp_path):
    writes_and_checks.check(seed, tmp_path)


def test_a_cache_is_written_in_place_on_both_sides_of_a_check():
    cache, table = lamina.zeros(4, 4096, 16), lamina.ones(8, 16)

    @lamina.compile(fullgraph=True)
    def step(position, token):
        for _ in range(3):
            cache.index_add_(1, position, lamina.ones(4, 1, 16))
            cache[:, 0] += table[late(token)]
            token = token + 1

    step(tensor([2]), tensor([0]))
    [graph] = graphs_of(step)
    assert "copy" not in [kind for kind, _, _ in graph.steps()] and graph.planned_bytes() < 4096
    with counting() as counts, pytest.raises(IndexError, match="index 8"):
        step(tensor([2]), tensor([7]))
    assert (counts["graphs_run"], counts["graphs_compiled"]) == (1, 0)
    assert (cache[0, 2, 0].item(), cache[0, 0, 0].item()) == (3 + 2, 3 + 1)


def test_a_new_tensor_keeps_the_value_that_it_had_before_the_failed_op():
    def fill(table, index, kept):
        kept.append(total := table * 2)
        total += table[late(index)]
        total += table[late(index) + 1]
        total += 100

    assert_as_eager(fill, [(tensor([1.0, 2.0]), tensor([i]), []) for i in (0, 1, 2)])


def test_the_first_of_two_failures_is_raised():
    both = lamina.compile(lambda x, y, index: (x[late(index)], y[late(index)]))
    with pytest.raises(IndexError, match="with size 3"):
        both(lamina.ones(3), lamina.ones(2), tensor([2, 5]))


def test_a_failure_in_a_loop_leaves_what_came_before_the_loop():
    def walk(table, count, limit):
        count += 1
        index, total = lamina.zeros(1, dtype=lamina.int64), lamina.zeros(1)
        while index < limit:
            index, total = index + 1, total + table[index]
        count += 10
        return total

    assert_as_eager(walk, [(lamina.ones(3), tensor(0), tensor(limit)) for limit in (3, 4)])


def test_a_steady_call_that_fails_has_written_once():
    count = lamina.zeros(())

    @lamina.compile
    def step(table, index):
        count.add_(1)
        return table[late(index)]

    for _ in range(20):
        step(lamina.ones(2), tensor([1]))
    with pytest.raises(IndexError):
        step(lamina.ones(2), tensor([2]))
    assert count.item() == 21
    assert "an op that can raise follows a write" in lamina.explain(step)


IN_RANGE = {
    "argmax": lambda x, n: x.argmax()[None],
    "min": lambda x, n: x.view(2, 5).min(1).indices + 5,
    "sort": lambda x, n: x.argsort()[:3],
    "topk": lambda x, n: x.topk(2).indices,
    "arange": lambda x, n: lamina.arange(100_000)[::7] // 10_000,
    "clamp": lambda x, n: n.clamp(0, 9),
    "remainder": lambda x, n: n % 10,
    "mask": lambda x, n: n & 7,
    "where": lambda x, n: lamina.where(n > 0, x.argmin(), 9),
    "bool": lambda x, n: (n > 0).long() * 9,
}
MAYBE_OUTSIDE = {
    "argmax": lambda x, n: x.argmax()[None] + 1,
    "clamp": lambda x, n: n.clamp(0, 10),
    "remainder": lambda x, n: n % 11,
    "fmod": lambda x, n: n.fmod(12),
    "wrapping": lambda x, n: (n.clamp(0, 2) * 64).to(lamina.int8).clamp(max=9).long(),
    "float": lambda x, n: x.long()[-1:] + 1,
}


def look_up(index_of):
    def function(x, n):
        # Both come too late for a check on the spot.
        x = x + lamina.zeros(100_000).sum()
        return x[index_of(x, late(n))]

    return function, [(lamina.arange(10.0), tensor([n])) for n in (-23, -11, 0, 2, 10, 21)]


@pytest.mark.parametrize("name", IN_RANGE)
def test_a_check_that_ranges_prove_is_dropped(name):
    function, calls = look_up(IN_RANGE[name])

    def guarded(x, n):
        try:  # This would break the graph around an op that can raise.
            return function(x, n)
        except IndexError:
            return None

    assert_as_eager(guarded, calls)


@pytest.mark.parametrize("name", MAYBE_OUTSIDE)
def test_a_check_that_may_fail_is_kept(name):
    function, calls = look_up(MAYBE_OUTSIDE[name])
    compiled = assert_as_eager(function, calls)
    assert "IndexError" in [outcome(compiled, arguments)[0] for arguments in calls]


def test_a_proof_holds_only_for_the_numbers_of_its_call():
    clamped = lambda x, n, most: x[late(n).clamp(0, most)]  # noqa: E731
    assert_as_eager(clamped, [(lamina.ones(4), tensor([9]), most) for most in (3, 4, 2)])
