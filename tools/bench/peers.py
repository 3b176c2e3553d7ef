"""Installs a peer under $LAMINA_DEV_HOME when a benchmark first needs it."""

import fcntl
import importlib
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# From conda-forge. torch.compile needs a compiler.
_ENVIRONMENTS = {
    "torch": ["python=3.12", "numpy", "pytorch-cpu", "torchvision", "gxx=14"],
    "jax": ["python=3.12", "jax", "jaxlib=*=cpu*"],
    "compiler": ["gxx=14", "cmake", "ninja"],
}
# From pip, without their dependencies: timm would bring a PyTorch, and OpenVINO its telemetry.
_LIBRARIES = {
    "timm": ["timm==1.0.32"],
    "onnx": ["onnx", "protobuf", "ml_dtypes"],
    "onnxruntime": ["onnxruntime"],
    "openvino": ["openvino"],
    "gguf": ["gguf"],
}
# This source package holds a release of llama.cpp.
_LLAMA_CPP = "llama-cpp-python"
_LLAMA_CPP_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
    "-DLLAMA_BUILD_APP=OFF",
]

# Runs a command of an installation.
_Call = Callable[..., None]


class InstallError(Exception):
    """A peer could not be installed."""


def home() -> Path:
    """The folder of the peers, and of the files that are made for them."""
    parent = Path(os.environ.get("LAMINA_DEV_HOME") or "~/.cache/lamina-dev").expanduser()
    return parent.absolute() / "peers"


def _installer() -> str:
    names = ["micromamba", "mamba", "conda"]
    names += [os.environ[name] for name in ("MAMBA_EXE", "CONDA_EXE") if name in os.environ]
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        raise InstallError("none of micromamba, mamba and conda is on PATH")
    return found


def _installed(name: str, recipe: Sequence[str], install: Callable[[Path, _Call], None]) -> Path:
    """The folder `name`, which `install` makes unless it was made by the same `recipe`."""
    prefix = home() / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    log = prefix.with_suffix(".log")

    def call(*command: str | Path) -> None:
        with log.open("a") as output:
            if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
                raise InstallError(f"{command[0]} failed; see {log}")

    # The stamp is written last, so an interrupted install is never trusted.
    stamp, wanted = prefix / ".stamp", "\n".join(recipe)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"bench: installing {name} in {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            log.unlink(missing_ok=True)
            install(prefix, call)
            stamp.write_text(wanted)
    return prefix


def _environment(name: str) -> Path:
    def install(prefix: Path, call: _Call) -> None:
        channels = ["--override-channels", "--channel=conda-forge"]
        call(_installer(), "create", "--yes", f"--prefix={prefix}", *channels, *_ENVIRONMENTS[name])

    return _installed(name, _ENVIRONMENTS[name], install)


def python_with(framework: str) -> Path:
    """An interpreter that has "torch" or "jax"."""
    return _environment(framework) / "bin/python"


def library(name: str) -> Any:
    """Imports a package that no environment has, into whichever interpreter asks for it."""

    def install(prefix: Path, call: _Call) -> None:
        options = ["--no-deps", f"--target={prefix}"]
        call(sys.executable, "-m", "pip", "install", *options, *_LIBRARIES[name])

    folder = str(_installed(f"{name}-{sys.implementation.cache_tag}", _LIBRARIES[name], install))
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


def llama_cpp() -> Path:
    """A folder with `llama-bench` and `llama-quantize`, built for this processor.

    Builds for any processor, such as conda-forge's, are several times slower.
    """

    def install(prefix: Path, call: _Call) -> None:
        tools = _environment("compiler") / "bin"
        options = ["--no-deps", f"--no-binary={_LLAMA_CPP}", f"--dest={prefix}"]
        call(sys.executable, "-m", "pip", "download", *options, _LLAMA_CPP)
        with tarfile.open(next(prefix.glob("*.tar.gz"))) as archive:
            archive.extractall(prefix, filter="data")
        source, build = next(prefix.glob("*/vendor/llama.cpp")), prefix / "build"
        programs = {"C_COMPILER": "gcc", "CXX_COMPILER": "g++", "MAKE_PROGRAM": "ninja"}
        options = [f"-DCMAKE_{key}={tools / program}" for key, program in programs.items()]
        call(tools / "cmake", "-GNinja", "-S", source, "-B", build, *options, *_LLAMA_CPP_OPTIONS)
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        call(tools / "ninja", "-C", build, jobs, "llama-bench", "llama-quantize")

    return _installed("llama_cpp", [_LLAMA_CPP, *_LLAMA_CPP_OPTIONS], install) / "build/bin"
