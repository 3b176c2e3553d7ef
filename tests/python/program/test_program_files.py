"""Stored programs: old, foreign, damaged, and interrupted while they are written."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina._cli import main
from tests.python.program import stored
from tests.python.program.building import source_of, tool
from tests.python.program.fixtures import sample


def compiles_on_load(path):
    """Whether the kernels came from the IR, which the dumped passes show."""
    folder = path.parent / "dumped"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMINA_DUMP_IR", str(folder))
        program = lamina.load_program(path)
    assert program(lamina.ones(2, 3), lamina.ones(3, 1)).tolist() == [[4], [4]]
    return folder.exists()


@pytest.fixture
def path(tmp_path):
    source, _ = source_of(lambda x, y: x @ y + 1, "f32[2,3]", "f32[3,1]")
    (tmp_path / "p.lamina").write_bytes(source.program("cpu")[0])
    return tmp_path / "p.lamina"


def run_example(path):
    np.save(path.parent / "x.npy", np.ones((2, 3), np.float32))
    np.save(path.parent / "y.npy", np.ones((3, 1), np.float32))
    command = [tool("examples/cpp:run_program"), path, "x.npy", "y.npy", "out.npy"]
    return subprocess.run(command, cwd=path.parent, capture_output=True, text=True)


def test_the_sample_of_version_1_still_runs():
    program = lamina.load_program(stored.VERSION_1)
    for batch in (1, 4):
        x = np.arange(batch * 3, dtype=np.float32).reshape(batch, 3)
        xs = [x, np.array([1, 0])]
        result = program(xs)
        hidden = np.maximum(x @ np.arange(-2, 4).reshape(2, 3).T + [1, -1], 0)
        assert xs[0].tolist() == hidden.tolist()
        np.testing.assert_allclose(result["mean"], hidden[:, [1, 0]].mean(0) * [2, 3], rtol=1e-6)
        assert result["name"] == "sample"


def test_the_sample_of_version_2_keeps_its_conditions(path):
    # With another stamp, it is compiled from its IR, as it will be by every later release.
    parts = stored.split(stored.VERSION_2.read_bytes())
    path.write_bytes(stored.join(parts | {"code_stamp": b"of an earlier release"}))
    for program in map(lamina.load_program, (stored.VERSION_2, path)):
        assert program(lamina.ones(90)).tolist() == [3] * 62
        assert program(lamina.ones(7)).tolist() == [2] * 4
        with pytest.raises(RuntimeError, match="but the inputs have N=9"):
            program(lamina.ones(9))


def test_factorizations_and_transforms_of_version_1_still_run():
    x = lamina.tensor([[2, -1, 0], [1, 3, 1], [0, 1, -4], [5, 2, 1]], dtype=lamina.float64)
    program = lamina.load_program(stored.VERSION_1_NUMERICS)
    lamina.testing.assert_close(program(x), sample.numerics(x))


@pytest.mark.parametrize("old", [stored.VERSION_1, stored.VERSION_2])
def test_rebuilding_an_earlier_version_upgrades_its_ir(old, path):
    assert b', {sizes = ["s0"]}>' in old.read_bytes()
    assert main(["compile", str(old), "-o", str(path)]) == 0
    ir = stored.split(path.read_bytes())["ir"]
    assert b'#lamina.tensor<sizes = ["s0"]>>' in ir and b"]}>" not in ir
    assert repr(lamina.load_program(path)) == repr(lamina.load_program(old))


def test_its_own_kernels_are_used_where_they_suit(path):
    assert not compiles_on_load(path)
    assert run_example(path).returncode == 0
    assert np.load(path.parent / "out.npy").tolist() == [[4], [4]]


def test_the_example_links_neither_python_nor_llvm():
    binary = tool("examples/cpp:run_program").read_bytes()
    assert b"N6lamina7runtime" in binary
    assert not any(name in binary for name in (b"N4llvm", b"N4mlir", b"libLLVM", b"Py_Init"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"code_stamp": b"of a later release", "code": b"unreadable"}, "another release"),
        # No processor has both.
        ({"features": [b"xop", b"avx512f"]}, "which this processor lacks"),
    ],
)
def test_foreign_kernels_are_rebuilt_by_python_and_refused_by_the_runtime(path, change, reason):
    path.write_bytes(stored.join(stored.split(path.read_bytes()) | change))
    assert compiles_on_load(path)
    refusal = run_example(path)
    assert refusal.returncode == 1
    assert reason in refusal.stderr
    assert main(["compile", str(path), "-o", str(path)]) == 0
    assert run_example(path).returncode == 0


def test_a_portable_target_needs_only_its_own_features(path, monkeypatch):
    monkeypatch.setenv("LAMINA_CPU", "")
    assert main(["compile", str(path), "--target", "x86-64-v2", "-o", str(path)]) == 0
    features = stored.split(path.read_bytes())["features"]
    assert b"sse4.2" in features
    assert b"avx" not in features
    assert not compiles_on_load(path)


def test_every_truncation_and_flipped_bit_is_noticed(path):
    whole = path.read_bytes()
    for length in [*range(100), *range(100, len(whole), 97)]:
        path.write_bytes(whole[:length])
        with pytest.raises(RuntimeError, match=r"p\.lamina' is truncated"):
            lamina.load_program(path)
        flipped = whole[length] ^ 1 << length % 8
        path.write_bytes(whole[:length] + bytes([flipped]) + whole[length + 1 :])
        with pytest.raises(RuntimeError, match=r"p\.lamina' is (damaged|of another format)"):
            lamina.load_program(path)
    assert "is damaged" in run_example(path).stderr


def test_other_files_are_named_for_what_they_are(path):
    path.write_bytes(stored.join(stored.split(path.read_bytes()), version=4))
    with pytest.raises(RuntimeError, match="of version 4, but this lamina reads only up to 3"):
        lamina.load_program(path)
    lamina.save({}, path)
    with pytest.raises(RuntimeError, match="of another format"):
        lamina.load_program(path)
    with pytest.raises(FileNotFoundError):
        lamina.load_program(path.parent / "absent")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_or_a_kill_during_a_save_leaves_the_old_file(path, is_killed):
    # Past this size, a write fails, or else the system kills the process in the middle of it.
    script = f"""
import resource, signal, sys
from lamina._cli import main
assert main(["compile", sys.argv[1], "-o", "/dev/null", "--emit", "program"]) == 0
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {is_killed} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sys.exit(main(["compile", sys.argv[1], "-o", sys.argv[1]]))
"""
    before = path.read_bytes()
    finished = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert path.read_bytes() == before
    assert finished.returncode == (-signal.SIGXFSZ if is_killed else 1), finished.stderr
    if not is_killed:
        assert f"'{path}': File too large" in finished.stderr
        assert list(path.parent.iterdir()) == [path]
