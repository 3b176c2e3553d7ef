"""Loops over containers and iterators, which a condition on a tensor leaves."""

import collections

import pytest

from lamina import tensor
from tests.python.graph.support import assert_as_eager


def over_items(x, items):
    for name, value in items.items():
        if value.sum() > x:
            items[name] = value * 0
        if value.sum() > 2 * x:
            break
        items["d"] = items["d"] + 1
    return x


def over_values(x, items):
    for k, (value, other) in enumerate(zip(items.values(), reversed(list(items)), strict=True)):
        x = x + value.sum() * k + len(other)
        if x > 9:
            break
    return x


def over_a_deque(x, items):
    queue = collections.deque(items.values())
    for value in queue:
        if value.sum() > x:
            queue[-1] = value * 2
            break
    return list(queue)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("function", [over_items, over_values, over_a_deque])
def test_a_loop_over_a_container_with_an_exit_is_one_graph(function, kind):
    def with_a_gap(x, items):
        del items["a"]
        return function(x, items)

    items = kind((name, tensor([float(k)])) for k, name in enumerate("abcd"))
    assert_as_eager(with_a_gap, [(tensor(limit), items) for limit in (0.2, 0.7, 1.2, 9.0)])


def test_an_untaken_arm_does_not_disturb_a_loop_by_adding_a_key():
    def function(x, items):
        for name in "abcdefg":
            del items[name]
        total = x * 0
        for name, value in items.items():
            total = total + value
            if total > 1000:
                items.update({f"{name}{k}": value for k in range(20)})
        return total

    for kind in (dict, collections.OrderedDict):
        items = kind((name, tensor(float(k))) for k, name in enumerate("abcdefghij"))
        assert_as_eager(function, [(tensor(0.0), items)], whole=False)


def test_a_loop_takes_from_an_iterator_what_eager_mode_takes():
    def function(x):
        numbers = iter(range(1, 9))
        for scale, shift in zip(numbers, numbers, strict=True):
            x = x * scale + shift
            if x > 10:
                break
        return x, list(numbers)

    assert_as_eager(function, [tensor(start) for start in (9.0, 1.0, -99.0)], whole=False)
