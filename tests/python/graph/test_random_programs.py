import dataclasses

import pytest

from lamina._core._undo import places
from tests.python.graph import against_eager, differential, numpy_model, python_programs
from tests.python.graph.programs import generate


@pytest.mark.parametrize("seed", range(150))
def test_both_modes_agree_with_numpy(seed):
    program = generate(seed)
    print(program)
    differential.check(program)


def test_a_seed_fixes_the_program():
    assert generate(7) == generate(7) != generate(8)


def test_a_difference_is_found_and_cut_down(monkeypatch):
    monkeypatch.setattr(numpy_model.Tensor, "neg_", numpy_model.Tensor.zero_)
    program = dataclasses.replace(generate(0), body=["b0.add_(1)", "b0.neg_()"], results=[])
    with pytest.raises(AssertionError) as failure:
        differential.check(program)
    assert differential.shrink(program, failure.value)[0].body == ["b0.neg_()"]


@pytest.mark.parametrize("seed", range(120))
def test_graph_mode_agrees_with_eager_mode_on_any_python(seed):
    program = python_programs.generate(seed)
    print(program)
    against_eager.check(program)


def test_a_leaked_effect_is_found(monkeypatch):
    body = ["if a.sum() > 99:\n    state.calls += 1"]
    program = dataclasses.replace(python_programs.generate(0), body=body)
    against_eager.check(program)
    monkeypatch.setattr(places.Entry, "read", lambda place: 7)
    with pytest.raises(AssertionError, match="state"):
        against_eager.check(program)
