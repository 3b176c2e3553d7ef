"""Whatever has happened to the cache on disk, a program computes the right values."""

import ctypes
import os
import re
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import lamina
from tests.python.faults.children import ROOT, in_child, result_of, start

OPS = ("exp", "sin", "cos", "tanh", "sqrt", "log1p")


def compute():
    """Checks some ops in both modes, and gives the number of kernels that it had to compile."""
    values = np.linspace(0, 2, 100)
    x = lamina.tensor(values)
    for name in OPS:
        np.testing.assert_allclose(getattr(x, name)().numpy(), getattr(np, name)(values))
    total = lamina.compile(lambda: (x * x).sum())()
    assert total.item() == pytest.approx(values @ values)
    return lamina.compiler.stats()["kernels_compiled"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def entries(folder):
    return sorted(folder.glob("[!.]*"))


def test_a_damaged_entry_is_a_miss_and_is_replaced(folder):
    count = in_child(compute)
    first = entries(folder)[0].read_bytes()
    damages = [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
        lambda data: bytes(len(data)),
        lambda data: data + b"\n",
        lambda data: first,  # Intact, but another kernel.
    ]
    assert count > len(damages)
    for entry, damage in zip(entries(folder), damages, strict=False):
        entry.write_bytes(damage(entry.read_bytes()))
    assert (in_child(compute), in_child(compute)) == (len(damages), 0)


def compute_without_privileges():
    """Permissions do not stop root, unless it gives up its capabilities."""
    header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
    return compute()


def test_a_read_only_cache_is_read(folder):
    in_child(compute)
    entries(folder)[0].unlink()
    folder.chmod(0o500)
    # Capabilities belong to a thread, so there must be no other.
    counts = [in_child(compute_without_privileges, LAMINA_NUM_THREADS=1) for _ in range(2)]
    folder.chmod(0o700)
    assert counts == [1, 1]


def compute_on_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))  # A write stops in the midst of a file.
    return compute()


def test_a_full_disk_leaves_no_partial_file(folder):
    count = in_child(compute_on_a_full_disk, PYTHONDONTWRITEBYTECODE=1)
    assert list(folder.iterdir()) == []
    assert in_child(compute) == count


def compute_on_cue():
    print("ready", flush=True)
    sys.stdin.readline()
    return compute()


@pytest.mark.parametrize("megabytes", [2048, 0])
def test_eight_processes_may_race(folder, megabytes):
    """With no room, each also removes the entries that the others are about to read."""
    children = [start(compute_on_cue, LAMINA_CACHE_SIZE_MB=megabytes) for _ in range(8)]
    assert [child.stdout.readline() for child in children] == ["ready\n"] * 8
    for child in children:
        print(file=child.stdin, flush=True)
    assert sum(map(result_of, children)) > len(OPS)
    assert not list(folder.glob("*.tmp"))
    assert (in_child(compute, LAMINA_CACHE_SIZE_MB=megabytes) == 0) == (megabytes > 0)
    assert bool(entries(folder)) == (megabytes > 0)


def test_a_new_folder_is_private_and_a_shared_one_is_not_used(folder):
    count = in_child(compute)
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    assert in_child(compute) == count


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_the_folder_of_another_user_is_not_used(folder):
    count = in_child(compute)
    os.chown(folder, 12345, -1)
    assert in_child(compute) == count


def test_entries_are_keyed_by_processor(folder):
    count = in_child(compute, LAMINA_CPU="x86-64")
    assert in_child(compute, LAMINA_CPU="x86-64-v2") == count
    assert in_child(compute, LAMINA_CPU="x86-64") == 0


def test_entries_are_keyed_by_build(folder, tmp_path):
    """The other build is this one with a new fingerprint, as a change to the sources gives it."""
    count = in_child(compute)
    fingerprint = re.search(rb"([0-9a-f]{32}) \S+ [0-9a-f]+\n", entries(folder)[0].read_bytes())[1]
    package = shutil.copytree(Path(lamina.__file__).parent, tmp_path / "other" / "lamina")
    extension = (package / "_C.so").read_bytes()
    assert fingerprint in extension
    (package / "_C.so").write_bytes(extension.replace(fingerprint, fingerprint[::-1]))
    assert in_child(compute, PYTHONPATH=f"{package.parent}{os.pathsep}{ROOT}") == count
    assert len(entries(folder)) == 2 * count
    shutil.rmtree(package)  # It is large.
