"""Each kind of `lamina.getitem` and `lamina.setitem`, from MLIR through a program to a result."""

import re
import subprocess

import numpy as np
import pytest

import lamina
from lamina._cli import main
from tests.python.program.building import tool

DTYPES = {"bool": "i1", "uint8": "ui8", "int32": "i32", "int64": "i64", "float32": "f32"}
UNKNOWN = "!lamina.unknown"


def type_of(value):
    if isinstance(value, np.ndarray):
        return f"tensor<{''.join(f'{n}x' for n in value.shape)}{DTYPES[value.dtype.name]}>"
    if isinstance(value, dict):
        return f"!lamina.dict<{key_of(tuple(value))} -> {', '.join(map(type_of, value.values()))}>"
    if isinstance(value, list | tuple):
        name = "!lamina.list" if isinstance(value, list) else "tuple"
        return f"{name}<{', '.join(map(type_of, value))}>"
    names = {bool: "i1", int: "i64", float: "f64", str: "!lamina.str", slice: "!lamina.slice"}
    return names.get(type(value), "none" if value is None else "!lamina.ellipsis")


def key_of(key):
    if isinstance(key, tuple):
        return f"[{', '.join(map(key_of, key))}]"
    if isinstance(key, str):
        return f'"{key}"'
    return "unit" if key is None or key is ... else str(key).lower()


class Name(str):
    """A value of the function that is being written."""


class Function:
    """Writes Python values as IR. Each array becomes an argument, and all else is constant."""

    def __init__(self):
        self.lines, self.inputs, self.types = [], [], {}

    def add(self, op, operands, type):
        """`op` has a `{}` for each operand."""
        names = [self.value(operand) for operand in operands]
        signature = f": ({', '.join(self.types[name] for name in names)}) -> {type}"
        return self.define(f"{op.format(*names)} {signature}", type)

    def define(self, text, type):
        name = Name(f"%v{len(self.lines)}")
        self.lines.append(f"{name} = lamina.{text}")
        self.types[name] = type
        return name

    def value(self, value):
        if isinstance(value, Name):
            return value
        if isinstance(value, np.ndarray):
            name = Name(f"%input{len(self.inputs)}")
            self.inputs.append(value)
            self.types[name] = type_of(value)
            return name
        if isinstance(value, dict | list | tuple):
            is_dict = isinstance(value, dict)
            op = f"dict {key_of(tuple(value))}" if is_dict else type(value).__name__
            items = list(value.values() if is_dict else value)
            return self.add(f"{op}({', '.join(['{}'] * len(items))})", items, UNKNOWN)
        if isinstance(value, slice):
            bounds = {"start": value.start, "stop": value.stop, "step": value.step}
            given = ", ".join(f"{name} = {n}" for name, n in bounds.items() if n is not None)
            return self.define(f"slice {{{given}}}", type_of(value))
        return self.define(f"constant {key_of(value)} -> {type_of(value)}", type_of(value))

    def get(self, container, index, declared=UNKNOWN):
        return self.add("getitem {}[{}]", [container, index], declared)

    def set(self, container, index, value, declared=UNKNOWN):
        return self.add("setitem {}[{}] = {}", [container, index, value], declared)

    def text(self, result):
        arguments = ", ".join(f"%input{i}: {type_of(x)}" for i, x in enumerate(self.inputs))
        type = self.types[result]
        lines = [f"func.func @graph({arguments}) -> {type} {{", *self.lines]
        return "\n".join([*lines, f"return {result} : {type}", "}"])


class Refused(Exception):
    """`lamina compile` has failed, with this output."""


@pytest.fixture
def compiled(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def compile_text(text):
        (tmp_path / "f.mlir").write_text(text)
        if main(["compile", "f.mlir", "--emit", "program", "-o", "f.lamina"]):
            raise Refused(capsys.readouterr().err)
        return lamina.load_program("f.lamina")

    return compile_text


@pytest.fixture
def run(compiled):
    def write_and_run(write):
        function = Function()
        return compiled(function.text(write(function)))(*function.inputs)

    return write_and_run


def assert_same(actual, expected):
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert type(actual) is type(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted)
    else:
        assert actual == expected


def floats(*shape, start=0):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)


def mask(*bits):
    return np.array(bits, bool)


def at(position, dtype=np.int64):
    return np.array(position, dtype)


X = floats(4, 3, 2)
A, B, C = floats(2), floats(3, start=10), floats(2, start=20)
ROWS, COLUMNS, NOTHING = mask(1, 0, 1, 0), mask(0, 1, 1), mask(0, 0, 0, 0)
ALL = slice(None)

TENSOR_INDICES = {
    "int": -1,
    "slice": slice(1, None, 2),
    "none": None,
    "ellipsis": ...,
    "views": (1, ..., None, slice(1)),
    "list": [2, 0],
    "tensor": at([3, -4], np.int32),
    "0-d tensor": at(2),
    "tensors": (at([[0], [3]]), ALL, at([1, 0])),
    "list of 0-d tensors": (ALL, [at(2), 0]),
    "true": True,
    "false": False,
    "list of bools": [True, False, True, True],
    "mask": ROWS,
    "mask of one": mask(0, 0, 1, 0),
    "mask of none": NOTHING,
    "0-d mask": np.array(True),
    "false 0-d mask": np.array(False),
    "2-d mask": X[..., 0] % 3 == 1,
    "whole mask": X > 18,
    "later mask": (slice(1, 3), COLUMNS),
    "two masks": (ROWS, COLUMNS),
    "a mask that broadcasts": (ROWS, mask(0, 1, 0)),
    "two masks of none": (NOTHING, mask(0, 1, 0)),
    "masks apart": (ROWS, ALL, mask(1, 1)),
    "mask and vector": (ROWS, at([2, 0])),
    "mask and column": (ROWS, at([[2], [0], [1]])),
}


@pytest.mark.parametrize("index", TENSOR_INDICES.values(), ids=TENSOR_INDICES)
def test_a_tensor_is_read_and_written(index, run):
    selected = X[index]
    values = [-1, np.array(7), floats(*selected.shape, start=100)]
    if selected.shape[-1] > 0:
        row = floats(selected.shape[-1], start=50)
        values += [row, row.tolist(), tuple(np.array(each) for each in row)]
    expected = [selected]
    for value in values:
        expected.append(X.copy())
        expected[-1][index] = value

    def write(f):
        x, where = f.value(X), f.value(index)
        return f.value([f.get(x, where, type_of(selected)), *(f.set(x, where, v) for v in values)])

    assert_same(run(write), expected)


def test_a_list_of_more_than_numbers_indexes_as_a_tuple(run):
    indices = [[at([0, 2]), at([1, 2])], [ALL, 1], [None]]
    result = run(lambda f: f.value([f.get(X, index) for index in indices]))
    assert_same(result, [X[tuple(index)] for index in indices])


def test_a_constant_mask_needs_no_declared_type(run):
    assert_same(run(lambda f: f.get(X, [False, True, True, False])), X[1:3])


# A container, an index as the IR has it and as Python does, and a value.
ASSIGNMENTS = {
    "tensor": ([A, A], 1, 1, B),
    "number": ([A, A], -1, -1, 0.5),
    "string": ([A, A], True, True, "text"),
    "list": ([A, A], 0, 0, [1, B]),
    "tuple": ([A, A], 0, 0, (None, B)),
    "longer slice": ([A, C], slice(1), slice(1), [B, B]),
    "slice from a tuple": ([A, C], ALL, ALL, (B,)),
    "slice from rows": ([A], slice(1, None), slice(1, None), floats(2, 5)),
    "slice from nothing": ([A, B], slice(-1), slice(-1), []),
    "slice from keys": ([A, B], slice(1), slice(1), {"k": C, (1, 2): C}),
    "slice from characters": ([A, B], slice(1), slice(1), "aé"),
    "extended slice": ([A, A, A], slice(None, None, -2), slice(None, None, -2), [B, 3]),
    "key": ({"x": A, "y": C}, "x", "x", B),
    "equal key": ({1: A}, True, True, B),
    "new key": ({"x": A}, ("y", 1), ("y", 1), {"z": B}),
    "traced": ([A, C], at(-1), -1, A + 5),
    "traced among other types": ([A, B, "text", C], at(3), 3, A + 5),
    "traced, of another type": ([A, C], at(1), 1, B),
    "traced tuple": ([(A, B), (C, B + 1)], at(0), 0, (C + 1, B + 2)),
    "traced bool": ([A, C], np.array([True]), 1, A + 5),
    "traced key": ({3: A, "x": B, 7: C}, at(7), 7, A + 5),
    "traced new key": ({3: A}, at(7), 7, B),
}


@pytest.mark.parametrize("case", ASSIGNMENTS.values(), ids=ASSIGNMENTS)
def test_a_container_is_written(case, run):
    container, index, plain_index, value = case
    expected = container.copy()
    expected[plain_index] = value
    declared = type_of(expected) if isinstance(index, np.ndarray) else UNKNOWN
    assert_same(run(lambda f: f.set(container, index, value, declared)), expected)


READS = {
    "list": ([A, B, C, None], at(-2), C),
    "tuple": ((A, B, "text"), at(1, np.int32), B),
    "nested": (
        [(A, {"b": B}, "same"), 1, (C, {"b": B + 1}, "same")],
        at(2),
        (C, {"b": B + 1}, "same"),
    ),
    "number": ([A, 2.5, 4.5], at(2), 4.5),
    "numbers in a tuple": ([(A, 1, True), (C, 2, False)], at(1), (C, 2, False)),
    "key": ({0.5: A, 300: B, 44: C}, at(44, np.uint8), C),
    "float key": ({1: A, 0.5: C}, np.array(0.5, np.float32), C),
    "tuple key": ({("p", 3): A, ("q", 4): A + 1, ("p", 4): C}, ("p", at(4)), C),
}


@pytest.mark.parametrize(("container", "index", "expected"), READS.values(), ids=READS)
def test_a_traced_index_picks_among_mixed_types(container, index, expected, run):
    assert_same(run(lambda f: f.get(container, index, type_of(expected))), expected)


def test_a_picked_number_promotes_as_a_number(run):
    def write(f):
        return f.add("apply mul({}, {})", [at([1, 2]), f.get([0.5, 1.5], at(1))], UNKNOWN)

    assert_same(run(write), np.array([1.5, 3], np.float32))


@pytest.mark.parametrize("position", [0, 1])
def test_what_one_subscript_picks_is_the_index_of_another(position, run):
    numbers, names, slices = [2, 0], ["b", "a"], [slice(2), slice(1, None)]

    def write(f):
        i = f.value(at(position))
        return f.value(
            [
                f.get([A, B, C], f.get(numbers, i), type_of(A)),
                f.get({"a": A, "b": C}, f.get(names, i)),
                f.get(X, (0, f.get(slices, i))),
                f.set(B, f.get(slices, i), 0),
                f.get([A, C, A + 1], f.get(slices, i)),
                f.get(X, f.get([(0, slices[0])], 0)),
            ]
        )

    written = B.copy()
    written[slices[position]] = 0
    assert_same(
        run(write),
        [
            [A, B, C][numbers[position]],
            {"a": A, "b": C}[names[position]],
            X[0, slices[position]],
            written,
            [A, C, A + 1][slices[position]],
            X[0, :2],
        ],
    )


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (
            lambda f: f.get(X, ROWS, "tensor<3x3x2xf32>"),
            RuntimeError,
            "a mask selects 2 elements, but the result is declared as f32[3, 3, 2], which holds 3",
        ),
        (lambda f: f.get(X, mask(0, 1, 0, 0), "tensor<2x3x2xf32>"), RuntimeError, "selects 1 "),
        (lambda f: f.get(X, ROWS, "tensor<0x3x2xf32>"), RuntimeError, "selects 2 "),
        (lambda f: f.get(A, mask(1, 1), "tensor<9xf32>"), RuntimeError, "selects 2 "),
        (
            lambda f: f.set(X, X > 20, A),
            RuntimeError,
            "a value of length 2 cannot be assigned to the 3 elements that a mask selects",
        ),
        (
            lambda f: f.set(X, (ROWS, mask(1, 1, 1)), 0),
            IndexError,
            "a mask selects 3 elements, and another index 2",
        ),
        (lambda f: f.get(X, (ROWS, at([0, 1, 2]))), IndexError, "selects 2 elements, and another"),
        (
            lambda f: f.get([A, B], at(1), type_of(A)),
            TypeError,
            "the index picks f32[3] at position 1, but the result is declared as f32[2]",
        ),
        (lambda f: f.get([A, B], at(2), type_of(A)), IndexError, "index 2 is out of bounds"),
        (
            lambda f: f.set([A, B], at(1), C, type_of([A, B])),
            TypeError,
            "the index puts f32[2] at position 1, where the result is declared to hold f32[3]",
        ),
        (
            lambda f: f.set([A, C], at(0), B, type_of([A, B])),
            TypeError,
            "puts f32[3] at position 0, but the result is declared to hold it at position 1",
        ),
        (
            lambda f: f.get({1: A, "x": C}, at(5)),
            ValueError,
            'the key 5 is not among those that the dict is declared to have: [1, "x"]',
        ),
    ],
)
def test_the_run_raises_if_the_data_does_not_fit_the_declared_type(write, error, message, run):
    with pytest.raises(error, match=re.escape(message) + r".*\(at f.mlir:\d+\)"):
        run(write)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: f.get(X, ROWS), "the result's type depends on data; declare it"),
        (lambda f: f.get([A, B], at(0)), "the result's type depends on data; declare it"),
        (lambda f: f.get(X, ROWS, "tensor<2x3xf32>"), "declared as f32[2, 3], but"),
        (lambda f: f.get([A, B], at(0), "tensor<4xf32>"), "holds no such element"),
        (lambda f: f.set([A, C], at(0), B, type_of([B, B])), "no assignment of f32[3] turns"),
        (lambda f: f.get([A, C], at([0, 1])), "must be integers or slices, but got i64[2]"),
        (lambda f: f.get({1: A}, at([0, 1])), "i64[2] cannot be the key of a dict"),
        (lambda f: f.get(["a", "b"], at(0)), "can serve only as an index"),
        (lambda f: f.get(X, "row"), "cannot make a tensor of !lamina.str"),
        (lambda f: f.set(X, 0, None), "cannot make a tensor of none"),
        (lambda f: f.get({"a": A}, f.get(["b"], 0)), "no such key"),
        (lambda f: f.get(X, 4), "index 4 is out of bounds"),
    ],
)
def test_what_no_data_could_make_right_is_refused_with_its_line(write, message, run):
    with pytest.raises(Refused, match=re.escape(message) + r".*\(at f.mlir:\d+\)") as refusal:
        run(write)
    assert "internal error" not in str(refusal.value)


def test_a_number_in_a_list_argument_is_refused_with_its_line(compiled):
    with pytest.raises(
        Refused, match=r"TypeError: compilation failed: .* but got int \(at f.mlir:1\)"
    ):
        compiled("func.func @graph(%items: !lamina.list<tensor<f32>, i64>) { return }")


# Its types are spelled as before version 3 of the format.
DYNAMIC = """
!x = tensor<?xf32, {sizes = ["s0"]}>
!m = tensor<?xi1, {sizes = ["s0"]}>
!y = tensor<?xf32, {sizes = ["s1"]}>
!e = tensor<f32>
!u = !lamina.unknown
func.func @graph(%x: !x, %m: !m, %y: !y, %i: tensor<i64>) -> (!y, !u, !x, !lamina.list<!e, !e>) {
  %read = lamina.getitem %x[%m] : (!x, !m) -> !y
  %written = lamina.setitem %x[%m] = %y : (!x, !m, !y) -> !u
  %both = lamina.list(%x, %y) : (!x, !y) -> !u
  %picked = lamina.getitem %both[%i] : (!u, tensor<i64>) -> !x
  %all = lamina.slice
  %rows = lamina.setitem %both[%all] = %y : (!u, !lamina.slice, !y) -> !lamina.list<!e, !e>
  return %read, %written, %picked, %rows : !y, !u, !x, !lamina.list<!e, !e>
}
"""


def test_dynamic_sizes_are_compared_by_the_run(compiled):
    program = compiled(DYNAMIC)
    rows = [np.array(each) for each in C]
    written = np.array([10, 20, 21], np.float32)
    assert_same(program(B, COLUMNS, C, at(0)), (B[1:], written, B, rows))
    assert_same(program(A, mask(1, 1), C, at(1)), (A, C, C, rows))
    with pytest.raises(TypeError, match=r"the index picks f32\[s1\] at position 1"):
        program(B, COLUMNS, C, at(1))
    with pytest.raises(ValueError, match="a tensor of 3 rows is assigned to a slice"):
        program(B, mask(1, 1, 1), B, at(0))


CONDITIONAL = """
!x = tensor<4xf32>
!m = tensor<4xi1>
!u = !lamina.unknown
func.func @graph(%c: tensor<i1>, %x: !x, %m: !m) -> !u {
  %tail = lamina.slice {start = -1}
  %index = lamina.tuple(%tail) : (!lamina.slice) -> !u
  %last = lamina.if(%c, %x, %m, %index) {
  ^body(%d: tensor<i1>, %y: !x, %n: !m, %i: !u):
    %two = lamina.getitem %y[%n] : (!x, !m) -> tensor<2xf32>
    %one = lamina.getitem %two[%i] : (tensor<2xf32>, !u) -> !u
    lamina.yield %one : !u
  } : (tensor<i1>, !x, !m, !u) -> !u
  %result = lamina.apply where(%c, %last, %x) : (tensor<i1>, !u, !x) -> !u
  return %result : !u
}
"""


def test_an_arm_takes_an_index_from_outside_and_checks_only_if_it_runs(compiled):
    program, x = compiled(CONDITIONAL), floats(4)
    assert_same(program(np.array(True), x, ROWS), np.full(4, 2, np.float32))
    assert_same(program(np.array(False), x, NOTHING), x)


def test_the_shell_and_the_cpp_runtime_run_masks_and_mixed_lists(compiled):
    f = Function()
    x = f.get([B, floats(4)], at(1), "tensor<4xf32>")
    compiled(f.text(f.get(x, ROWS, "tensor<2xf32>")))
    files = [f"{i}.npy" for i in range(len(f.inputs))]
    for file, array in zip(files, f.inputs, strict=True):
        np.save(file, array)
    main(["exec", "f.lamina", *(f"--input={file}" for file in files), "-o", "shell.npy"])
    command = [tool("examples/cpp:run_program"), "f.lamina", *files, "cpp.npy"]
    subprocess.run(command, check=True)
    assert np.load("shell.npy").tolist() == np.load("cpp.npy").tolist() == [0, 2]

    np.save(files[-1], NOTHING)
    failed = subprocess.run(command, capture_output=True, text=True)
    assert failed.returncode == 1
    assert "a mask selects 0 elements" in failed.stderr


def test_ir_that_leaves_its_types_open_needs_infer_types(run, monkeypatch):
    def write(f):
        return f.add("apply neg({})", [A], UNKNOWN)

    monkeypatch.setenv("LAMINA_SKIP_PASS", "infer-types")
    with pytest.raises(Refused, match=UNKNOWN):
        run(write)
    monkeypatch.delenv("LAMINA_SKIP_PASS")
    assert_same(run(write), -A)


def test_what_is_picked_on_a_gpu_stays_there(tmp_path, capsys):
    f = Function()
    scale = f.get({1: 0.5, 2: 1.5}, at(2))
    picked = f.add("apply mul({}, {})", [f.get(X, ROWS, "tensor<2x3x2xf32>"), scale], UNKNOWN)
    (tmp_path / "f.mlir").write_text(f.text(f.value((picked, scale))))
    assert main(["compile", str(tmp_path / "f.mlir"), "--target", "sm_90", "--emit", "ptx"]) == 0
    assert ".entry" in capsys.readouterr().out
