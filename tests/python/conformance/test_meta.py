"""Runs every case on "meta", where results and gradients must look as they do on the CPU."""

import pytest

import lamina

from .harness import trials_of
from .suite import MODES, named_entries

# `transfer` moves its values to a real device.
CASES = [pytest.param(e, id=name) for name, e in named_entries("CASES") if e.name != "transfer"]


def outline(outcome):
    return [
        None if each is None else (each.shape, each.dtype, each.stride(), each.requires_grad)
        for tensors in outcome
        for each in tensors
    ]


@pytest.mark.parametrize("case", CASES)
def test_meta_agrees_with_the_cpu(case, request):
    for trial in trials_of(case, request.config.getoption("exhaustive")):
        expected = outline(trial.run(lamina, "cpu", *trial.tensors(lamina, "cpu")))
        for mode in MODES:
            run = trial.run
            if mode == "graph":
                run = lamina.compile(run, fullgraph=case.one_graph)
            try:
                outcome = run(lamina, "meta", *trial.tensors(lamina, "meta"))
            except RuntimeError as error:
                # Only a shape that depends on data needs values.
                if case.one_graph or "meta tensor" not in str(error):
                    raise
                continue
            assert outline(outcome) == expected, f"{trial}, {mode}"
            assert all(each.is_meta for each in outcome[0]), f"{trial}, {mode}"
