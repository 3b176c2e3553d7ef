"""Keeps the suite whole: an op that the package starts to call needs a case."""

import contextlib
import re
import sys
from pathlib import Path

import lamina
from lamina import _C

from .harness import trials_of
from .suite import TABLES

# Their ops update state over several steps, and are tested with the training loop.
STATEFUL_PACKAGES = {"amp", "optim"}
# Tested in tests/python/devices.
NEED_SEVERAL_GPUS = {"fan_in", "fan_out"}
# Only a compiled call reaches it. Tested in tests/python/graph/test_traced_indices.py.
NEED_A_PENDING_INDEX = {"position"}
# PyTorch has no such functions. Tested in tests/python/nn/test_quantize.py.
NEED_CODES = {"dequantize", "quantized_linear"}
# Tested in tests/python/contraction.
CONTRACTIONS = {"recurrence", "widening_gemm"}


def ops_named_in_python():
    root = Path(lamina.__file__).parent
    sources = (
        p for p in root.rglob("*.py") if p.relative_to(root).parts[0] not in STATEFUL_PACKAGES
    )
    pattern = re.compile(r'(?:\bops\.|\b_unary\("|\b_binary\(")(\w+)')
    names = {name for path in sources for name in pattern.findall(path.read_text())}
    return (
        (names & set(dir(_C.ops)))
        - NEED_SEVERAL_GPUS
        - NEED_A_PENDING_INDEX
        - NEED_CODES
        - CONTRACTIONS
    )


@contextlib.contextmanager
def recording_ops():
    called = set()
    monitoring = sys.monitoring
    tool = next(tool for tool in range(6) if monitoring.get_tool(tool) is None)

    def record(code, offset, function, first_argument):
        for candidate in (function, getattr(function, "__self__", None), first_argument):
            if type(candidate) is _C.Op:
                called.add(candidate.name)

    monitoring.use_tool_id(tool, "conformance")
    monitoring.register_callback(tool, monitoring.events.CALL, record)
    monitoring.set_events(tool, monitoring.events.CALL)
    try:
        with lamina.profiler.profile() as profile:  # An operator reaches its op without a call.
            yield called
        called.update(event.name for event in profile.events())
    finally:
        monitoring.set_events(tool, monitoring.events.NO_EVENTS)
        monitoring.free_tool_id(tool)


def test_some_case_reaches_every_op_that_python_calls():
    trials = [trials_of(case, exhaustive=False)[0] for table in TABLES for case in table.CASES]
    tensors = [trial.tensors(lamina, "cpu")[0] for trial in trials]
    with recording_ops() as called:
        for trial, inputs in zip(trials, tensors, strict=True):
            trial.case.run(lamina, *inputs)
    assert sorted(ops_named_in_python() - called) == []
