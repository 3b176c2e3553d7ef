"""A seeded generator of random programs, as Python source.

A program is two functions of a tensor library, `lib`. `prepare` takes views of some base tensors,
which may overlap, and `program` computes with them and writes to them. The generator proposes
statements at random and keeps those that the NumPy model can run at every one of a few sizes.

A kind of statement is a method of `Generator` with a weight in `STATEMENTS`. It may return several
lines, and need not take care that they are valid.
"""

import dataclasses
import linecache
import random

import numpy as np

from tests.python.graph import numpy_model

MOST_DIMENSIONS = 4
MOST_ELEMENTS = 50_000
LARGEST_VALUE = 200
# Rounding errors grow with the sum of the magnitudes in a tensor. Past this, float64 is used.
LARGEST_FLOAT32_TOTAL = 500

# No value lands on it by way of arithmetic, so that rounding cannot flip a comparison.
THRESHOLD = 0.1372

type Shapes = list[tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    calls: list[Shapes]  # The shapes of the bases in each call.
    preparation: list[str]
    arguments: list[str]
    body: list[str]
    results: list[str]
    dtype: str
    dynamic: bool | None
    backward: str | None  # "inside" or "outside" the compiled function.

    @property
    def source(self):
        def function(name, parameters, statements, results):
            lines = "\n".join([*statements, f"return [{', '.join(results)}]"]).splitlines()
            return "\n    ".join([f"def {name}({', '.join(['lib', *parameters])}):", *lines])

        bases = [f"b{i}" for i in range(len(self.calls[0]))]
        return (
            f"{function('prepare', bases, self.preparation, self.arguments)}\n\n"
            f"{function('program', self.arguments, self.body, self.results)}\n"
        )

    def load(self):
        """The functions `prepare` and `program`, with source that `inspect` can find."""
        file, source, namespace = f"<program {self.seed}>", self.source, {}
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), namespace)
        return namespace["prepare"], namespace["program"]

    def __str__(self):
        return (
            f"# seed {self.seed}, {self.dtype}, dynamic={self.dynamic}, backward {self.backward}\n"
            f"# bases: {self.calls}\n{self.source}"
        )


def random_arrays(seed, shapes):
    generator = np.random.default_rng(seed)
    return [np.asarray(generator.uniform(-1, 1, shape)) for shape in shapes]


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.backward = self.pick(None, None, "inside", "outside")
        self.calls = self.choose_calls()
        self.scopes = [
            {"lib": numpy_model}
            | {f"b{i}": numpy_model.Tensor(a) for i, a in enumerate(random_arrays(seed, shapes))}
            for shapes in self.calls
        ]
        self.tensors = [name for name in self.scopes[0] if name != "lib"]

    def choose_calls(self):
        """A few sizes, which the bases share and which change from call to call."""
        ranks = [self.pick(1, 2, 2, 3, 4, 4) for _ in range(self.pick(1, 2, 2))]
        symbols = [[self.random.randrange(3) for _ in range(rank)] for rank in ranks]
        # The long ones fill vector registers and leave a remainder.
        choices = (2, 3, 4, 4, 6, 17, 34) if max(ranks) < 4 else (2, 3, 4, 4, 6, 9)
        sizes, calls = self.random.choices(choices, k=3), []
        for _ in range(self.pick(1, 3, 4)):
            calls.append([tuple(sizes[symbol] for symbol in base) for base in symbols])
            sizes = [self.pick(size, size + 2, self.random.randint(1, 6)) for size in sizes]
        return calls

    def generate(self):
        preparation = self.block(self.pick(0, 1, 2, 3), {Generator.take_view: 1})
        arguments = list(self.tensors)
        body = self.block(self.random.randint(3, 14), STATEMENTS)
        if not self.backward and self.chance(0.2):
            position = self.random.randint(0, len(body))
            body.insert(position, self.index_out_of_range())
        share = self.pick(0.1, 0.3, 0.7)
        results = [name for name in self.tensors[len(arguments) : -1] if self.chance(share)]
        return Program(
            seed=self.seed,
            calls=self.calls,
            preparation=preparation,
            arguments=arguments,
            body=body,
            results=[*results, self.tensors[-1]],
            dtype="float32" if self.suits_float32() and self.chance(0.8) else "float64",
            dynamic=self.pick(None, None, True),
            backward=self.backward,
        )

    def suits_float32(self):
        arrays = (scope[name].array for scope in self.scopes for name in self.tensors)
        return all(np.abs(array).sum() <= LARGEST_FLOAT32_TOTAL for array in arrays)

    def block(self, length, kinds):
        statements = []
        for kind in self.random.choices(list(kinds), list(kinds.values()), k=length):
            proposals = (kind(self) for _ in range(20))
            if statement := next(filter(self.accept, proposals), None):
                statements.append(statement)
        return statements

    def accept(self, statement):
        """Runs the statement at every size. If it is valid, its new tensor can be used from now."""
        name = self.new_name()
        try:
            for scope in self.scopes:
                scope.pop(name, None)
                exec(statement, scope)
        except (ValueError, IndexError):
            return False
        if name in self.scopes[0]:
            if not all(_is_tame(scope[name].array) for scope in self.scopes):
                return False
            self.tensors.append(name)
        return True

    # Choices.

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def new_name(self):
        return f"t{len(self.tensors)}"

    def tensor(self):
        return self.random.choice(self.tensors[-3:] if self.chance(0.5) else self.tensors)

    def rank(self, name):
        return self.scopes[0][name].ndim

    def dim(self, name):
        return self.random.randrange(max(self.rank(name), 1))

    def number(self):
        return str(self.pick(1, 2, -1, 0.5, -0.75, 1.25))

    def operand(self):
        return self.view() if self.chance(0.3) else self.tensor()

    def private(self, expression):
        """For what autograd saves: a copy, which no later write can make stale."""
        return f"({expression}).clone()" if self.backward else f"({expression})"

    # Expressions.

    def basic_item(self):
        if self.chance(0.25):
            return str(self.pick(0, 1, -1, -2))
        return self.pick(":", ":", "1:", ":-1", "::2", "1::2", ":2", "-2:", "1:-1", "::3", "None")

    def basic_index(self, x):
        items = [self.basic_item() for _ in range(self.dim(x) + 1)]
        return ", ".join(["...", *items] if self.chance(0.2) else items)

    def advanced_index(self, x):
        items = [self.pick(":", ":", "1:", "::2", "0") for _ in range(self.dim(x) + 1)]
        for dim in {len(items) - 1, self.random.randrange(len(items))}:
            size = f"{x}.shape[{dim}]"
            items[dim] = self.pick(
                "[-1, 0]",
                "[1]",
                "[[0, 1], [0, -1]]",
                f"lib.arange({size}).flip(0)",
                f"lib.arange(0, {size}, 2)",
            )
        # Always a tuple, since PyTorch reads a bare list of lists as one and NumPy does not.
        return ", ".join(items) + ","

    def view(self, x=None):
        x = x or self.tensor()
        rank, dim, other = self.rank(x), self.dim(x), self.dim(x)
        return x + self.pick(
            f"[{self.basic_index(x)}]",
            f"[{self.basic_index(x)}]",
            f"[{self.basic_index(x)}]",
            f".permute({self.random.sample(range(rank), rank)})",
            f".transpose({dim}, {other})",
            f".unsqueeze({self.random.randint(0, rank)})",
            f".expand({self.tensor()}.shape)",
            f".expand((2, *{x}.shape))",
            ".reshape(-1)",
            f".reshape({self.tensor()}.shape)",
            f".reshape({x}.shape[::-1])",
            f".flatten({min(dim, other)}, {max(dim, other)})",
            f".unflatten({dim}, {self.pick((2, -1), (-1, 2))})",
            f".diagonal({self.pick(0, 1, -1)}, {dim}, {other})",
            f".unfold({dim}, {self.pick(2, 3)}, {self.pick(1, 2, 3)})",
        )

    def value(self, x):
        """What is written to `x`: often another part of it."""
        return self.pick(self.number(), self.operand(), self.operand(), self.view(x))

    # Statements.

    def define(self, *expressions):
        return f"{self.new_name()} = {self.pick(*expressions)}"

    def take_view(self):
        return self.define(self.view())

    def elementwise(self):
        x, y = self.operand(), self.operand()
        return self.define(
            f"{x} + {y}",
            f"{x} - {y} * {self.number()}",
            f"{self.private(x)} * {self.private(y)}",
            f"{self.private(x)}.sin()",
            self.private(f"{x}.{self.pick('tanh', 'relu')}()"),
            f"lib.where({self.operand()} > {THRESHOLD}, {x}, {y})",
            f"{x}.{self.pick('clone', 'contiguous')}()",
            f"lib.zeros_like({x})",
        )

    def reduce(self):
        x = self.tensor()
        dims = tuple({self.dim(x), self.dim(x)})
        return self.define(
            f"{x}.{self.pick('sum', 'mean')}({dims}, {self.chance(0.5)})",
            f"{self.operand()}.sum()",
            self.private(f"{self.private(x)}.amax({dims}, {self.chance(0.5)})"),
            f"{x} - {x}.mean({dims}, {self.chance(0.7)})",
            self.private(f"{x}.contiguous().softmax({self.dim(x)})"),
            f"{x}.contiguous().cumsum({self.dim(x)})",
        )

    def multiply(self):
        x, y = self.private(self.operand()), self.private(self.operand())
        return self.define(f"{x} @ {y}", f"{x} @ {y}.mT", f"{x}.mT @ {y}")

    def convolve(self):
        x = self.tensor()
        weight = self.private(f"{self.pick(x, self.tensor())}[:, :, :{self.pick(1, 2, 3)}, :2]")
        settings = f"stride={self.pick(1, 2)}, padding={self.pick(0, 1)}"
        return self.define(f"lib.nn.functional.conv2d({self.private(x)}, {weight}, {settings})")

    def concatenate(self):
        x = self.tensor()
        parts = [x, self.operand(), self.view(x)][: self.pick(2, 3)]
        return self.define(f"lib.cat([{', '.join(parts)}], {self.dim(x)})")

    def gather(self):
        x = self.tensor()
        return self.define(
            f"{x}[{self.advanced_index(x)}]",
            f"{x}[{self.advanced_index(x)}]",
            f"{x}.flip({self.dim(x)})",
        )

    def write_in_place(self):
        x = self.tensor()
        target = self.pick(x, self.view(x))
        return self.pick(
            f"{target}.{self.pick('add_', 'sub_')}({self.value(x)})",
            f"{target}.copy_({self.operand()})",
            f"{target}.mul_({self.pick(self.number(), self.private(self.operand()) + '.sin()')})",
            f"{target}.{self.pick('neg_', 'zero_', 'sin_')}()",
        )

    def assign(self):
        x = self.tensor()
        index = self.pick(self.basic_index(x), self.basic_index(x), self.advanced_index(x))
        return f"{x}[{index}] {self.pick('=', '=', '+=')} {self.value(x)}"

    def assign_under_mask(self):
        return f"{self.tensor()}[{self.tensor()} > {THRESHOLD}] = {self.number()}"

    def index_out_of_range(self):
        """The second index is known only when the graph runs, after more has been traced."""
        index = self.pick("[1]", "lib.arange(100_000).sum()[None]")
        return f"b0[None][{index}]" + self.pick("", " = 1")

    def break_graph(self):
        x = self.tensor()
        return self.pick(f"{x}.sum().item()", self.define(f"{x}[{x} > {THRESHOLD}].sum()"))


STATEMENTS = {
    Generator.take_view: 5,
    Generator.elementwise: 6,
    Generator.reduce: 3,
    Generator.multiply: 1.5,
    Generator.convolve: 2,
    Generator.concatenate: 1.5,
    Generator.gather: 1.5,
    Generator.write_in_place: 4,
    Generator.assign: 4,
    Generator.assign_under_mask: 0.5,
    Generator.break_graph: 0.5,
}


def _is_tame(array):
    is_small = array.ndim <= MOST_DIMENSIONS and array.size <= MOST_ELEMENTS
    return is_small and np.abs(array).max(initial=0) <= LARGEST_VALUE


def generate(seed):
    return Generator(seed).generate()
