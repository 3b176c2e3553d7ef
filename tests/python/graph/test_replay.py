"""Steady calls skip their Python, and yet see every change that eager mode would see."""

import collections
import contextlib
import dataclasses
import functools
import gc
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import lamina
from lamina import nn
from tests.python.graph.replaying import STEADY, assert_replays, batch, replays
from tests.python.graph.support import counting, plain, training_step

SCALE = 1.0


def shifted(x, by=0.0, *, times=1.0):
    return (x + by) * times


class Training:
    """A step that uses every kind of outside state, and that shares none with another."""

    def __init__(self):
        class Base(nn.Module):
            gain = 1.0

            def activation(self, x):
                return x.relu()

        class Net(Base):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
                self.head = nn.Linear(3, 3)
                self.register_buffer("offset", lamina.zeros(3))
                self.factors = [1.0, 1.0]
                self.options = {"bias": 0.0}
                self.flags = set()
                self.order = collections.OrderedDict(double=lambda x: x * 2, more=lambda x: x + 1)
                self.layer0 = 1.0
                self._temperature = 1.0

            @property
            def temperature(self):
                return self._temperature

            def forward(self, x):
                x = self.activation(self.body(x.to(self.offset))) * self.gain + self.offset
                for factor in self.factors:
                    x = x * factor
                for function in self.order.values():
                    x = function(x)
                if "negate" in self.flags:
                    x = -x
                x = x * getattr(self, "extra", 1.0) + self.options["bias"]
                return shifted(self.head(x)) / self.temperature * SCALE

        lamina.manual_seed(0)
        self.base, self.model = Base, Net()
        self.optimizer = lamina.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)
        self.config = types.SimpleNamespace(weight=1.0)
        self.context = contextlib.nullcontext
        self.batch = batch
        smoothing = 0.0

        def set_smoothing(value):
            nonlocal smoothing
            smoothing = value

        def step(inputs, labels):
            self.optimizer.zero_grad()
            logits = self.model(inputs)
            loss = nn.functional.cross_entropy(logits, labels.to(logits.device)) + smoothing
            if loss.requires_grad:
                (loss * self.config.weight).backward()
            self.optimizer.step()
            return loss.detach()

        self.set_smoothing, self.step = set_smoothing, step

    def run(self, step, seed):
        try:
            with self.context():
                result = step(*self.batch(seed))
        except (IndexError, RuntimeError) as error:
            result = type(error).__name__
        tensors = [*self.model.parameters(), *self.model.buffers()]
        grads = [parameter.grad for parameter in self.model.parameters()]
        return plain([result, tensors, grads]), [tensor._version for tensor in tensors]


def assert_close(graph, eager, tolerance):
    if isinstance(eager, list | tuple):
        assert len(graph) == len(eager)
        for mine, theirs in zip(graph, eager, strict=True):
            assert_close(mine, theirs, tolerance)
    else:
        assert graph == (pytest.approx(eager, abs=tolerance) if type(eager) is float else eager)


def put(path, value):
    """The change that assigns to an attribute, by its path from the `Training`."""
    *owners, name = path.split(".")
    return lambda t, patch: setattr(functools.reduce(getattr, owners, t), name, value)


def bad_labels(seed):
    inputs, labels = batch(seed)
    return inputs, labels + 3 * (seed % 2)


CHANGES = {
    "global": lambda t, patch: patch.setitem(globals(), "SCALE", 2.0),
    "shadowed builtin": lambda t, patch: patch.setitem(globals(), "getattr", lambda *_: 3.0),
    "closure": lambda t, patch: t.set_smoothing(0.5),
    "default": lambda t, patch: patch.setattr(shifted, "__defaults__", (lamina.arange(3.0),)),
    "keyword default": lambda t, patch: patch.setitem(shifted.__kwdefaults__, "times", 2.0),
    "code": lambda t, patch: patch.setattr(shifted, "__code__", (lambda x, by: x * x).__code__),
    "module attribute": lambda t, patch: patch.setattr(
        nn.functional, "cross_entropy", lambda x, y: x.mean()
    ),
    "tensor method": lambda t, patch: patch.setattr(lamina.Tensor, "relu", lamina.tanh),
    "namespace": put("config.weight", 3.0),
    "attribute of a base class": put("base.gain", 2.0),
    "attribute that hides one of the class": put("model.gain", 2.0),
    "attribute that was missing": put("model.extra", 2.0),
    "method": put("base.activation", lambda self, x: x.tanh()),
    "method of the instance": put("model.activation", lamina.sigmoid),
    "property": put("model._temperature", 2.0),
    "class": lambda t, patch: setattr(
        t.model, "__class__", type("Hot", (type(t.model),), {"temperature": 3.0})
    ),
    "list item": lambda t, patch: t.model.factors.__setitem__(1, 2.0),
    "list length": lambda t, patch: t.model.factors.append(2.0),
    "dict item": lambda t, patch: t.model.options.update(bias=1.0),
    "dict order": lambda t, patch: t.model.order.move_to_end("double"),
    "set": lambda t, patch: t.model.flags.add("negate"),
    "layer": lambda t, patch: t.model.body.append(nn.Tanh()),
    "eval": lambda t, patch: t.model.eval(),
    "forward hook": lambda t, patch: t.model.head.register_forward_hook(lambda m, x, y: y * 2),
    "forward pre-hook": lambda t, patch: t.model.register_forward_pre_hook(
        lambda m, x: x[0] * x[0]
    ),
    "backward hook": lambda t, patch: t.model.head.register_full_backward_hook(
        lambda m, given, _: (given[0] * 2,)
    ),
    "backward pre-hook": lambda t, patch: t.model.head.register_full_backward_pre_hook(
        lambda m, given: (given[0] * 2,)
    ),
    "tensor hook": lambda t, patch: t.model.head.bias.register_hook(lambda grad: grad * 2),
    "accumulation hook": lambda t, patch: t.model.head.bias.register_post_accumulate_grad_hook(
        lambda leaf: leaf.grad.neg_() is None or None
    ),
    "optimizer hook": lambda t, patch: t.optimizer.register_step_pre_hook(
        lambda optimizer, *_: optimizer.zero_grad()
    ),
    "learning rate": lambda t, patch: t.optimizer.param_groups[0].update(lr=0.1),
    "integer learning rate": lambda t, patch: t.optimizer.param_groups[0].update(lr=0),
    "momentum": lambda t, patch: t.optimizer.param_groups[0].update(momentum=0.1),
    "optimizer state": lambda t, patch: t.optimizer.state.clear(),
    "requires_grad": lambda t, patch: t.model.head.weight.requires_grad_(False),
    "values": lambda t, patch: t.model.head.weight.data.mul_(2),
    "data": lambda t, patch: setattr(t.model.head.weight, "data", lamina.eye(3)),
    "strides": lambda t, patch: setattr(t.model.head.weight, "data", t.model.head.weight.data.T),
    "tied data": lambda t, patch: setattr(t.model.head.bias, "data", t.model.offset),
    "tied parameter": lambda t, patch: setattr(t.model.head, "weight", t.model.body[0].weight),
    "buffer": lambda t, patch: setattr(t.model, "offset", lamina.ones(3)),
    "no gradients": lambda t, patch: t.model.zero_grad(),
    "dtype": lambda t, patch: t.model.double(),
    "device": lambda t, patch: t.model.to("cpu:1"),
    "autocast": put("context", functools.partial(lamina.autocast, "cpu")),
    "grad mode": put("context", lamina.no_grad),
    "batch size": put("batch", functools.partial(batch, size=5)),
    "bad index": put("batch", bad_labels),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steady_calls_is_seen(change):
    def outcomes(compiles):
        training = Training()
        step = lamina.compile(training.step) if compiles else training.step
        seen = [training.run(step, seed) for seed in range(STEADY)]
        assert not compiles or replays(step) > 0, lamina.explain(step)
        with pytest.MonkeyPatch.context() as patch:
            CHANGES[change](training, patch)
            seen += [training.run(step, seed) for seed in range(STEADY)]
        return [*seen, training.run(step, 0)]

    assert_close(outcomes(True), outcomes(False), 0.1 if change == "autocast" else 1e-3)


def test_a_replayed_call_is_one_graph_and_runs_none_of_its_python():
    training = Training()
    step, started = lamina.compile(training.step, fullgraph=True), []
    assert_replays(step, lambda: step(*batch(0)))
    tool, arguments = sys.monitoring.PROFILER_ID, batch(1)
    sys.monitoring.use_tool_id(tool, "test")
    sys.monitoring.register_callback(
        tool, sys.monitoring.events.PY_START, lambda code, _: started.append(code.co_name)
    )
    try:
        with counting() as growth:
            sys.monitoring.set_events(tool, sys.monitoring.events.PY_START)
            step(*arguments)
    finally:
        sys.monitoring.set_events(tool, 0)
        sys.monitoring.free_tool_id(tool)
    assert "call" in started
    assert not {"step", "forward"} & set(started)
    assert (growth["graphs_run"], growth["eager_ops"]) == (1, 0)
    assert "call(s) were replayed" in lamina.explain(step)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam"])
def test_dropout_clipping_and_a_schedule_give_the_bits_of_tracing(kind):
    def train(may_replay):
        lamina.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 3), nn.Dropout(0.1))
        groups = [{"params": model[0].parameters()}, {"params": model[2].parameters()}]
        optimizer = getattr(lamina.optim, kind)(groups, lr=0.1)
        # The rates are equal at first, and then part.
        rules = [lambda n: 0.9**n, lambda n: 0.9 ** min(n, 12)]
        schedule = lamina.optim.lr_scheduler.LambdaLR(optimizer, rules)

        def body(inputs, labels):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            model.zero_grad()
            return loss.detach()

        step, losses = lamina.compile(body), []
        for seed in range(20):
            losses.append((step if may_replay else lamina.compile(body))(*batch(seed)).item())
            losses.append(lamina.rand(()).item())
            schedule.step()
        assert not may_replay or replays(step) >= 12, lamina.explain(step)
        return losses

    assert train(True) == train(False)


def test_a_learning_rate_that_python_reads_is_guarded():
    weight = nn.Parameter(lamina.ones(2))
    optimizer = lamina.optim.SGD([weight], lr=1.0)
    group = optimizer.param_groups[0]

    def by_alias():
        optimizer.step()
        return weight.detach() * (group["lr"] > 0.25)

    def by_name():
        optimizer.step()
        return weight.detach() * (optimizer.param_groups[0]["lr"] > 0.25)

    for step in map(lamina.compile, (by_alias, by_name)):
        group["lr"] = 1.0
        assert_replays(step, step)
        for group["lr"] in (0.75, 0.5, 0.4, 0.1):
            assert step().tolist() == [float(group["lr"] > 0.25)] * 2


@pytest.mark.parametrize("way", ["wrapped", "in place", "graph mode"])
def test_inference_through_a_module(way):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout()).eval()
    expected = model(batch(1)[0]).detach()
    compiled = lamina.compile(model) if way == "wrapped" else model
    if way == "in place":
        model.compile()
    lamina.set_mode("graph" if way == "graph mode" else "eager")
    try:
        with lamina.no_grad():
            assert_replays(compiled, lambda: compiled(batch(0)[0]))
            assert lamina.allclose(compiled(batch(1)[0]), expected, atol=1e-6)
        assert compiled(batch(1)[0]).requires_grad
    finally:
        lamina.set_mode("eager")


def test_a_method_beside_state_that_it_does_not_name():
    class Trainer:
        def __init__(self):
            self.weight, self.steps, self.log = lamina.ones(3), 0, sys.stdout
            self.batches = iter(np.ones((100, 3), np.float32))
            self.is_verbose = False

        @lamina.compile
        def step(self, x):
            if self.is_verbose:
                print(self.steps, file=self.log)
            with lamina.autocast("cpu"):
                return x @ self.weight + lamina.tensor([1.0, 2.0]).sum()

        def run(self):
            self.steps += 1
            return self.step(lamina.from_numpy(next(self.batches)) * self.steps)

    trainer = Trainer()
    assert assert_replays(trainer.step, trainer.run).item() == 3 * STEADY + 3


def test_training_and_evaluation_take_turns():
    training = Training()
    step = lamina.compile(training.step)

    def both():
        training.model.eval()
        step(*batch(0, size=2))
        training.model.train()
        step(*batch(0))

    for _ in range(2 * STEADY):
        both()
    before = replays(step)
    both()
    assert replays(step) == before + 2


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Output:
    logits: lamina.Tensor
    label: str


def test_results_have_their_structure_identities_and_aliases():
    outside = [lamina.zeros(2)]

    @lamina.compile
    def function(items, *, scale):
        y = items["x"] * scale
        return {"pair": Pair(y, y[1:]), "rest": [y, items["x"], outside, Output(y + 1, "a"), None]}

    earlier = assert_replays(function, lambda: function({"x": lamina.ones(2)}, scale=2.0))
    x, before = lamina.tensor([1.0, 2.0]), replays(function)
    result = function({"x": x}, scale=2.0)
    assert replays(function) == before + 1
    (y, tail), rest = result["pair"], result["rest"]
    assert type(result["pair"]) is Pair
    assert (rest[0] is y, rest[1] is x, rest[2] is outside, tail._base is y) == (True,) * 4
    assert (rest[3].logits.tolist(), rest[3].label, rest[4]) == ([3.0, 5.0], "a", None)
    tail.zero_()
    assert (y.tolist(), earlier["pair"].first.tolist()) == ([2.0, 0.0], [2.0, 2.0])
    assert function({"x": x}, scale=3.0)["pair"].first.tolist() == [3.0, 6.0]


def test_batches_cut_from_a_tensor_or_shared_with_numpy():
    data = np.arange(40, dtype=np.float32)
    function = lamina.compile(lambda x, y: (x[1:] + y[:-1], x.detach()))
    whole = lamina.from_numpy(data)
    for start in range(STEADY):
        data += 1
        total, same = function(whole[start : start + 3], whole[start + 1 : start + 4])
        assert total.tolist() == (2 * data[start + 1 : start + 3]).tolist()
        assert same.tolist() == data[start : start + 3].tolist()
    assert replays(function) > 0
    assert function(whole[:3], whole[10:13])[0].tolist() == (data[1:3] + data[10:12]).tolist()


def test_a_call_that_reads_an_offset_depends_on_it():
    function = lamina.compile(lambda x: x + x.storage_offset())
    whole = lamina.zeros(4)
    assert_replays(function, lambda: function(whole[:1]))
    assert function(whole[2:3]).item() == 2


def test_aliasing_among_arguments_and_state():
    state = lamina.ones(4)

    @lamina.compile
    def function(a, b):
        a.add_(1)
        return b + state[:2] + (a is b)

    assert_replays(function, lambda: function(lamina.ones(2), lamina.ones(2)))
    x = lamina.ones(2)
    assert function(x, x).tolist() == [4, 4]
    assert function(x, x.detach()).tolist() == [4, 4]
    assert function(state[:2], lamina.ones(2)).tolist() == [3, 3]
    array = np.ones(2, np.float32)
    assert function(lamina.from_numpy(array), lamina.from_numpy(array)).tolist() == [4, 4]


def test_a_replayed_write_is_noticed_by_autograd():
    function, x = lamina.compile(lambda x: x.add_(1)), lamina.ones(2)
    assert assert_replays(function, lambda: function(x)) is x
    y = lamina.ones(2, requires_grad=True) * x
    function(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradients_accumulate_and_old_ones_keep_their_values():
    weight = lamina.ones(2, requires_grad=True)
    step = lamina.compile(lambda x: (weight * x).sum().backward())
    assert_replays(step, lambda: step(lamina.ones(2)))
    old = weight.grad
    assert old.tolist() == [STEADY] * 2
    weight.grad = None
    step(lamina.ones(2))
    assert (old.tolist(), weight.grad.tolist()) == ([STEADY] * 2, [1, 1])


@pytest.mark.parametrize("drops_first", [True, False])
@pytest.mark.parametrize("is_checked_early", [True, False])
def test_an_error_leaves_what_eager_mode_leaves(drops_first, is_checked_early):
    def outcome(wrap):
        lamina.manual_seed(0)
        table, count = lamina.ones(3, requires_grad=True), lamina.zeros(())

        def step(index):
            if drops_first:
                table.grad = None
            if is_checked_early:
                count.add_(lamina.rand(()))
            for _ in range(0 if is_checked_early else 20):
                index = index + 0
            loss = (table[index] * lamina.rand(())).sum()
            table.grad = None
            loss.backward()
            count.add_(1)

        step = wrap(step)
        for _ in range(STEADY):
            step(lamina.tensor([0, 1]))
        assert wrap is not lamina.compile or replays(step) > 0, lamina.explain(step)
        with pytest.raises(IndexError):
            step(lamina.tensor([0, 3]))
        return plain([table.grad, count, lamina.rand(())])

    assert outcome(lamina.compile) == outcome(lambda step: step)


def test_an_error_that_the_call_catches():
    @lamina.compile
    def function(table, index):
        try:
            return table[index]
        except IndexError:
            return -table[:1]

    table, good, bad = lamina.ones(2), lamina.tensor([1]), lamina.tensor([2])
    for index in [bad] * STEADY + [good] * 3 * STEADY + [bad]:
        assert function(table, index).item() == (1 if index is good else -1)
    assert replays(function) > 0


def test_staged_conditions_are_replayed():
    @lamina.compile(fullgraph=True)
    def function(x):
        if x.isnan().any():
            raise ValueError("not a number")
        return x * 2 if x.sum() > 0 else x * 3

    assert_replays(function, lambda: function(lamina.ones(1)))
    assert function(-lamina.ones(1)).item() == -3
    with pytest.raises(ValueError, match="not a number"):
        function(lamina.tensor([float("nan")]))


def test_guards_keep_nothing_alive():
    def make():
        model = nn.Linear(3, 3)
        return model, training_step(model, lamina.optim.SGD(model.parameters(), lr=0.1))

    caller = lamina.compile(lambda step, *arguments: step(*arguments))
    (model, step), arguments = make(), batch(0)
    result = assert_replays(caller, functools.partial(caller, step, *arguments))
    references = [weakref.ref(each) for each in (model, model.weight, step, result, *arguments)]
    del model, step, arguments, result
    gc.collect()
    assert [reference() for reference in references] == [None] * 6
    # Others that are like them will do.
    (model, step), before = make(), replays(caller)
    step(*batch(0))
    weight = model.weight.detach().clone()
    caller(step, *batch(0))
    assert replays(caller) == before + 1
    assert not lamina.equal(model.weight, weight)


def test_a_tracer_and_the_profiler_see_the_python():
    function, lines = lamina.compile(shifted), []
    assert_replays(function, lambda: function(lamina.ones(1)))
    before, earlier = replays(function), sys.gettrace()
    sys.settrace(lambda frame, *_: lines.append(frame.f_code.co_name))
    try:
        function(lamina.ones(1))
    finally:
        sys.settrace(earlier)
    with lamina.profiler.profile():
        function(lamina.ones(1))
    assert "shifted" in lines
    assert replays(function) == before


def test_threads_share_a_function_and_keep_their_own_settings():
    function = lamina.compile(lambda x: (x @ x, lamina.zeros(1)))
    wrong = []

    def work(number):
        device, dtype = f"cpu:{number % 2}", (lamina.float32, lamina.bfloat16)[number // 2]
        with lamina.device(device), lamina.autocast("cpu", enabled=dtype is lamina.bfloat16):
            for _ in range(200):
                y, zeros = function(lamina.full((1, 1), float(number)))
                if (y.item(), y.dtype, zeros.device) != (number**2, dtype, lamina.device(device)):
                    wrong.append(number)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
    assert sys.monitoring.get_tool(sys.monitoring.OPTIMIZER_ID) is None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_replays():
    function = lamina.compile(shifted)
    assert_replays(function, lambda: function(lamina.ones(1), 1.0))
    before = replays(function)
    if (child := os.fork()) == 0:
        is_right = function(lamina.ones(1), 1.0).item() == 2 and replays(function) == before + 1
        os._exit(0 if is_right else 1)
    assert os.waitpid(child, 0)[1] == 0
