import ctypes
import os
import sys
import threading
from pathlib import Path

import pytest

import lamina
from tests.python.cuda import stand_ins

# Every pass must leave valid IR behind.
os.environ.setdefault("LAMINA_VERIFY_IR", "1")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        help="a device for the tests that take one; may be repeated (default: cpu, and any GPU)",
    )
    parser.addoption(
        "--simulated-gpu",
        action="store_true",
        help="use the stand-ins of tests/cuda_sim in place of NVIDIA's driver and libraries",
    )
    parser.addoption(
        "--against-pytorch",
        nargs="?",
        const=os.environ.get("LAMINA_PYTORCH_PATH", ""),
        metavar="SITE_PACKAGES",
        help="also compare with PyTorch, found in this folder, $LAMINA_PYTORCH_PATH or sys.path",
    )
    parser.addoption(
        "--exhaustive",
        action="store_true",
        help="run every conformance sample in every dtype, and check second derivatives",
    )


def pytest_generate_tests(metafunc):
    """A test that takes `device` runs once on each."""
    own_marks = metafunc.definition.iter_markers("parametrize")
    if "device" in metafunc.fixturenames and not any("device" in m.args[0] for m in own_marks):
        available = ["cpu", "cuda"] if lamina.cuda.is_available() else ["cpu"]
        metafunc.parametrize("device", metafunc.config.getoption("device") or available)


@pytest.fixture(scope="session")
def pytorch(request):
    """The real `torch` module under --against-pytorch, and else None."""
    folder = request.config.getoption("against_pytorch")
    if folder is None:
        return None
    if folder:
        packages = Path(folder).expanduser()
        sys.path.append(str(packages))
        # conda installs these as links. Only by their real paths do they find what they need.
        for name in ("libtorch_global_deps.so", "libtorch_python.so"):
            ctypes.CDLL((packages / "torch" / "lib" / name).resolve())
    import torch

    assert torch is not lamina
    return torch


def pytest_configure(config):
    config.addinivalue_line("markers", "only_with(option): runs only if the option is given")
    if config.getoption("simulated_gpu"):
        os.environ.update(stand_ins.environment())


def pytest_collection_modifyitems(config, items):
    def is_asked_for(item):
        options = (mark.args[0] for mark in item.iter_markers("only_with"))
        return all(config.getoption(option) not in (None, False) for option in options)

    items[:] = filter(is_asked_for, items)


@pytest.fixture(autouse=True)
def _only_the_tests_own_threads():
    """An arm may write less while other threads run, and earlier tests leave idle ones behind."""
    earlier = set(threading.enumerate()) - {threading.current_thread()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading, "active_count", lambda: len({*threading.enumerate()} - earlier))
        yield
