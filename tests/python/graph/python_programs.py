"""A seeded generator of random programs that use Python freely.

They branch and loop on tensors, index containers, take views, write in place, raise, catch, and
change state that outlives the call: containers and their subclasses, iterators, NumPy arrays and
lamina's settings. They run out of memory, use threads and get signals.

All vectors have one type, so that most statements are valid
and most branches can be staged; some are not, on purpose.
"""

import dataclasses
import linecache
import random

VECTORS = ("a", "b", "c", "d")
INDICES = ("i", "j")
DEEPEST = 3
THEMES = (
    "containers",
    "iterators",
    "numpy",
    "settings",
    "identity",
    "memory",
    "signals",
    "threads",
)
HELD = (
    'state.batch["y"]',
    'state.ordered["x"]',
    "state.queue[0]",
    "state.dots.vector",
    "state.slots.vector",
    "state.module.vector",
)

HEADER = """\
def program(lib, a, b, i, xs, table, state):
    global total
    c, d, j = a * 0.5, b - 1, i + 1
    ys, record, steps = [a + 1, b * 2, c - d], {"u": c + 1, (0, 1): d * 2}, 0
"""
FOOTER = "    return a, b, c, d, i, j, ys, record, steps\n"

HELPERS = """\
import signal, threading
import numpy as np

total = 0

def halve_if_large(x):
    if x.abs().sum() > 2.1372:
        return x / 2
    return x

def first_above(items, limit):
    for item in items:
        if item.sum() > limit:
            return item * 1
    return items[0] * 0

def count_down(x, n):
    while n > 0:
        n = n - 1
        if x.sum() < -1.1372:
            return x + 1
        x = x - 0.75
    return x

def bump(items, x):
    items[0] = items[-1] + x
    items[1].mul_(0.5)

def in_thread(function, *arguments):
    results = []
    def work():
        try:
            results.append(function(*arguments))
        except RuntimeError as error:
            results.append(error)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    if isinstance(results[0], RuntimeError):
        raise results[0]
    return results[0]
"""


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    body: list[str]  # Each statement may have several lines.
    backward: str | None  # "inside" or "outside" the compiled function.

    @property
    def source(self):
        return f"{HELPERS}\n{HEADER}{indented(self.body)}\n{FOOTER}"

    def load(self):
        """A new module, with source that can be found."""
        file, source, namespace = f"<python program {self.seed}>", self.source, {}
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), namespace)
        return namespace

    def __str__(self):
        return f"# seed {self.seed}, backward {self.backward}\n{HEADER}{indented(self.body)}\n"


def indented(statements):
    lines = "\n".join(statements or ["pass"]).splitlines()
    return "\n".join(f"    {line}" for line in lines)


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.backward = self.pick(None, None, "inside", "outside")
        # Most programs keep to what can be staged, or little would be.
        self.wildness = self.pick(0, 0.1, 0.4, 1)
        # Each kind of outside state is in only some programs, and there often enough to matter.
        self.themes = {theme for theme in THEMES if self.chance(0.25)}
        self.depth = self.loops = self.counters = 0

    def generate(self):
        return Program(self.seed, self.block(2, 7), self.backward)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def block(self, least=1, most=3):
        weights = {kind: weight(self) for kind, weight in STATEMENTS.items()}
        count = self.random.randint(least, most)
        return [
            kind(self) for kind in self.random.choices(*zip(*weights.items(), strict=True), k=count)
        ]

    def nested(self, head, is_loop=False, first=(), last=()):
        self.depth, self.loops = self.depth + 1, self.loops + is_loop
        body = [*first, *self.block(), *last]
        self.depth, self.loops = self.depth - 1, self.loops - is_loop
        return f"{head}:\n{indented(body)}"

    # Expressions. No value lands on a threshold, so rounding cannot flip a comparison.

    def name(self):
        return self.pick(*VECTORS)

    def threshold(self):
        return self.pick(0.1372, -0.6372, 0.8372)

    def index(self):
        return self.pick(
            f"{self.pick(*INDICES)} % 3",
            f"({self.name()} > {self.threshold()}).sum() % 3",
            f"({self.name()} < {self.threshold()}).sum() % 3 - 3",
            self.pick("0", "-1", "state.position"),
        )

    def place(self):
        """A vector that exists already, and may be assigned."""
        sequence = self.pick("xs", "ys", "table")
        others = (f"{sequence}[{self.index()}]", 'record["u"]', "record[0, 1]", "state.vector")
        if "containers" in self.themes and self.chance(0.25):
            return self.pick(*HELD)
        return self.name() if self.chance(0.55) else self.pick(others[0], *others)

    def fresh(self):
        x, y = self.place(), self.place()
        return self.pick(
            f"{x} + {y} * state.scale",
            f"{x} - {self.pick(1, 0.25)}",
            f"({x} * 0.5 + {y}).sin()",
            f"({x} + 0) * ({y} + 0).cos()",
            f"{x}.flip(0)",
            f"table.sum(0) - {x}.mean()",
            f"(table + 0)[:3] @ ({x} + 0) / 4",
            f"{x} - {self.selected()}.sum()",
        )

    def selected(self):
        x = self.name()
        mask = f"{self.pick(x, self.name())} > {self.threshold()}"
        return self.pick(
            f"({x}[{mask}] * 2)",
            f"table[:3][{mask}][:, 1]",
            f"table[:, {mask}]",
            f"{x}[({mask}).nonzero()[:, 0]]",
            f"lib.unique(({mask}).long())",
        )

    def vector(self):
        if self.chance(0.55):
            return self.fresh()
        return self.pick(
            self.place(),
            self.place(),
            f"({self.place()} if {self.condition()} else {self.fresh()})",
            f"halve_if_large({self.place()})",
            f"first_above(ys, {self.threshold()})",
            f"count_down({self.place()}, {self.pick(*INDICES)} % 3)",
            f"({self.name()}, {self.name()}, {self.fresh()})[{self.index()}]",
            self.pick("table[:3, 0]", f"table[1:, {self.index()}]", f"{self.name()}[:]"),
        )

    def comparison(self):
        x = self.place()
        return self.pick(
            f"{x}.sum() > {self.threshold()}",
            f"{x}[0] < {self.threshold()}",
            f"-0.6372 < {x}.mean() < 0.4372",
            f"({x} > 1.1372).any()",
            f"{self.pick(*INDICES)} % 2",
        )

    def condition(self):
        first, second = self.comparison(), self.comparison()
        return self.pick(
            first,
            first,
            f"not {first}",
            f"{first} {self.pick('and', 'or')} {self.pick('', 'not ')}{second}",
            f"state.flag {self.pick('and', 'or')} {first}",
        )

    # Statements.

    def assign(self):
        return f"{self.name()} = {self.vector()}"

    def store(self):
        place = self.place()
        return f"{place} = {self.fresh() if place.startswith('table') else self.vector()}"

    def swap(self):
        x, y = self.random.sample(VECTORS, 2)
        return self.pick(f"{x}, {y} = {y}, {x}", f"{x}, {y} = {y}, {x} * 0.5 + {y}")

    def step_index(self):
        name = self.pick(*INDICES)
        return self.pick(
            f"{name} = {name} + 1",
            f"{name} += 1",
            f"{name} = i * 1",
            f"{name} = state.links[{name} % 3]",
        )

    def write_in_place(self):
        x = self.place()
        return self.pick(
            f"{x} += {self.fresh()}", f"{x}.mul_(0.5)", f"{x}[1:] = 0.25", f"bump(ys, {x})"
        )

    def write_under_mask(self):
        x, y = self.name(), self.name()
        mask = f"{self.name()} > {self.threshold()}"
        return self.pick(
            f"{x}[{mask}] = 0.5",
            f"{x}[{mask}] = {y}[{mask}] * 2",
            f"{x}[{mask}] += 1",
            f"table[:, {mask}] *= 0.5",
            f"{x}[lib.where({mask})] = -0.25",
            f"{x}[{mask}] = {y}[{y} > 0.1372] + 1",
        )

    def branch(self):
        lines = [self.nested(f"if {self.condition()}")]
        lines += [self.nested(f"elif {self.condition()}") for _ in range(self.pick(0, 0, 1))]
        return "\n".join([*lines, *([self.nested("else")] if self.chance(0.5) else [])])

    def tensor_loop(self):
        self.counters += 1
        n = f"n{self.counters}"
        step = self.pick(f"{n} = {n} - 1", f"{n} -= 1")
        if self.chance(0.25):
            loop = self.nested("while True", True, [f"if {n} <= 0:\n    break", step])
        else:
            also = f" and ({self.condition()})" if self.chance(0.3) else ""
            loop = self.nested(f"while {n} > 0{also}", True, [step])
        return f"{n} = {self.pick(*INDICES)} % 4\n{loop}"

    def python_loop(self):
        head = self.pick("_ in range(2)", "d in list(ys)", "_, c in enumerate(table[:2] * 1)")
        loop = self.nested(f"for {head}", True)
        return f"{loop}\n{self.nested('else')}" if self.chance(0.2) else loop

    def jump(self):
        jumps = ["return b, a * 1, c, d, i, j, list(ys), record, steps"]
        jumps += ["break", "break", "continue"] if self.loops else []
        return self.nested(f"if {self.condition()}", last=[self.pick(*jumps)])

    def fail(self):
        rarely = f"{self.place()}.sum() > 1.6372"
        late = "lib.arange(100_000).sum() * 0"  # Too costly to check on the spot.
        return self.pick(
            f"if {rarely}:\n    raise ValueError({self.random.randrange(100)})",
            f"assert not {rarely}, 'too large'",
            f"{self.name()} = table[i + {self.pick(late, '0')}] * 1",
            f"{self.name()} = ys[j + {self.pick(late, '0')}]",
            f"j = 6 // (i + {self.pick(late, '0')})",
        )

    def catch(self):
        attempt = self.nested("try", last=[self.fail()])
        clause = self.pick("except (IndexError, ValueError)", "except RuntimeError", "finally")
        return f"{attempt}\n{clause}:\n{indented([self.change_state(), self.assign()])}"

    def change_state(self):
        return self.pick(
            "steps += 1",
            "total += 1",
            "state.calls += 1",
            f"state.log.append({self.name()}.sum())",
            f"state.log += [{self.name()} is {self.place()}]",
            f"state.seen[{self.name()}] = steps",
            "state.seen.pop(a, None)",
            f"xs[:2] = {self.pick('xs[1::-1]', '(c, d)', 'table[:2] * 1')}",
            f"del ys[{self.index()}]\nys.append({self.fresh()})",
            f"{self.name()} = {self.name()} + lib.rand(3, dtype=lib.float64)",
        )

    def leave_the_graph(self):
        return self.pick(
            f"state.log.append(round({self.name()}.sum().item(), 6))",
            "print(steps, file=state.output)",
            f"state.log.append(len({self.selected()}))",
            "state.log.append(state.ticket)",
            "state.log.append(next(state.numbers))",
        )

    # Statements of one theme.

    def change_container(self):
        key, x = self.pick('"x"', '"y"', '"w"'), self.name()
        return self.pick(
            f"state.batch[{key}] = {self.fresh()}",
            f"state.ordered[{key}] = {x}",
            f"{x} = state.batch.pop('z', {x})",
            f"state.batch.update(w={x})",
            "state.ordered.move_to_end('x')",
            f"state.queue.{self.pick('append', 'appendleft')}({x})",
            f"state.tags.{self.pick('add', 'discard')}({self.random.randrange(20)})",
            f"state.counts.update([{key}])",
            f"state.counts[{key}] += 1",
            f"state.groups[{key}].append(steps)",
            f"steps += len(state.groups[{key}])",
            f"state.stack.push({x}.sum())",
            f"state.{self.pick('dots', 'slots', 'kind')}.count += 1",
            f"setattr(state.slots, 'vector', {x})",
            f"{x} = state.cached + 0",
            "list(map(state.log.append, [1]))",
        )

    def loop_over_container(self):
        x = self.name()
        name = self.pick("batch", "ordered")
        head, first = self.pick(
            (f"key, {x} in state.{name}.items()", [f"state.{name}[key] = {self.vector()}"]),
            (f"{x} in state.{name}.values()", []),
            (f"{x} in reversed(state.{name}.values())", []),
            (f"{x} in state.queue", []),
        )
        if first and self.chance(0.7):
            first = [f"if {self.condition()}:\n{indented(first)}"]
        return self.nested(f"for {head}", True, first, self.exit())

    def loop_over_iterator(self):
        x, y = self.random.sample(VECTORS, 2)
        self.counters += 1
        own = f"own{self.counters}"
        head = self.pick(
            f"{x} in state.{self.pick('stream', 'cursor', 'generator')}",
            f"{x}, {y} in zip(state.stream, state.stream)",
            f"{x}, {y} in zip({own}, {own})",
            f"{x} in {own}",
            f"{x}, {y} in zip(xs, reversed(ys))",
            f"_, ({x}, {y}) in enumerate(zip(table[:2], ys))",
            f"{x} in map(lib.sin, xs)",
            f"{x} in (each * 0.5 for each in xs)",
        )
        loop = self.nested(f"for {head}", True, last=self.exit())
        if own not in head:
            return loop
        return f"{own} = iter([a, b, c, d])\n{loop}\nsteps += len(list({own}))"

    def exit(self):
        return [f"if {self.condition()}:\n    break"] if self.chance(0.6) else []

    def step_iterator(self):
        x, source = self.name(), f"state.{self.pick('stream', 'cursor', 'generator')}"
        return self.pick(
            f"{x} = next({source}, {x})",
            f"{x} = sum({source}, {x})",
            f"{x}, *_ = [*{source}, {x}]",
            f"{x} = next(iter(ys))",
            f"steps += len([each for _, each in zip(range(1), {source})])",
        )

    def use_numpy(self):
        return self.pick(
            "state.view[0] += 1",
            "state.array[::2] = steps",
            "np.add(state.array, 1, out=state.array)",
            "np.round(state.array + 1.2, 0, state.array)",
            "state.array.fill(2)",
            "window = state.array[2:]\nwindow += 1",
            f"{self.name()} = {self.name()} + lib.tensor(np.ones(3) * state.view.sum())",
            f"{self.name()} = {self.name()} + lib.from_numpy(state.array)[:3]",
        )

    def change_setting(self):
        return self.pick(
            f"lib.set_grad_enabled({self.pick(True, False)})",
            f"lib.manual_seed({self.random.randrange(9)})",
            f"lib.set_default_dtype(lib.{self.pick('float32', 'float64')})",
            "lib.set_default_device('cpu:1')",
            f"state.module.{self.pick('eval', 'train')}()",
            f"{self.name()} = {self.name()}.detach().requires_grad_() + 0",
        )

    def with_block(self):
        managers = ("lib.no_grad()", "lib.set_grad_enabled(False)", "lib.autocast('cpu')")
        return self.nested(f"with {self.pick(*managers, 'state.section()')}")

    def look_at_identity(self):
        x, y, z = self.name(), self.place(), self.name()
        return self.pick(
            f"state.log.append({x} in {{{y}, {z}}})",
            f"state.log.append({{{y}: 1, {z}: 2}}.get({x}, 0))",
            f"state.log.append(id({x}) == id({y}))",
            f"state.log.append(len(set([{x}, {y}, {z}])))",
            f"state.log.append(any(each is {x} for each in xs))",
            f"state.log.append(getattr({x}, 'tag', None))",
            f"state.log.append([type({x}).__name__, isinstance({z}, lib.nn.Parameter)])",
            f"{y}.tag = steps",
            f"{x} = lib.nn.Parameter({x}.detach(), requires_grad=False)",
            f"state.log.append(({x}, [{z}]))",
        )

    def run_out_of_memory(self):
        return (
            f"if {self.condition()}:\n    state.log.append(lib.ones(1 << 46))"
            if self.chance(0.5)
            else "if state.position == 2:\n    state.log.append(lib.ones(1 << 46))"
        )

    def get_signal(self):
        return self.pick(
            "state.tick()",
            "state.tick()\nstate.signal()",
            "state.signal()",
            "signal.raise_signal(signal.SIGUSR1)",
        )

    def use_thread(self):
        x, y = self.name(), self.place()
        return self.pick(
            "state.tick()\nstate.start_reader()",
            f"{x} = in_thread(lib.sin, {y})",
            f"in_thread({y}.detach().mul_, 0.5)",
            f"state.log.append(round(in_thread(lambda t: t.sum().item(), {y}), 6))",
        )


def _always(weight):
    return lambda generator: weight


def _if_shallow(weight):
    return lambda generator: weight / (1 + 2 * generator.depth) * (generator.depth < DEEPEST)


def _wild(weight):
    return lambda generator: weight * (generator.wildness if generator.depth else 1)


def _of_theme(theme, weight):
    return lambda generator: weight(generator) * (theme in generator.themes)


STATEMENTS = {
    Generator.assign: _always(6),
    Generator.store: _always(2),
    Generator.swap: _always(0.7),
    Generator.step_index: _always(0.7),
    Generator.write_in_place: _always(1.5),
    Generator.write_under_mask: _always(1),
    Generator.fail: _always(0.7),
    Generator.branch: _if_shallow(5),
    Generator.tensor_loop: _if_shallow(2.5),
    Generator.python_loop: _if_shallow(1.2),
    Generator.jump: _if_shallow(2),
    Generator.catch: _if_shallow(0.6),
    Generator.change_state: _wild(2),
    Generator.leave_the_graph: _wild(0.6),
    Generator.change_container: _of_theme("containers", _always(4)),
    Generator.loop_over_container: _of_theme("containers", _if_shallow(3)),
    Generator.loop_over_iterator: _of_theme("iterators", _if_shallow(4)),
    Generator.step_iterator: _of_theme("iterators", _always(2)),
    Generator.use_numpy: _of_theme("numpy", _always(3)),
    Generator.change_setting: _of_theme("settings", _always(2)),
    Generator.with_block: _of_theme("settings", _if_shallow(4)),
    Generator.look_at_identity: _of_theme("identity", _always(4)),
    Generator.run_out_of_memory: _of_theme("memory", _always(1.5)),
    Generator.get_signal: _of_theme("signals", _always(4)),
    Generator.use_thread: _of_theme("threads", _always(3)),
}


def generate(seed):
    return Generator(seed).generate()
