"""Each case of the conformance suite, with its gradients, as a program with dynamic sizes."""

import re

import numpy as np
import pytest

import lamina
from lamina.program._variants import MOST_NAMES
from lamina.testing import assert_close
from tests.python.conformance.harness import as_list, to_tensor, trials_of
from tests.python.conformance.suite import named_entries
from tests.python.program.building import build

SHORT = {"float": "f", "bfloat": "bf", "int": "i", "uint": "u"}


def first_trial(case):
    return trials_of(case, exhaustive=False)[0]


# No input of a program is empty, and `roi_align` reads its boxes to choose a number of samples.
CASES = [
    (name, case)
    for name, case in named_entries("CASES")
    if case.one_graph
    and not re.match("vision-roi_align.*_-1_", name)
    and all(array.size for array in first_trial(case).arrays)
]


def model_of(trial):
    def model(inputs):
        for position in trial.variables:
            inputs[position].requires_grad_()
        results = as_list(trial.case.run(lamina, *inputs))
        losses = [each.sin().sum() for each in results if each.requires_grad]
        if not losses:
            return results
        variables = [inputs[position] for position in trial.variables]
        return results, lamina.autograd.grad(sum(losses), variables, materialize_grads=True)

    return model


def export(trial):
    """Equal sizes share a name. Those that the case has built in stay fixed."""
    dynamic = sorted({n for array in trial.arrays for n in array.shape if n > 1})[-MOST_NAMES:]
    refusals = []
    while True:
        specs = (
            re.sub("[a-z]+", lambda word: SHORT.get(word[0], word[0]), dtype)
            + f"[{','.join(f'S{n}' if n in dynamic else str(n) for n in array.shape)}]"
            for array, dtype in zip(trial.arrays, trial.dtypes, strict=True)
        )
        ranges = {f"S{n}": (n, n + 3) for n in dynamic}
        try:
            return build(model_of(trial), f"[{','.join(specs)}]", **ranges), dynamic, refusals
        except RuntimeError as error:
            if not dynamic:
                raise
            fixed = re.match(r"S(\d+).* cannot be dynamic", str(error))
            assert fixed or "It was traced with" in error.__notes__[-1]
            assert "internal error" not in str(error)
            dynamic.remove(int(fixed[1]) if fixed else dynamic[-1])
            refusals.append(error)


def check(case):
    trial = first_trial(case)
    program, dynamic, refusals = export(trial)
    for growth in ([0] * 6, [1] * 6, [3, 0, 2, 1, 3, 0], [0, 3, 1, 2, 0, 3]):
        sizes = {n: n + more for n, more in zip(dynamic, growth, strict=False)}

        def inputs(sizes=sizes):
            arrays = (np.resize(a, [sizes.get(n, n) for n in a.shape]) for a in trial.arrays)
            pairs = zip(arrays, trial.dtypes, strict=True)
            return [to_tensor(lamina, *pair, "contiguous", "cpu") for pair in pairs]

        try:
            lamina.manual_seed(0)
            expected = model_of(trial)(inputs())
        except (RuntimeError, IndexError, ValueError):  # Repeated values may not suit the op.
            assert any(growth)
            continue
        lamina.manual_seed(0)
        assert_close(program(inputs()), expected, equal_nan=True)
    return program, refusals


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=pytest.mark.only_with("exhaustive") if i % 10 else ())
        for i, (name, case) in enumerate(CASES)
    ],
)
def test_it_agrees_with_eager_mode(case):
    check(case)
