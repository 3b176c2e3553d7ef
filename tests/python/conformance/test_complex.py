"""Runs every entry of the `cases_*.py` files on complex inputs, unless it refuses them."""

import numpy as np
import pytest

import lamina
from lamina import _C

from .complex_trials import complex_trials_of
from .harness import dtype_name, to_array, to_tensor
from .suite import MODES, full_precision, named_entries
from .test_coverage import ops_named_in_python, recording_ops

CASES = [
    pytest.param(case, id=name)
    for name, case in named_entries("CASES")
    if complex_trials_of(case, exhaustive=False)
]
# These make complex results from real operands, so their ordinary cases cover them.
MAKE_COMPLEX = {"complex", "polar", "real_fft", "uniform"}
# PyTorch refuses complex in these ops, but lacks the check on the path that the case takes.
UNCHECKED_IN_PYTORCH = ("box_area", "mse_loss_weighted", "roi_align")

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex values to real")


@pytest.fixture
def trials(case, request):
    return complex_trials_of(case, request.config.getoption("exhaustive"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, trials, mode, device):
    taken = [(trial, given) for trial in trials if (given := trial.probe(lamina, device))]

    def run_all(tensors):
        return [
            trial.run(lamina, device, *given)
            for (trial, _), given in zip(taken, tensors, strict=True)
        ]

    if mode == "graph":
        run_all = lamina.compile(run_all, fullgraph=case.one_graph)
    with full_precision():
        outcomes = run_all([given for _, given in taken])
    for (trial, _), (results, gradients) in zip(taken, outcomes, strict=True):
        trial.check_results(results, device)
        trial.check_gradients(gradients)


def test_every_op_that_takes_complex_has_a_case_that_runs():
    """So a case cannot drop out of the test above unnoticed."""
    reached = set()
    for case in CASES:
        trial = complex_trials_of(case.values[0], exhaustive=False)[0]
        with recording_ops() as called:
            is_taken = trial.probe(lamina, "cpu")
        reached |= called if is_taken else set()
    expected = {name for name in ops_named_in_python() if getattr(_C.ops, name).takes_complex}
    assert sorted(expected - reached - MAKE_COMPLEX) == []


@pytest.mark.only_with("against_pytorch")
@pytest.mark.parametrize("case", [c for c in CASES if not c.values[0].pytorch_differs])
def test_pytorch_agrees(case, trials, device, pytorch):
    for trial in trials:
        theirs, ours = trial.probe(pytorch, "cpu"), trial.probe(lamina, device)
        if theirs is None or case.name.startswith(UNCHECKED_IN_PYTORCH):
            continue
        assert ours is not None, f"{trial} is refused"
        with full_precision(), pytorch.no_grad():
            expectations = trial.results(pytorch, "cpu", theirs[0])
            results = trial.results(lamina, device, ours[0])
        for actual, expected in zip(results, expectations, strict=True):
            dtype = dtype_name(expected)
            assert dtype_name(actual) == dtype, str(trial)
            trial.assert_close(to_array(actual), to_array(expected), dtype, "result")


@pytest.mark.parametrize("case", [c for c in CASES if c.values[0].gradient])
def test_jvp_agrees_with_finite_differences(case, trials, device):
    trial = trials[0]
    if not trial.variables or not (given := trial.probe(lamina, device)):
        return
    directions = [
        trial.weight(trial.arrays[position].shape) / (position + 1) for position in trial.variables
    ]

    def run(*variables):
        inputs = list(given[0])
        for position, variable in zip(trial.variables, variables, strict=True):
            inputs[position] = variable
        return trial.results(lamina, device, inputs)

    _, tangents = lamina.compile(lamina.func.jvp, fullgraph=case.one_graph)(
        run,
        tuple(given[0][position].detach() for position in trial.variables),
        tuple(to_tensor(lamina, each, "complex128", trial.layout, device) for each in directions),
    )
    for number, tangent in enumerate(tangents):
        if tangent.dtype not in (lamina.complex128, lamina.float64):
            continue
        expected = sum(
            trial.slope(lambda arrays, i=number: trial.reference(arrays)[i], position, direction)
            for position, direction in zip(trial.variables, directions, strict=True)
        )
        scale = 1 + np.abs(expected).max(initial=0)
        np.testing.assert_allclose(to_array(tangent), expected, 1e-5, 1e-5 * scale, equal_nan=False)
