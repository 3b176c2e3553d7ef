"""A save removes what killed saves left beside it, and nothing else."""

import os
import subprocess
import sys

import lamina
from lamina.serialization import _scratch
from lamina.serialization._atomic import replacing

SAVER = """
import sys
from lamina.serialization._atomic import replacing
with replacing(sys.argv[1]) as temporary, open(temporary, "w") as file:
    file.write("half")
    print(flush=True)
    input()
"""


def save_in(folder, monkeypatch):
    """Saves at a time when a listing is due, and gives the hidden entries that remain."""
    monkeypatch.setattr(_scratch, "_resting", ("", 0.0))
    lamina.save(1, folder / "state")
    return [name for name in os.listdir(folder) if name.startswith(".")]


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def test_a_save_is_left_alone_until_it_is_killed(tmp_path, monkeypatch):
    command = [sys.executable, "-c", SAVER, tmp_path / "other"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        saver.stdout.readline()
        assert len(save_in(tmp_path, monkeypatch)) == 1
        saver.kill()
    assert save_in(tmp_path, monkeypatch) == []


def test_a_slow_save_of_the_same_process_is_left_alone(tmp_path, monkeypatch):
    with replacing(tmp_path / "slow"):
        age(tmp_path)
        save_in(tmp_path, monkeypatch)
    assert sorted(os.listdir(tmp_path)) == ["slow", "state"]


def test_the_remains_of_another_host_go_when_they_are_old(tmp_path, monkeypatch):
    (folder := tmp_path / ".lamina-7-ab.tmp").mkdir()
    (folder / "lock-elsewhere").touch()
    (tmp_path / ".lamina-notes").touch()
    age(tmp_path)
    (folder / "lock-elsewhere").write_text("")
    assert len(save_in(tmp_path, monkeypatch)) == 2
    age(tmp_path)
    assert save_in(tmp_path, monkeypatch) == [".lamina-notes"]
