"""A tensor that a condition or an index has chosen is the chosen one, in every way."""

import collections
import dataclasses
import types
import weakref

import pytest

import lamina
from lamina import nn, tensor

LOOKS = {
    "is": lambda c, a, b: (c is a, c is b),
    "id": lambda c, a, b: id(c) == id(a),
    "ids": lambda c, a, b: len(set(map(id, [a, c]))),
    "get": lambda c, a, b: {a: 1, b: 2}.get(c, 0),
    "key": lambda c, a, b: len({c: 1, a: 2}),
    "key in a tuple": lambda c, a, b: {(a, 0): 1, (b, 0): 2}[c, 0],
    "in a set": lambda c, a, b: c in {a},
    "set of a list": lambda c, a, b: len({*[c, a]}),
    "dict of pairs": lambda c, a, b: len(dict(zip([c, a], "xy", strict=True))),
    "in a list": lambda c, a, b: c in [c, a] and [c] == [c] and [a, b].index(a),
    "attribute": lambda c, a, b: getattr(c, "scale", None),
    "vars": lambda c, a, b: dict(vars(c)),
    "class": lambda c, a, b: (type(c).__name__, c.__class__.__name__),
    "isinstance": lambda c, a, b: isinstance(c, nn.Parameter),
    "new attribute": lambda c, a, b: setattr(c, "tag", 1) or hasattr(a, "tag"),
    "new attribute of an option": lambda c, a, b: setattr(b, "tag", 1) or hasattr(c, "tag"),
    "weak reference": lambda c, a, b: weakref.ref(c)() is a,
    "code without source": eval("lambda c, a, b: c is a"),
}


def by_condition(flag, a, b, look):
    return look(a if flag * 1 > 0 else b, a, b)


def by_index(flag, a, b, look):
    return look((b, a)[flag * 1], a, b)


def after_a_loop(flag, a, b, look):
    c, n = b, flag * 1
    while n > 0:
        c, n = a, n - 1
    return look(c, a, b)


def inside_a_loop(flag, a, b, look):
    c, n, total = b, flag + 1, tensor(0)
    while n > 0:
        total = total * 2 + (look(c, a, b) == look(a, a, b))
        c, n = a, n - 1
    return total.item()


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("function", [by_condition, by_index, after_a_loop, inside_a_loop])
def test_a_look_at_it_gives_what_eager_mode_gives(function, look):
    def outcome(function, flag):
        a, b = nn.Parameter(tensor([1.0]), requires_grad=False), tensor([2.0])
        a.scale = 0.5
        return function(tensor(flag), a, b, LOOKS[look])

    for flag in (0, 1):
        assert outcome(lamina.compile(function), flag) == outcome(function, flag)


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


FAR_AWAY = types.SimpleNamespace()


def test_it_is_the_chosen_object_wherever_it_was_stored():
    @lamina.compile(fullgraph=True)
    def function(flag, a, b, holder):
        c = a if flag * 1 > 0 else b
        holder.direct, holder.nested = c, [{"key": (c, 1)}]
        holder.queue, holder.slotted = collections.deque([c]), Slotted(c)
        FAR_AWAY.value, holder.method = c, c.add
        return c, lambda: c

    a, b = tensor([1.0]), tensor([2.0])
    for flag, chosen in ((1, a), (0, b)):
        holder = types.SimpleNamespace()
        result, closure = function(tensor(flag), a, b, holder)
        held = [holder.direct, holder.nested[0]["key"][0], holder.queue[0], holder.slotted.value]
        held += [holder.method.__self__, FAR_AWAY.value, result, closure()]
        assert [each is chosen for each in held] == [True] * 8


def test_layers_take_it_without_a_break():
    weights = [nn.Parameter(lamina.full((2, 2), value)) for value in (1.0, 2.0)]
    layers = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Dropout(0))

    def function(x):
        y = x if x.sum() > 0 else -x
        parts = {"y": layers(y), "z": nn.functional.linear(y, weights[(y > 1).sum() % 2])}
        return sum(parts.values()) if isinstance(y, lamina.Tensor) else None

    compiled = lamina.compile(function, fullgraph=True)
    for x in (tensor([1.0, 2.0]), tensor([-3.0, -2.0])):
        assert lamina.allclose(compiled(x), function(x), atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("write_is_inside", [True, False])
def test_overwriting_it_after_autograd_has_saved_it_raises(sign, write_is_inside):
    def forward(weight):
        a, b = weight * 2, weight * 3
        loss = (a if a.sum() > 0 else b).sin().sum()
        return loss, a.add_(1) if write_is_inside else a

    weight = lamina.full((2,), float(sign), requires_grad=True)
    loss, a = lamina.compile(forward)(weight)
    a.detach().add_(0) if not write_is_inside else None
    if sign > 0:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    else:
        loss.backward()
        assert lamina.allclose(weight.grad, 3 * (weight * 3).cos())


class Breaks:
    """Each of these ends the graph, while the caller has a chosen tensor on its stack."""

    def __mul__(self, x):
        return x.sum().item()

    __lt__ = __mul__

    def __neg__(self):
        return self * self.x

    value = property(__neg__)


def test_a_break_inside_an_operator_decides_the_tensors_beside_it():
    def function(a, b, breaks):
        breaks.x = a * 2
        first = a if a.sum() > 0 else b, breaks * (a + 1)
        second = a if a.sum() > 0 else b, breaks < (a + 1)
        breaks.x = a * 3
        third = a if a.sum() > 0 else b, -breaks
        breaks.x = a * 4
        return first, second, third, (a if a.sum() > 0 else b, breaks.value)

    a, b = lamina.ones(2), lamina.zeros(2)
    pairs = lamina.compile(function)(a, b, Breaks())
    assert [chosen is a for chosen, _ in pairs] == [True] * 4


def test_a_choice_is_its_tensor_after_a_break_that_makes_another():
    @lamina.compile
    def note(a, b, i, seen):
        chosen = a if i % 2 else b
        try:
            return [a, b][i + lamina.zeros(100_000, dtype=i.dtype).sum()]  # Checked late.
        finally:
            seen[chosen] = True

    a, b, seen = lamina.ones(2), lamina.zeros(2), {}
    note(a, b, lamina.tensor(1), seen)
    assert [key is a for key in seen] == [True]


@pytest.mark.parametrize("is_differentiable", [False, True])
def test_a_row_that_was_chosen_under_no_grad_cannot_be_written_outside(is_differentiable):
    @lamina.compile
    def write(table, i):
        with lamina.no_grad():
            row = table[i + 0]
        row += table[0] if is_differentiable else 1

    table = lamina.ones(2, 2, requires_grad=True) + 0
    with pytest.raises(RuntimeError, match="created in no_grad mode"):
        write(table, lamina.tensor(1))
    assert table.tolist() == [[1, 1], [1, 1]]


def test_what_an_arm_assigns_outlives_a_later_assignment_that_raises():
    @lamina.compile
    def pick(x, i):
        y = x + 1
        try:
            if x.sum() > 0:
                y = x * 5
            y = [x, x][i + 0]
        except IndexError:
            pass
        return y

    assert pick(lamina.ones(1), lamina.tensor(2)).item() == 5
