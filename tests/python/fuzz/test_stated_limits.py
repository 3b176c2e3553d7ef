"""A file beyond a limit that the manual states is refused by name, quickly and in little memory."""

import gzip
import io
import json
import pickle
import re
import struct
import time
import zipfile
from pathlib import Path

import pytest

import lamina
from lamina.program import _specs
from lamina.serialization import _checkpoint, _container
from lamina.vision.datasets import IDX
from tests.python.faults.children import in_child
from tests.python.fuzz.parsers import CPU_SECONDS_FOR_A_CASE, cap_memory, fresh_program
from tests.python.program import stored
from tests.python.vision.idx_files import write_stripes

DEEP = 200_000
NESTED_PICKLE = b"}N" + b"\x85" * DEEP + b"Ns."
DOUBLING_PICKLE = b"}N" + b"2\x86" * 100 + b"Ns."
HUGE_RANGE = b"cbuiltins\nlist\ncbuiltins\nrange\n%s\x85R\x85R." % pickle.dumps(10**12, 2)[2:-1]


def checkpoint(path, structure=None, text=None, block=(), tensor=()):
    index, (intact, *blocks) = _checkpoint.encode(lamina.ones(1))
    index, structure = json.loads(index), structure or bytes(intact)
    index["structure_bytes"] = len(structure)
    index["blocks"][0].update(block)
    index["tensors"][0].update(tensor)
    _container.write(file := io.BytesIO(), text or json.dumps(index).encode(), [structure, *blocks])
    path.write_bytes(file.getvalue())
    lamina.load(path)


def pytorch_zip(path, structure):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", structure)
    lamina.load(path)


def idx(path, *shape):
    header = struct.pack(">4B3I", 0, 0, 8, 3, *shape)
    # Two gibibytes, as gzip members in a row.
    data = gzip.compress(header) + gzip.compress(bytes(1 << 20)) * 2048
    (write_stripes(path) / "train-images-idx3-ubyte").write_bytes(data)
    IDX(path)


def program(path, **changes):
    path.write_bytes(stored.join(stored.split(fresh_program()) | changes))
    lamina.load_program(path)


def program_with_size(path, expression):
    code = stored.split(fresh_program())["code"]
    program(path, code=code.replace(stored.encoded(b"s0"), stored.encoded(expression.encode()), 1))


SUMS = "*".join(f"floordiv(s{2 * i} + s{2 * i + 1}, 1)" for i in range(40))
CASES = {
    "checkpoint, nesting": (lambda p: checkpoint(p, NESTED_PICKLE), "500 levels"),
    "checkpoint, doubling": (lambda p: checkpoint(p, DOUBLING_PICKLE), "made to expand"),
    "checkpoint, index": (lambda p: checkpoint(p, text=b"[" * DEEP), "is damaged"),
    "checkpoint, data": (lambda p: checkpoint(p, block={"length": 2**40}), "truncated"),
    "checkpoint, rank": (
        lambda p: checkpoint(p, tensor={"shape": [1] * 65, "strides": [1] * 65}),
        "up to 64 sizes",
    ),
    "checkpoint, elements": (
        lambda p: checkpoint(p, tensor={"shape": [2**49], "strides": [0]}),
        "elements",
    ),
    "pth, nesting": (lambda p: pytorch_zip(p, NESTED_PICKLE), "500 levels"),
    "pth, range": (lambda p: pytorch_zip(p, HUGE_RANGE), "made to expand"),
    "pth, unpacked": (lambda p: pytorch_zip(p, bytes(80 << 20)), "made to expand"),
    "idx, announced": (lambda p: idx(p, 2**20, 2**10, 9), "the limit is 8 GiB"),
    "idx, unannounced": (lambda p: idx(p, 1, 1, 1), "it has more"),
    "program, brackets": (lambda p: program(p, code_stamp=b"old", ir=b"[" * DEEP), "256 deep"),
    "program, rank": (
        lambda p: program(p, weights=[(b"w", b"f32", [1] * 65, bytes(4))]),
        "damaged",
    ),
    "program, weight": (lambda p: program(p, weights=[(b"w", b"f32", [2**40], b"")]), "damaged"),
    "program, nested size": (lambda p: program_with_size(p, "min(" * DEEP), "size expression"),
    "program, product of sums": (lambda p: program_with_size(p, SUMS), "size expression"),
    "input, nesting": (lambda _: _specs.parse("[" * 90_000), "16 deep"),
    "input, length": (lambda _: _specs.parse("[" + "f32[1]," * DEEP), "100,000 characters"),
}


def refusals(folder):
    """The message of each case, and its processor time, which other load cannot stretch."""
    fresh_program()
    cap_memory()
    outcomes = {}
    for name, (read, _) in CASES.items():
        began = time.process_time()
        with pytest.raises((RuntimeError, ValueError)) as caught:
            read(Path(folder, name))
        outcomes[name] = str(caught.value), time.process_time() - began
    return outcomes


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return in_child(refusals, str(tmp_path_factory.mktemp("limits")))


@pytest.mark.xdist_group("stated limits")
@pytest.mark.parametrize("name", CASES)
def test_the_refusal_is_quick_and_clear(name, outcomes):
    message, seconds = outcomes[name]
    assert re.search(CASES[name][1], message), message[:500]
    assert name in message or name.startswith("input")  # The file has the name of its case.
    assert len(message) < 1000 and seconds < CPU_SECONDS_FOR_A_CASE
