"""Runs every case under `vmap`, against a loop over its samples, and under `jvp`, against finite
differences. Eager mode compiles each part of a composite alone, so it is left to `--exhaustive`."""

import copy
import zlib

import numpy as np
import pytest

import lamina

from .harness import as_list, dtype_name, rounded, to_array, to_tensor, trials_of
from .suite import full_precision, named_entries
from .table import FLOATS

CASES = [pytest.param(case, id=name) for name, case in named_entries("CASES")]
MODES = ["graph", pytest.param("eager", marks=pytest.mark.only_with("exhaustive"))]
SAMPLES = 2


def in_mode(mode, case, function):
    return lamina.compile(function, fullgraph=case.one_graph) if mode == "graph" else function


def another_sample(trial, varying):
    """The trial with new values for the inputs at these positions."""
    other = copy.copy(trial)
    other.arrays = [
        rounded(each.draw(trial.rng, dtype), dtype) if position in varying else array
        for position, (each, dtype, array) in enumerate(
            zip(trial.inputs, trial.dtypes, trial.arrays, strict=True)
        )
    ]
    other.expected = other.reference(other.arrays)
    return other


def ways_to_batch(trial, exhaustive):
    """All inputs, or one alone. Without `exhaustive`, each case takes one of the ways."""
    everything = tuple(range(len(trial.inputs)))
    ways = list(dict.fromkeys([everything, *[(position,) for position in everything]]))
    return ways if exhaustive else [ways[zlib.crc32(trial.case.name.encode()) % len(ways)]]


def check_batch(trial, varying, mode, device):
    samples = [trial, *[another_sample(trial, varying) for _ in range(SAMPLES - 1)]]
    given = [sample.tensors(lamina, device) for sample in samples]
    inputs, weights = given[0]
    for position in varying:
        inputs[position] = lamina.stack([each[position] for each, _ in given], -1).detach()
        inputs[position].requires_grad_(position in trial.variables)
    dims = [-1 if position in varying else None for position in range(len(inputs))]

    def run(_, inputs):
        results, gradients = trial.run(lamina, device, inputs, weights)
        return results, [[] if each is None else [each] for each in gradients]

    mapped = in_mode(mode, trial.case, lamina.vmap(run, (0, dims), randomness="different"))
    try:
        with full_precision():
            results, gradients = mapped(lamina.empty(SAMPLES), inputs)
    except RuntimeError as error:
        # A shape that depends on data may differ between samples.
        if trial.case.one_graph or "has a value for each sample" not in str(error):
            raise
        return
    for i, sample in enumerate(samples):
        sample.check_results([each[i] for each in results], device)
        sample.check_gradients([each[0][i] if each else None for each in gradients])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES)
def test_vmap_agrees_with_a_loop(case, mode, device, request):
    exhaustive = request.config.getoption("exhaustive")
    trials = trials_of(case, exhaustive=False)
    for trial in trials if exhaustive else trials[:1]:
        for varying in ways_to_batch(trial, exhaustive):
            check_batch(trial, varying, mode, device)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "case", [c for c in CASES if c.values[0].gradient and "float64" in c.values[0].dtypes]
)
def test_jvp_agrees_with_finite_differences(case, mode, device):
    trial = trials_of(case, exhaustive=False)[0]
    if not trial.variables:
        return
    inputs = [each.detach() for each in trial.tensors(lamina, device)[0]]
    directions = [trial.rng.standard_normal(trial.arrays[i].shape) for i in trial.variables]

    def run(*variables):
        given = list(inputs)
        for position, variable in zip(trial.variables, variables, strict=True):
            given[position] = variable
        with lamina.device(device):
            return as_list(case.run(lamina, *given))

    results, tangents = in_mode(mode, case, lamina.func.jvp)(
        run,
        tuple(inputs[position] for position in trial.variables),
        tuple(to_tensor(lamina, each, "float64", trial.layout, device) for each in directions),
    )
    trial.check_results(results, device)
    for number, (result, tangent) in enumerate(zip(results, tangents, strict=True)):
        assert (tangent.shape, tangent.dtype) == (result.shape, result.dtype), str(trial)
        if dtype_name(result) not in FLOATS:
            continue
        expected = sum(
            trial.slope(lambda arrays, i=number: trial.reference(arrays)[i], position, direction)
            for position, direction in zip(trial.variables, directions, strict=True)
        )
        tolerance = 1e-5 if result.dtype is lamina.float64 else 2e-2
        np.testing.assert_allclose(
            to_array(tangent),
            expected,
            rtol=tolerance,
            atol=tolerance * (1 + np.abs(expected).max(initial=0)),
            equal_nan=False,
            err_msg=f"tangent {number} of {trial}",
        )
