import argparse
import errno
import io
import os
import pickle
import signal
import stat
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

import lamina
from tests.python.serialization import sample

FILES = ["version1.ckpt", "pytorch_zip.pt", "pytorch_legacy.pt"]


def encoded(obj):
    lamina.save(obj, file := io.BytesIO())
    return file.getvalue()


def decoded(data, *args, **options):
    return lamina.load(io.BytesIO(data), *args, **options)


class Trickle:
    """Like a pipe: it cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, count=-1):
        return self._file.read(min(count, 5))


def test_round_trip(tmp_path):
    lamina.save(sample.make(lamina), tmp_path / "state.pt")
    sample.check(lamina, lamina.load(str(tmp_path / "state.pt")))
    assert os.listdir(tmp_path) == ["state.pt"]


@pytest.mark.parametrize("name", FILES)
def test_existing_files(name):
    path = sample.FIXTURES / name
    sample.check(lamina, lamina.load(path))
    sample.check(lamina, lamina.load(Trickle(path.read_bytes()), "cpu:1"))


def test_several_checkpoints_in_one_stream():
    stream = io.BytesIO(encoded(1) + encoded(lamina.ones(1)))
    assert (lamina.load(stream), lamina.load(stream).tolist()) == (1, [1])


def test_numpy_values_need_no_permission():
    state = decoded(encoded([np.float64(0.5), np.arange(6, dtype=">u4").reshape(2, 3).T]))
    assert (type(state[0]), state[0]) == (np.float64, 0.5)
    assert state[1].tolist() == [[0, 3], [1, 4], [2, 5]] and state[1].flags.writeable


def test_only_the_memory_in_use_is_saved():
    matrix = lamina.arange(250_000).view(500, 500)
    for part in (matrix[7], matrix[:, 7], matrix[0].expand(500, 500)):
        assert len(encoded(part)) < 5000
        assert lamina.equal(decoded(encoded(part)), part)


def test_channels_last_is_kept():
    images = lamina.rand(2, 3, 4, 5).to(memory_format=lamina.channels_last)
    assert decoded(encoded(images)).stride() == images.stride()


@pytest.mark.parametrize(
    ("map_location", "expected"),
    [
        (None, ["cpu", "cpu:1"]),
        ("cpu:2", ["cpu:2", "cpu:2"]),
        (lamina.device("cpu"), ["cpu", "cpu"]),
        ({"cpu:1": "cpu:3"}, ["cpu", "cpu:3"]),
        (lambda storage, location: storage, ["cpu", "cpu"]),
        (lambda storage, location: None, ["cpu", "cpu:1"]),
    ],
)
def test_map_location(map_location, expected):
    loaded = decoded(encoded([lamina.ones(2), lamina.ones(2, device="cpu:1")]), map_location)
    assert [str(tensor.device) for tensor in loaded] == expected


def test_a_missing_gpu_suggests_map_location():
    data = (sample.FIXTURES / "pytorch_legacy.pt").read_bytes()
    data = data.replace(b"X\x03\0\0\0cpu", b"X\x07\0\0\0cuda:99")
    with pytest.raises(RuntimeError, match=r"'cuda:99'.*map_location='cpu'"):
        decoded(data)
    sample.check(lamina, decoded(data, "cpu"))


class TestDamage:
    def test_every_truncation_is_named(self):
        data = encoded({"x": lamina.ones(3)})
        for length in range(1, len(data)):
            with pytest.raises(RuntimeError, match="is truncated"):
                decoded(data[:length])

    def test_every_changed_byte_is_named(self):
        data = encoded({"x": lamina.ones(3)})
        for position in range(len(data)):
            damaged = bytearray(data)
            damaged[position] ^= 0x10
            with pytest.raises(RuntimeError, match="is damaged"):
                decoded(damaged)

    @pytest.mark.parametrize("name", FILES)
    @pytest.mark.parametrize("fraction", [0, 0.3, 0.99])
    def test_the_file_is_named(self, name, fraction, tmp_path):
        data = (sample.FIXTURES / name).read_bytes()
        (tmp_path / name).write_bytes(data[: int(len(data) * fraction)])
        with pytest.raises(RuntimeError, match=f"{name}' is truncated"):
            lamina.load(tmp_path / name)

    def test_pytorchs_checksums_are_checked(self):
        data = (sample.FIXTURES / "pytorch_zip.pt").read_bytes()
        with pytest.raises(RuntimeError, match=r"is damaged.*CRC"):
            decoded(data.replace(struct.pack("<2f", 10, 11), bytes(8)))

    def test_a_tensor_cannot_reach_outside_its_storage(self):
        data = (sample.FIXTURES / "pytorch_legacy.pt").read_bytes()
        with pytest.raises(RuntimeError, match=r"is damaged.*does not fit in 12 elements"):
            decoded(data.replace(b"K\x03K\x04\x86", b"K\x09K\x04\x86"))

    @pytest.mark.parametrize(
        ("old", "new", "what"),
        [
            (b"K\x0cNt", b"K\x0cK\x00t", "a view of a storage"),
            (b")Rq\rt", b")Rq\r}X\x03\0\0\0neg\x88st", "a lazy view"),
        ],
    )
    def test_a_view_that_cannot_be_read_is_refused_by_the_files_name(self, old, new, what):
        data = (sample.FIXTURES / "pytorch_legacy.pt").read_bytes()
        with pytest.raises(pickle.UnpicklingError, match=f"the file holds {what}"):
            decoded(data.replace(old, new, 1))

    def test_a_newer_version(self):
        header = encoded(1)[:8] + struct.pack("<IQ", 2, 0)
        with pytest.raises(RuntimeError, match=r"from a newer lamina.*version 2"):
            decoded(header + struct.pack("<I", zlib.crc32(header)))

    def test_other_files(self, tmp_path):
        path = tmp_path / "file"
        with pytest.raises(FileNotFoundError):
            lamina.load(path)
        for content, message in [
            (encoded(1) + b"\n", "more bytes follow its end"),
            (b"<!DOCTYPE html>", "no checkpoint.*DOCTYPE"),
            (b"version https://git-lfs", "Git LFS pointer"),
        ]:
            path.write_bytes(content)
            with pytest.raises(RuntimeError, match=message):
                lamina.load(path)


class TestCodeInFiles:
    class MakesFolder:
        def __init__(self, path):
            self.path = str(path)

        def __reduce__(self):
            return os.mkdir, (self.path,)

    @staticmethod
    def as_pytorch_zip(structure):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("model/data.pkl", structure)
        return file.getvalue()

    @pytest.mark.parametrize("format", ["lamina", "pytorch"])
    def test_it_runs_only_on_request(self, format, tmp_path):
        obj = self.MakesFolder(tmp_path / "ran")
        data = encoded(obj) if format == "lamina" else self.as_pytorch_zip(pickle.dumps(obj, 2))
        with pytest.raises(pickle.UnpicklingError, match=r"posix.mkdir.*weights_only=False"):
            decoded(data)
        assert not (tmp_path / "ran").exists()
        decoded(data, weights_only=False)
        assert (tmp_path / "ran").exists()

    def test_a_file_cannot_set_attributes_of_what_it_may_name(self):
        structure = b"\x80\x02ctorch\nfloat32\nN}X\x08\0\0\0itemsizeK\x01s\x86b."
        with pytest.raises(pickle.UnpicklingError):
            decoded(self.as_pytorch_zip(structure))
        assert lamina.float32.itemsize == 4

    def test_safe_globals(self):
        data = encoded(argparse.Namespace(lr=0.1))
        with lamina.serialization.safe_globals([argparse.Namespace]):
            assert decoded(data).lr == 0.1
        with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
            decoded(data)

    def test_a_whole_module_keeps_its_tied_weights(self):
        model = lamina.nn.Sequential(lamina.nn.Linear(2, 2), lamina.nn.Linear(2, 2))
        model[1].weight = model[0].weight
        loaded = decoded(encoded(model), weights_only=False)
        assert loaded[1].weight is loaded[0].weight
        assert lamina.equal(loaded(lamina.ones(2)), model(lamina.ones(2)))


class TestLimits:
    """Each of these small files would take all the memory, the time or the stack."""

    HUGE = pickle.dumps(10**12, 2)[2:-1]

    @pytest.mark.parametrize(
        ("structure", "message"),
        [
            (b"}N" + b"\x85" * 300_000 + b"Ns", "nested more than 500 levels deep"),
            (b"}N" + b"2\x86" * 100 + b"Ns", "made to expand far beyond its"),
            (b"cbuiltins\nlist\ncbuiltins\nrange\n" + HUGE + b"\x85R\x85R", "made to expand"),
            (b"N" + b"2\x86" * 100 + b"Q", "made to expand"),
            (b"cbuiltins\nbytearray\n" + HUGE + b"\x85R", "no pickle of a bytearray has such"),
            (b"\x96" + struct.pack("<Q", 10**12), "truncated"),
        ],
        ids=["deep", "doubling", "range", "id", "zeros", "claim"],
    )
    def test_pickles(self, structure, message):
        with pytest.raises(RuntimeError, match=message):
            decoded(TestCodeInFiles.as_pytorch_zip(structure + b"."))

    def test_memory_is_not_taken_for_data_that_is_not_there(self):
        data = (sample.FIXTURES / "pytorch_legacy.pt").read_bytes()
        assert data.count(b"K\x0cNt") > 0
        with pytest.raises(RuntimeError, match="truncated: at least 3,999,999,99"):
            decoded(data.replace(b"K\x0cNt", self.HUGE + b"Nt"))

    def test_an_archive_that_expands_too_much(self):
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("model/data.pkl", bytes(80 << 20))
        with pytest.raises(RuntimeError, match=r"made to expand from .* to 83,886,080 bytes"):
            decoded(file.getvalue())

    def test_large_honest_data_is_within_them(self):
        names = [f"image {number}" for number in range(20_000)]
        state = [
            range(10**15),
            set(names),
            dict.fromkeys(names),
            bytearray(20 << 20),
            [names] * 999,
        ]
        assert decoded(encoded(state)) == state


class TestAtomicity:
    @pytest.mark.parametrize("is_killed", [False, True])
    def test_a_write_that_is_cut_short_leaves_the_old_file(self, is_killed, tmp_path):
        lamina.save("old", path := tmp_path / "state")
        script = f"""
import resource, signal, sys, lamina
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if is_killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
lamina.save(bytes(10_000), sys.argv[1])
"""
        result = subprocess.run(
            [sys.executable, "-B", "-c", script, path], capture_output=True, text=True
        )
        assert lamina.load(path) == "old"
        if is_killed:
            assert result.returncode == -signal.SIGXFSZ
        else:
            assert f"{os.strerror(errno.EFBIG)}: '{path}'" in result.stderr
            assert os.listdir(tmp_path) == ["state"]

    def test_links_and_permissions_stay(self, tmp_path):
        lamina.save(1, target := tmp_path / "target")
        target.chmod(0o640)
        (link := tmp_path / "link").symlink_to(target)
        lamina.save(2, link)
        assert link.is_symlink() and lamina.load(target) == 2
        assert stat.S_IMODE(target.stat().st_mode) == 0o640

    def test_a_missing_folder_is_reported_with_the_users_path(self, tmp_path):
        with pytest.raises(FileNotFoundError, match="nowhere/state'"):
            lamina.save(1, tmp_path / "nowhere" / "state")
