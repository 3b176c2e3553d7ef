"""Random programs of in-place writes, snapshots and late checks, compared with eager mode.

Run as `python -m tests.python.graph.writes_and_checks FIRST_SEED COUNT`.
"""

import pathlib
import random
import sys
import tempfile

import lamina

SIDE = 4
NAMES = "abcd"
PARTS = ["[{i}]", "[:, {i}]", ".T[{i}]", ".view(-1)[{i} : {i} + 4]", ".view(2, 8)[1, ::2]"]
STATEMENTS = [
    "{x}.add_({y})",
    "{x}.mul_(2).remainder_(97)",
    "{x}.copy_({y}.clone())",
    "{x}.T.copy_({y}.clone())",
    "{x}.view(-1).add_(1)",
    "{x}.copy_(({y} @ {z}) % 7)",
    "{x}{p} = {y}{q} * 2 + 1",
    "{x}{p} = {y}{q}.clone()",
    "{x}{p} += 1",
    "{x}{p} = {y}.sum(0) % 11",
    "{x}[late[{k}]] = {y}[:1] + 1",
    "{x}.index_add_(0, late[{k}], {y}[1:2].clone())",
    "{x}.add_({y}[late[{k}]])",
    "{x}{p}[late[{k}]] = {y}{q}[:1] + 1",
    "{x}[1:].T.index_add_(0, late[{k}], {y}[:1, 1:] + 0)",
    "{x}.add_(({y} @ {z}) % 5)",
    "{x} = ({x} @ {y}) % 7 + {z}",
    "{x}{p} = {y}{q}.flip(0)",
    "{x}[1:3] = {y}{q}.clone().expand(2, 4)",
    "{x}[{y}[0].argmax()[None]] = {z}[:1] + 3",
    "kept.append({x}[late[{k}]])",
    "kept.append({x}{p}.clone())",
    "kept.append({x}.clone())",
    "{x} = {y}.clone(); kept.append({x})",
    "{x} = {y} + {z}{p}; kept.append({x})",
    "{x} = {y}.clone()",
    "{x} = ({y} + {z}).contiguous()",
    "row = {x}{p}.clone()",
    "row = {x}{p} + row",
    "{x}{p} = row",
    "if {y}[0, 0] > {z}[1, 1]: {x}{p} = {y}[late[{k}]][0] + 1",
]


def source_of(seed):
    draw = random.Random(seed)
    lines = [
        "def program(a, b, c, d, indices, kept):",
        # The large sum keeps the checks from being run while their ops are recorded.
        "late = indices + lamina.arange(100_000).sum() * 0",
        "row = a[0] + 0",
    ]
    for _ in range(draw.randint(3, 14)):
        names = {key: draw.choice(NAMES) for key in "xyz"}
        parts = {key: draw.choice(PARTS).format(i=draw.randrange(SIDE)) for key in "pq"}
        lines.append(draw.choice(STATEMENTS).format(k=draw.randrange(3), **names, **parts))
    return "\n    ".join([*lines, "return a, b, row\n"])


def outcome(function, indices):
    given = [lamina.arange(SIDE * SIDE).float().view(SIDE, SIDE) * n % 13 for n in range(1, 5)]
    kept = []
    try:
        result = [each.tolist() for each in function(*given, lamina.tensor(indices)[:, None], kept)]
    except (IndexError, RuntimeError) as error:
        if "out of bounds" not in str(error):
            raise
        result = str(error).split(" (at ")[0]
    return result, [each.tolist() for each in (*given, *kept)]


def check(seed, folder):
    path = folder / f"program_{seed}.py"
    path.write_text(source := source_of(seed))
    scope = {"lamina": lamina}
    exec(compile(source, path, "exec"), scope)
    compiled = lamina.compile(scope["program"])
    for indices in ([0, 1, 3], [7, 1, 3], [2, 8, 3], [0, 2, 9], [7, 8, 9]):
        graph, eager = outcome(compiled, indices), outcome(scope["program"], indices)
        assert graph == eager, f"seed {seed} differs for {indices}:\n{source}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary:
        for seed in range(first, first + count):
            check(seed, pathlib.Path(temporary))
    print(f"{count} programs agree with eager mode")
