"""Runs the programs of `python_programs` in graph mode and in eager mode, and compares them.

For a long run, which prints each failing program cut down to the statements that matter:

    ./dev run python -m tests.python.graph.against_eager FIRST_SEED COUNT
"""

import contextlib
import dataclasses
import faulthandler
import itertools
import signal
import sys

import numpy as np

import lamina
from tests.python.graph.python_programs import generate
from tests.python.graph.python_state import State

CALLS = 4
PATIENCE = 300  # Seconds for one program, after which it counts as hanging.
TOLERANCE = 1e-9


def tensors_in(value):
    if isinstance(value, lamina.Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, list | tuple | dict)
    return [tensor for item in items for tensor in tensors_in(item)] if is_container else []


def loss_of(result):
    terms = [t for t in tensors_in(result) if t.requires_grad]
    return sum((term * (k + 1)).sum() for k, term in enumerate(terms))


class Runner:
    """Calls one program again and again in one mode, and changes its state in between."""

    def __init__(self, program, compiled):
        self.program, self.module, self.state = program, program.load(), State()
        self.step = lamina.compile(self._step, disable=not compiled)

    def _step(self, *arguments):
        result = self.module["program"](lamina, *arguments, self.state)
        if self.program.backward == "inside" and not isinstance(loss := loss_of(result), int):
            loss.backward()
        return result

    def __call__(self, call):
        """All that a caller can observe of one call."""
        random = np.random.default_rng([self.program.seed, call])
        leaves = [
            lamina.tensor(random.uniform(-1, 1, shape), requires_grad=bool(self.program.backward))
            for shape in [3] * 9 + [(4, 3)]
        ]
        a, b, vector, *others, table = (leaf.clone() for leaf in leaves)
        xs = others[:3]
        if random.random() < 0.2:
            b, xs[0] = xs[1], table[0]
        index = lamina.tensor(int(random.choice([0, 1, 1, 2, 2, 3, 5])))
        state = self.state
        state.vector, state.flag = vector, bool(random.integers(2))
        state.position, state.scale = int(random.integers(3)), float(random.choice([0.5, -0.25]))
        state.links = lamina.tensor(random.permutation(3))
        state.renew(others[3:])
        lamina.manual_seed(call)
        with self._surroundings() as settings:
            result = self._outcome(a, b, index, xs, table)
        state.check_sightings()
        return {
            "result": result,
            "arguments": [a, b, index, xs, table, state.links],
            "tensors": state.tensors(),
            "state": [*state.observed(), self.module["total"]],
            "settings": [*settings, lamina.rand(1)],
            "gradients": [leaf.grad for leaf in leaves],
        }

    def _outcome(self, *arguments):
        try:
            result = self.step(*arguments)
            if self.program.backward == "outside" and not isinstance(loss := loss_of(result), int):
                loss.backward()
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt) and not self.state.interrupts:
                raise
            is_users = isinstance(error, ValueError | AssertionError)
            return [type(error).__name__, error.args if is_users else None]
        return result

    @contextlib.contextmanager
    def _surroundings(self):
        """Gives a list that gets the settings which the call has left."""
        settings, handlers = [], {}
        if "signal" in "".join(self.program.body):
            handlers[signal.SIGUSR1] = signal.signal(signal.SIGUSR1, self.state.on_signal)
            handlers[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield settings
        finally:
            settings += [lamina.is_grad_enabled(), lamina.is_autocast_enabled("cpu")]
            settings += [lamina.get_default_dtype(), lamina.get_default_device()]
            lamina.set_grad_enabled(True)
            lamina.set_default_dtype(lamina.float32)
            lamina.set_default_device(None)
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _compare(actual, expected, at):
    assert type(actual) is type(expected), f"{at}: {actual!r}, not {expected!r}"
    if isinstance(expected, lamina.Tensor):
        facts = [(t.dtype, t.shape, t.requires_grad, vars(t)) for t in (actual, expected)]
        assert facts[0] == facts[1], f"{at}: {facts[0]}, not {facts[1]}"
        values = [t.tolist() for t in (actual, expected)]
        if values[0] != values[1]:
            np.testing.assert_allclose(*values, rtol=TOLERANCE, atol=TOLERANCE, err_msg=at)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), f"{at}: other keys"
        for key in expected:
            _compare(actual[key], expected[key], f"{at}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), f"{at}: {actual!r}, not {expected!r}"
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            _compare(*pair, f"{at}[{position}]")
    else:
        assert actual == expected, f"{at}: {actual!r}, not {expected!r}"


def _sharing(observed):
    """Which tensors are one object, and which others share memory."""
    tensors = tensors_in([observed[part] for part in ("result", "arguments", "tensors", "state")])
    firsts = {}
    identities = [firsts.setdefault(id(tensor), (i, tensor))[0] for i, tensor in enumerate(tensors)]
    pairs = itertools.combinations([(i, each.detach().numpy()) for i, each in firsts.values()], 2)
    return identities, [(i, j) for (i, a), (j, b) in pairs if np.shares_memory(a, b)]


def check(program):
    """Raises unless the modes agree. Returns whether the program never broke its graph."""
    run_eagerly, run_graph = Runner(program, compiled=False), Runner(program, compiled=True)
    for call in range(CALLS):
        eager, graph = run_eagerly(call), run_graph(call)
        _compare(graph, eager, f"call {call}")
        _compare(_sharing(graph), _sharing(eager), f"call {call}: the tensors that share memory")
    is_whole = "broke" not in lamina.explain(run_graph.step)
    if "state.signal()" in "".join(program.body):
        # After Ctrl-C the counters must agree, and every tensor must have a value.
        run_graph.state.interrupts = True
        for tensor in tensors_in(run_graph(CALLS)):
            tensor.tolist()
    return is_whole


def _failure(program):
    try:
        check(program)
    except Exception as error:
        return error
    return None


def _smaller_bodies(body):
    """Each body with one line gone, and whatever is nested in it."""
    lines = "\n".join(body).splitlines()
    depths = [len(line) - len(line.lstrip()) for line in lines]
    for first in reversed(range(len(lines))):
        ends = (end for end in range(first + 1, len(lines)) if depths[end] <= depths[first])
        if not lines[first].lstrip().startswith(("n", "if n", "own")):  # Loops end thanks to these.
            yield lines[:first] + lines[next(ends, len(lines)) :]


def shrink(program, error):
    """Drops the statements without which the program fails in the same way."""
    for body in _smaller_bodies(program.body):
        smaller = dataclasses.replace(program, body=body)
        if type(failure := _failure(smaller)) is type(error):
            return shrink(smaller, failure)
    return program, error


def main(first_seed, count):
    failures = whole = 0
    for done, seed in enumerate(range(first_seed, first_seed + count), 1):
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        program = generate(seed)
        try:
            whole += check(program)
        except Exception as error:
            failures += 1
            program, shown = shrink(program, error)
            print(f"{program}{type(shown).__name__}: {shown}\n", flush=True)
        if done % 500 == 0 or done == count:
            tally = f"{failures} of {done} programs from seed {first_seed} failed"
            print(f"{tally}; {whole} never broke", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
