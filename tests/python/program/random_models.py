"""Exports random models with size-dependent Python, and compares each program with its model.

    python -m tests.python.program.random_models FIRST_SEED COUNT

Small sizes are tried one by one. Larger ones are tried around each number in the model's source and
each end of a variant's range, so that every condition is met from both sides.
"""

import collections
import contextlib
import io
import itertools
import random
import re
import runpy
import sys
import tempfile
from pathlib import Path

import lamina
from lamina.testing import assert_close
from tests.python.program.building import build

HEADER = """\
import math
import numpy as np
import lamina
from lamina.nn import functional as F

table = lamina.arange(48.0).view(24, 2).sin()

def model(y):
"""
LARGEST = 6000

# In these, I is an integer, K a small constant, R a float and C a condition.
INTEGERS = [
    "(I + I)", "(I - I)", "(I * K)", "(I // K)", "(I % K)", "(-I // K)", "min(I, I)", "max(I, I)",
    "abs(I - K)", "math.ceil(I / K)", "int(R)", "math.floor(R)", "round(R)", "(I >> 1)", "(I & 3)",
    "(I % (S + 1))", "divmod(I, K)[1]", "(I * S)", "(K if C else I)",
]  # fmt: skip
FLOATS = [
    "(I / K)", "(I * 0.7)", "(I * 1.3)", "(I * 0.5)", "math.sqrt(S)", "(S + 1) ** -0.5",
    "math.log2(S + 1)", "(R + R)", "(R - 1.5)", "(I / (S + 1))", "float(I)", "float(np.sqrt(S))",
]  # fmt: skip
CONDITIONS = [
    "I < I", "I >= L", "I == L", "I != I", "L < S <= L + K", "S % K == 0", "S // L == K", "R > R",
    "R <= L", "R == L", "y.shape == (L, K)", "y.shape[0] in (K, L)", "I % 2", "(C and C)",
    "(C or C)", "not (C)", "isinstance(S, int)", "type(S) is int", "y.is_contiguous()",
    "str(S % 3) == '1'", "S % K in {0, 2}",
]  # fmt: skip
STATEMENTS = [
    "y = y * R", "y = y + I", "y = y.sin() / (S + 1)", "y = y.t()", "y = y.flip(0).cumsum(1)",
    "y = y[:I]", "y = y[I:]", "y = y[:, -L:]", "y = y[:L]", "y = y[::K]", "y = y[S // 2 :, :S]",
    "y = y + y[I % len(y)]", "y = y - y[-1]", "y = lamina.cat([y, y[:I]])",
    "y = y + lamina.arange(len(y))[:, None]", "y = y * lamina.tensor(y.shape).sum()",
    "y = y + lamina.full((1,), R)", "y = y.reshape(-1, K)", "y = y.reshape(y.shape[1], -1)",
    "y = y.flatten()[I % 5 :][None]", "y = F.pad(y, (0, 0, I % 3, -len(y) % K))",
    "y = y.chunk(K)[-1]", "y = y.repeat(I % 2 + 1, 1)", "y = y[:, :1] + table[: len(y)]",
    "y = y + table[len(y) % 24, 1]", "y = y.squeeze().sum(0).reshape(1, -1)",
    "y = F.avg_pool1d(y.t(), max(len(y) // K, 1)).t()", "y = F.max_pool1d(y.t(), K, 2, 1).t()",
    "y = F.adaptive_max_pool1d(y.t(), K).t()", "y = y + y.diagonal().sum()",
    "y = F.interpolate(y.t()[None], scale_factor=F_, mode='linear')[0].t()",
    "y = F.interpolate(y.t()[None], size=S + K)[0].t()", "y = y * [1.0, 2.0, 3.0][I % 3]",
    "y = y * 1; y[I % 4 :: 2] += 1", "y = y * 1; y[:, :I].reshape(-1).add_(1)",
    "y = y * 1; y[:L].t().contiguous().mul_(2)", "assert C, f'{y.shape}'",
    "print(f'{S} rows', y.shape)",
]  # fmt: skip


class Writer:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.is_wide = self.dice.random() < 0.25

    def fill(self, template, depth=2):
        return re.sub(r"\b(I|K|R|C|S|L|F_)\b", lambda match: self.part(match[1], depth), template)

    def part(self, kind, depth):
        pick = self.dice.choice
        if kind == "S":
            return pick(["len(y)", "len(y)", "y.shape[0]", "y.size(1)", "y.numel()"])
        if kind == "K":
            return str(self.dice.randint(2, 5))
        if kind == "L":
            return str(self.dice.randint(2, 1000 if self.is_wide else 12))
        if kind == "F_":
            return pick(["0.5", "0.7", "1.3", "2.0"])
        if kind == "I" and (depth <= 0 or self.dice.random() < 0.45):
            return self.part(pick("SSSL"), 0)
        options = {"I": INTEGERS, "R": FLOATS, "C": CONDITIONS}[kind]
        return self.fill(pick(options if depth > 0 else options[:5]), depth - 1)

    def block(self, count, indent):
        for _ in range(count):
            roll = self.dice.random() if indent == 1 else 1
            heads = []
            if roll < 0.35:
                heads = ["if C:", "else:"][: self.dice.randint(1, 2)]
            elif roll < 0.39:
                heads = ["for _ in range(S % 3):"]
            elif roll < 0.43:
                yield self.fill("    if y.sum() > 0:\n        y = y * R")
            else:
                yield "    " * indent + self.fill(self.dice.choice(STATEMENTS))
            for head in heads:
                yield "    " * indent + self.fill(head)
                yield from self.block(1, indent + 1)

    def source(self):
        return HEADER + "\n".join([*self.block(self.dice.randint(1, 3), 1), "    return y * 1\n"])


def points_to_try(source, program, has_two_sizes, dice):
    numbers = {int(each) for each in re.findall(r"\d+", f"{source[len(HEADER) :]} {program}")}
    products = {a * b for a in numbers for b in range(1, 7)}
    large = {each + step for each in products for step in (-1, 0, 1) if 40 < each < LARGEST}
    near = sorted(each for each in large if {each - 1, each, each + 1} & numbers)
    far = dice.sample(sorted(large), min(len(large), 10))
    if not has_two_sizes:
        return [(size, 3) for size in (*range(1, 42), *near, *far)]
    small = itertools.product(range(1, 14), repeat=2)
    return [*small, *((size, dice.randint(1, 5))[:: dice.choice([1, -1])] for size in near)]


def attempt(function, x):
    try:
        return function(x)
    except Exception as error:
        return error


def with_gradient(model):
    def both(x):
        x = x.detach().requires_grad_()
        y = model(x)
        (gradient,) = lamina.autograd.grad(y.square().sum(), x)
        return lamina.cat([y.detach().flatten(), gradient.flatten()])

    return both


def compare(seed, folder):
    """Gives "refused" or "exported", with counts. Raises if the program differs from its model."""
    writer = Writer(seed)
    source, dice = writer.source(), writer.dice
    path = Path(folder, f"model_{seed}.py")
    path.write_text(source)
    model = runpy.run_path(str(path))["model"]
    if dice.random() < 0.2:
        model = with_gradient(model)
    has_two_sizes = dice.random() < 0.3
    ranges = {} if writer.is_wide or dice.random() < 0.5 else {"N": (1, 40)}
    if has_two_sizes and ranges:
        ranges = {"N": (1, 12), "M": (1, 12)}
    try:
        program = build(model, "f32[N,M]" if has_two_sizes else "f32[N,3]", **ranges)
    except Exception as error:
        assert "internal error" not in str(error), f"seed {seed}:\n{source}\n{error}"
        return collections.Counter(refused=1)

    counts = collections.Counter(exported=1)
    for shape in points_to_try(source, program, has_two_sizes, dice):
        x = (lamina.arange(shape[0] * shape[1]) * 0.37 + seed).cos().view(shape)
        expected, got = attempt(model, x), attempt(program, x)
        where = f"seed {seed}, sizes {shape}:\n{source}\n{program}"
        if isinstance(got, Exception):
            assert re.search("was compiled for|must be f32", str(got)), f"{where}\n{got!r}"
            if ranges:
                is_inside = all(a <= b for a, (_, b) in zip(shape, ranges.values(), strict=False))
                assert not is_inside, f"{where}\nIt refuses a size of its range: {expected!r}"
            elif isinstance(expected, Exception):
                counts["sizes that both refuse"] += 1
            else:
                counts["sizes left out"] += 1
            continue
        assert not isinstance(expected, Exception), f"{where}\nOnly the model raises: {expected!r}"
        scale = float(expected.abs().nan_to_num(0, 0, 0).max()) if expected.numel() else 0
        try:
            assert_close(got, expected, rtol=1e-4, atol=1e-4 * (1 + scale), equal_nan=True)
        except AssertionError as error:
            raise AssertionError(f"{where}\n{error}") from None
        counts["sizes that agree"] += 1
    return counts


def run(seeds):
    """Gives the counts, and a report of each difference."""
    counts, differences = collections.Counter(), []
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        for seed in seeds:
            try:
                counts += compare(seed, folder)
            except AssertionError as error:
                differences.append(str(error))
                print(error, end="\n\n", file=sys.stderr, flush=True)
    return counts, differences


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    counts, differences = run(range(first, first + count))
    print(f"{count} models, {len(differences)} differences:", dict(sorted(counts.items())))
    sys.exit(bool(differences))
