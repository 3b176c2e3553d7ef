"""Runs every entry of the `cases_*.py` files beside this one."""

import re

import pytest

import lamina

from .harness import dtype_name, to_array, trials_of
from .suite import MODES, check_case, check_error, full_precision, named_entries


def entries(listing):
    return [pytest.param(entry, id=name) for name, entry in named_entries(listing)]


@pytest.fixture
def trials(case, request):
    return trials_of(case, request.config.getoption("exhaustive"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", entries("CASES"))
def test_values_and_gradients(case, trials, mode, device):
    check_case(case, trials, mode, device)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("error", entries("ERRORS"))
def test_errors(error, mode, device):
    check_error(error, mode, device)


def is_stageable(case):
    """`bernoulli` draws and then may raise, and adaptive `roi_align` reads its boxes."""
    return case.one_graph and not re.match(r"bernoulli|roi_align_[\d.]+_-1", case.name)


@pytest.mark.parametrize("case", [c for c in entries("CASES") if is_stageable(c.values[0])])
def test_it_can_be_staged_in_an_arm(case):
    """So none of the Python behind it has an effect that cannot be undone."""

    def run():
        case.run(lamina, *[each.clone() for each in inputs])

    @lamina.compile(fullgraph=True)
    def function(flag):
        if flag.logical_not():
            run()
        else:
            run()
        return flag

    inputs, _ = trials_of(case, False)[0].tensors(lamina, "cpu")
    run()  # It may import a module.
    assert function(lamina.tensor(True)).item()


@pytest.mark.only_with("exhaustive")
@pytest.mark.parametrize("case", entries("CASES"))
def test_second_derivatives(case, trials, device):
    for trial in trials:
        if trial.variables:
            trial.check_second_derivatives(lamina, device)


@pytest.mark.only_with("against_pytorch")
@pytest.mark.parametrize("case", [c for c in entries("CASES") if not c.values[0].pytorch_differs])
def test_pytorch_agrees(case, trials, device, pytorch):
    compared = 0
    for trial in trials:
        try:
            theirs = trial.run(pytorch, "cpu", *trial.tensors(pytorch, "cpu"))
        except (RuntimeError, NotImplementedError) as error:
            if "not implemented for" in str(error) and trial.dtype not in ("float32", "float64"):
                continue
            raise
        with full_precision():
            ours = trial.run(lamina, device, *trial.tensors(lamina, device))
        compared += 1
        for what, own, reference in zip(("result", "gradient"), ours, theirs, strict=True):
            for actual, expected in zip(own, reference, strict=True):
                assert (actual is None) == (expected is None), f"{what} of {trial}"
                if actual is not None:
                    dtype = dtype_name(expected)
                    assert dtype_name(actual) == dtype, f"{what} of {trial}"
                    trial.assert_close(to_array(actual), to_array(expected), dtype, what)
    assert compared


@pytest.mark.only_with("against_pytorch")
@pytest.mark.parametrize("error", [e for e in entries("ERRORS") if not e.values[0].pytorch_differs])
def test_pytorch_raises_alike(error, pytorch):
    with pytest.raises(error.exception):
        error.run(pytorch)
