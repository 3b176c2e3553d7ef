"""Python that runs ahead, in an untaken arm or after an op that fails, leaves no trace.

PYTEST_DONT_REWRITE, since an `assert` is staged only if the bytecode is that of its source.
"""

import collections
import contextlib
import functools
import gc
import itertools
import operator
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lamina
from lamina import nn, tensor
from lamina._capture._cpython import Action, v312
from lamina._core._marks import pure, unwatched
from lamina.utils.checkpoint import checkpoint
from tests.python.graph.python_state import State
from tests.python.graph.support import plain

TOTAL = 0


def fail_late(x):
    """Too far from the inputs to be checked on the spot."""
    return x[lamina.arange(100_000).sum()]


def new_state():
    state = State()
    state.vector = tensor([1.0, 2.0, 3.0])
    state.renew([tensor([float(k)] * 3) for k in range(3)])
    state.weight = nn.Parameter(lamina.ones(2))
    state.local, state.bytes = threading.local(), bytearray(2)
    state.tags.update([1, 9])
    state.log += [3, 1, 2]
    return state


def observed(state):
    settings = [lamina.is_grad_enabled(), lamina.get_default_dtype(), lamina.get_default_device()]
    weight = state.weight
    others = [vars(state.local), bytes(state.bytes), weight.requires_grad, weight.shape, TOTAL]
    order = [list(each) for each in (state.batch, state.ordered, vars(state), vars(state.module))]
    return plain([state.tensors(), state.observed(), settings, others, order, lamina.rand(1)])


def add_to_total(state):
    global TOTAL
    TOTAL += 1


def assign(owner, name, value):
    owner.value, (owner.__dict__)[name] = value, value


def in_section(state):
    with state.section():
        state.calls += 1


def leave_a_generator(state):
    def steps():
        with state.section():
            yield 1
            yield 2

    next(steps())


def change_a_view(state):
    window = state.array[2:]
    window += 1


def enter_by_hand(state):
    lamina.no_grad().__enter__()


def make_a_finalizer(state):
    class Noisy:
        def __del__(self):
            state.log.append("finalized")

    Noisy()


UNDONE = {
    "append": lambda s: s.log.append(1),
    "sort": lambda s: s.log.sort(),
    "slice": lambda s: operator.setitem(s.log, slice(1, None), [7]),
    "list +=": lambda s: s.log.__iadd__([7]),
    "entry": lambda s: s.batch.update(y=1, w=2),
    "removed entry": lambda s: s.batch.pop("x"),
    "cleared dict": lambda s: s.batch.clear(),
    "order": lambda s: s.ordered.move_to_end("x"),
    "deque": lambda s: s.queue.append(1),
    "set": lambda s: s.tags.add(17),
    "Counter": lambda s: s.counts.update(["a", "b", "a"]),
    "set.update": lambda s: s.tags.update([17, 9]),
    "pop": lambda s: (s.log.pop(0), s.log.append(5), s.log.insert(1, 6), s.queue.popleft()),
    "proxy": lambda s: types.MappingProxyType(s.groups)["new"],
    "own array": lambda s: np.linspace(0, 1, 3).fill(2),
    "defaultdict": lambda s: s.groups["new"],
    "attribute dict": lambda s: setattr(s.dots, "count", 5),
    "list subclass": lambda s: s.stack.push(1),
    "slot": lambda s: setattr(s.slots, "count", 5),
    "class attribute": lambda s: setattr(s.kind, "count", 5),
    "thread-local": lambda s: assign(s.local, "other", 5),
    "deleted attribute": lambda s: delattr(s, "bytes") or setattr(s, "bytes", b"x"),
    "property": lambda s: s.ticket,
    "cached_property": lambda s: s.cached,
    "global": add_to_total,
    "iterator in Python": lambda s: next(s.cursor),
    "eval": lambda s: s.module.eval(),
    "buffer": lambda s: setattr(s.module, "vector", lamina.ones(1)),
    "new child": lambda s: s.module.append(nn.ReLU()),
    "requires_grad": lambda s: s.weight.requires_grad_(False),
    "data": lambda s: setattr(s.weight, "data", lamina.ones(5)),
    "seed": lambda s: lamina.manual_seed(7),
    "default device": lambda s: lamina.set_default_device("cpu:1"),
}
WAITING = {
    "next": lambda s: next(s.stream),
    "generator": lambda s: sum(s.generator),
    "zip": lambda s: list(zip(range(2), s.stream, strict=False)),
    "chain": lambda s: list(itertools.chain.from_iterable([s.stream])),
    "iterators in a list": lambda s: list(map(list, [s.stream])),
    "pair": lambda s: dict([itertools.islice(s.stream, 2)]),
    "%": lambda s: "%(new)s" % s.groups,  # noqa: UP031
    "itemgetter": lambda s: list(map(operator.itemgetter("new"), [s.groups])),
    "spread": lambda s: (lambda *items: None)(*s.stream),
    "contains": lambda s: None in map(id, s.stream),
    "callback": lambda s: list(map(s.log.append, [1])),
    "key": lambda s: sorted([1], key=functools.partial(s.log.insert, 0)),
    "view": change_a_view,
    "out by position": lambda s: np.round(np.ones(4), 0, s.array),
    "out": lambda s: np.add(s.array, 1, out=s.array),
    "bytearray": lambda s: s.bytes.append(1),
    "print": lambda s: print(1, file=s.output),
    "default dtype": lambda s: lamina.set_default_dtype(lamina.float64),
    "grad mode": lambda s: lamina.set_grad_enabled(False),
    "__enter__": enter_by_hand,
    "context manager": in_section,
    "suspended generator": leave_a_generator,
    "finalizer": make_a_finalizer,
}
EFFECTS = UNDONE | WAITING


@pytest.fixture(autouse=True)
def settings():
    yield
    lamina.set_grad_enabled(True)
    lamina.set_default_dtype(lamina.float32)
    lamina.set_default_device(None)


def state_after(function):
    global TOTAL
    TOTAL, state = 0, new_state()
    lamina.manual_seed(0)
    with contextlib.suppress(IndexError):
        function(tensor([1.0, 2.0]), state)
    gc.collect(1)
    return observed(state)


@pytest.mark.parametrize("name", EFFECTS)
def test_an_arm_that_is_not_taken_does_nothing(name):
    def function(x, state):
        if x.sum() > 100:
            EFFECTS[name](state)

    assert state_after(lamina.compile(function)) == state_after(function)


@pytest.mark.parametrize("name", EFFECTS)
def test_nothing_happens_after_an_op_that_fails(name):
    def function(x, state):
        fail_late(x)
        EFFECTS[name](state)

    compiled = lamina.compile(function, fullgraph=name in UNDONE)
    assert state_after(compiled) == state_after(function)


@pytest.mark.parametrize("name", EFFECTS)
def test_it_happens_once_before_an_op_that_fails(name):
    def function(x, state):
        x[lamina.arange(100_000).sum() * 0]
        EFFECTS[name](state)
        fail_late(x)

    graph = state_after(lamina.compile(function))
    lamina.set_grad_enabled(True)
    lamina.set_default_dtype(lamina.float32)
    lamina.set_default_device(None)
    assert graph == state_after(function)


def test_a_handler_that_is_entered_after_the_op_never_sees_its_error():
    def function(x, state):
        value = fail_late(x)
        try:
            value.item()
        except BaseException:
            state.log.append("caught")
        finally:
            state.log.append("finally")

    assert state_after(lamina.compile(function)) == state_after(function)


class Stop(BaseException):
    pass


def raising_functions():
    """Each changes something, or puts it into the exception, before it raises on a tensor."""
    notes, seen = [], {"count": 0}

    def to_a_closure(x):
        if x.sum() > 0:
            notes.append("raised")
            seen["count"] += 1
            raise ValueError

    def list_in_the_exception(x):
        errors = []
        if x.sum() > 0:
            errors.append("positive")
            raise ValueError(errors)

    def tensors_of_an_iteration(x):
        while x.sum() > -9:
            x = x + x.sum().sign()
            if x.sum() > 5:
                raise ValueError(x)

    def variable_of_a_closure(x):
        notes.append(lambda: x)
        while x.sum() > -9:
            x = x + x.sum().sign()
            assert x.sum() < 5

    def no_exception_subclass(x):
        if x.sum() > 0:
            raise Stop

    def stop_in_a_generator(x):
        def parts():
            if x.sum() > 0:
                raise StopIteration
            yield x

        return list(parts())

    functions = [to_a_closure, list_in_the_exception, tensors_of_an_iteration]
    functions += [variable_of_a_closure, no_exception_subclass, stop_in_a_generator]
    return {function.__name__: function for function in functions}, notes, seen


@pytest.mark.parametrize("name", raising_functions()[0])
def test_what_an_arm_does_before_it_raises_stands(name):
    def outcome(wrap, value):
        functions, notes, seen = raising_functions()
        try:
            result = wrap(functions[name])(tensor([value]))
        except BaseException as error:
            result = type(error).__name__, None if type(error) is AssertionError else error.args
        return plain([result, [note() if callable(note) else note for note in notes], seen])

    for value in (1.0, -1.0):
        assert outcome(lamina.compile, value) == outcome(lambda same: same, value)


def test_an_object_that_is_dropped_after_a_passing_check_ends_there():
    class Plain:
        pass

    class Finalized:
        def __del__(self):
            log.append("finalized")

    @lamina.compile
    def function(x, holder):
        assert (x * lamina.ones(100_000)).sum() > 0
        reference = weakref.ref(holder.plain)
        holder.plain = None
        log.append(reference())
        assert (x * lamina.ones(100_000)).sum() > 0
        holder.finalized = None
        log.append(weakref.ref(Plain())())

    log = []
    function(tensor(1.0), types.SimpleNamespace(plain=Plain(), finalized=Finalized()))
    assert log == [None, "finalized", None]


@pytest.mark.parametrize("kind", [list, collections.deque])
@pytest.mark.parametrize("is_in_an_arm", [False, True])
def test_what_another_thread_appends_meanwhile_stays(kind, is_in_an_arm):
    @unwatched
    def let_the_other_append():
        pool.submit(items.append, "theirs").result()

    def use():
        items.append("ours")
        items.pop(0) if kind is list else items.popleft()
        let_the_other_append()

    @lamina.compile
    def function(x):
        if is_in_an_arm and x.sum() > 9:
            use()
        fail_late(x)
        use()

    items = kind(["first"])
    with ThreadPoolExecutor(1) as pool, pytest.raises(IndexError):
        pool.submit(int)
        function(tensor([1.0]))
    assert list(items) == ["first", "theirs"]


def test_the_error_ends_the_generator_that_it_passes_through():
    def outcome(wrap):
        steps = (fail_late(tensor([1.0])) for _ in range(3))

        def function():
            own = (fail_late(tensor([1.0])) for _ in range(3))
            kept.append(own)
            next(own)

        kept = [steps]
        for call in (function, lambda: next(steps)):
            with pytest.raises(IndexError):
                wrap(call)()
        return [list(each) for each in kept]

    assert outcome(lamina.compile) == outcome(lambda same: same) == [[], []]


def test_a_late_error_inside_set_grad_enabled_restores_the_mode():
    @lamina.compile
    def function(x):
        fail_late(x)
        with lamina.set_grad_enabled(False):
            print(end="")

    with lamina.enable_grad():
        with pytest.raises(IndexError):
            function(lamina.ones(2))
        assert lamina.is_grad_enabled()


def test_a_hook_that_is_added_after_a_late_error_is_removed_again():
    log, weight, tags = [], lamina.ones(2, requires_grad=True), {1, 2}

    @lamina.compile(fullgraph=True)
    def step():
        fail_late(weight)
        weight.register_hook(lambda grad: log.append("hook"))
        tags.clear()

    with pytest.raises(IndexError):
        step()
    weight.sum().backward()
    assert (log, tags) == ([], {1, 2})


def test_what_hooks_and_functions_do_in_the_backward_pass_is_undone():
    class Counted(lamina.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            log.append("function")
            return grad

    log, weight = [], lamina.ones(2, requires_grad=True)
    weight.register_hook(lambda grad: log.append("hook"))

    @lamina.compile(fullgraph=True)
    def step():
        loss = Counted.apply(weight).sum()
        fail_late(weight)
        loss.backward()

    with pytest.raises(IndexError):
        step()
    assert (log, weight.grad) == ([], None)


def test_a_write_that_never_happened_does_not_invalidate_a_gradient():
    weight, factor = lamina.ones(2, requires_grad=True), tensor([2.0, 3.0])
    loss = (weight * factor).sum()
    with pytest.raises(IndexError):
        lamina.compile(lambda: (fail_late(factor), factor.mul_(weight)), fullgraph=True)()
    loss.backward()
    assert (weight.grad.tolist(), factor.requires_grad) == ([2, 3], False)


def test_a_finalizer_is_no_part_of_the_call():
    class Report:
        def __del__(self):
            seen.append(total.item())

    seen, total = [], tensor(0.0)

    @lamina.compile(fullgraph=True)
    def function(x, reports):
        total.add_(1)
        report = reports.pop()
        fail_late(x)
        del report
        total.add_(1)

    with pytest.raises(IndexError):
        function(tensor([1.0]), [Report()])
    assert (seen, total.item()) == ([1], 1)


SOURCE = "def _reserve_draws(log):\n    log.append(1)\n"


@pytest.mark.parametrize(
    "module", [lamina.random, lamina._core._types, lamina.nn.functional, lamina.compiler, np, types]
)
def test_no_file_or_name_makes_a_function_count_as_pure(module):
    namespace = dict(vars(module))
    exec(compile(SOURCE, module.__file__, "exec"), namespace)
    assert effects_of_untaken(namespace["_reserve_draws"]) == []


def test_only_a_mark_does_and_a_copy_of_the_code_has_none():
    marked = pure(lambda log: log.append(1))
    assert effects_of_untaken(marked) == [1]
    assert effects_of_untaken(types.FunctionType(marked.__code__.replace(), {})) == []


def test_a_native_function_that_is_not_listed_waits():
    compiled = lamina.compile(lambda x: lamina._C.counters() if x.sum() > 9 else None)
    compiled(lamina.ones(1))
    assert "counters`, and that cannot be undone" in lamina.explain(compiled)


def effects_of_untaken(function):
    log = []
    lamina.compile(lambda x: function(log) if x.sum() > 9 else None)(lamina.ones(1))
    return log


def test_an_unknown_instruction_declines(monkeypatch):
    monkeypatch.delitem(v312._BY_NAME, "UNARY_INVERT")
    compiled = lamina.compile(lambda x, k: x * ~k if x.sum() > 0 else x)
    for _ in range(10):
        assert compiled(lamina.ones(1), 1).item() == -2
    assert "it has the instruction UNARY_INVERT" in lamina.explain(compiled)


@pytest.mark.parametrize("module", [collections, contextlib, functools, threading, weakref])
def test_the_depth_of_the_stack_is_the_compilers(module):
    with open(module.__file__, "rb") as source:
        pending = [compile(source.read(), module.__file__, "exec")]
    while pending:
        code = pending.pop()
        pending += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        instructions = v312.decode(code).instructions.values()
        ends = [each.end for each in instructions if each.action is not Action.UNKNOWN]
        assert min(ends) == instructions.mapping[0].end
        assert max(each.end for each in instructions) - min(ends) == code.co_stacksize


def test_nothing_runs_ahead_where_it_cannot_be_watched():
    def function(x, state):
        if x.sum() > 100:
            state.calls += 1
        fail_late(x)
        state.calls += 1

    with contextlib.ExitStack() as stack:
        for tool in (3, 4, 5):
            sys.monitoring.use_tool_id(tool, "test")
            stack.callback(sys.monitoring.free_tool_id, tool)
        assert state_after(lamina.compile(function)) == state_after(function)


def test_it_is_watched_under_a_tracer_too():
    def function(x, state):
        if x.sum() > 100:
            state.log.append(1)
        fail_late(x)
        state.calls += 1

    def tracer(frame, *_):
        frame.f_trace_opcodes = True
        return tracer

    compiled, earlier = lamina.compile(function), sys.gettrace()
    sys.settrace(tracer)
    try:
        graph = state_after(compiled)
    finally:
        sys.settrace(earlier)
    assert graph == state_after(function)


@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_a_whole_step_after_an_assertion_is_one_graph(kind):
    def train(wrap):
        lamina.manual_seed(0)
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        model = nn.ModuleList([nn.Embedding(5, 4), layer, nn.LSTM(4, 4), nn.BatchNorm1d(3)])
        model[1].register_forward_hook(lambda _, __, output: output * 2)
        optimizer = getattr(lamina.optim, kind)(model.parameters(), lr=0.01)
        schedule = lamina.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
        scaler, average = lamina.GradScaler("cpu"), lamina.optim.swa_utils.AveragedModel(model)

        @wrap
        def step(tokens, scale):
            assert (scale * lamina.ones(100_000)).sum() > 0
            optimizer.zero_grad()
            with lamina.profiler.record_function("forward"), lamina.set_grad_enabled(True):
                hidden = checkpoint(model[1], model[0](tokens), use_reentrant=False)
                loss = model[3](model[2](hidden)[0]).square().mean()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            average.update_parameters(model)

        for scale in (1, -1, 1):
            with contextlib.suppress(AssertionError):
                step(lamina.arange(6).view(2, 3) % 5, scale)
        counts = [schedule.last_epoch, average.n_averaged, model[3].num_batches_tracked]
        return plain([counts, lamina.rand(1)]), model[0].weight

    (graph, weight), (eager, expected) = train(lamina.compile(fullgraph=True)), train(lambda f: f)
    assert graph == eager and lamina.allclose(weight, expected, atol=1e-3)
