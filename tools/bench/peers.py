"""Installs PyTorch and JAX from conda-forge when a benchmark first needs them."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

_PACKAGES = {
    "torch": ["python=3.12", "numpy", "pytorch-cpu", "gxx=14"],  # torch.compile needs a compiler.
    "jax": ["python=3.12", "jax", "jaxlib=*=cpu*"],
}


class InstallError(Exception):
    """A peer could not be installed."""


def _installer() -> str:
    names = ["micromamba", "mamba", "conda"]
    names += [os.environ[name] for name in ("MAMBA_EXE", "CONDA_EXE") if name in os.environ]
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        raise InstallError("none of micromamba, mamba and conda is on PATH")
    return found


def _install(packages: list[str], prefix: Path) -> None:
    command = [_installer(), "create", "--yes", f"--prefix={prefix}"]
    command += ["--override-channels", "--channel=conda-forge", *packages]
    print(f"bench: installing {' '.join(packages)} in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    log = prefix.with_suffix(".log")
    with log.open("w") as output:
        if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
            raise InstallError(f"{command[0]} failed; see {log}")


def python_with(framework: str) -> Path:
    """An interpreter under $LAMINA_DEV_HOME that has "torch" or "jax"."""
    home = Path(os.environ.get("LAMINA_DEV_HOME") or "~/.cache/lamina-dev").expanduser()
    prefix = home.absolute() / "peers" / framework
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # The stamp is written last, so an interrupted install is never trusted.
    stamp, wanted = prefix / ".stamp", "\n".join(_PACKAGES[framework])
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            _install(_PACKAGES[framework], prefix)
            stamp.write_text(wanted)
    return prefix / "bin/python"
