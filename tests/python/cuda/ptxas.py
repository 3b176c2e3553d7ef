"""Assembles PTX with NVIDIA's assembler, which needs no GPU."""

import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from lamina.program import _ptx

ARCHITECTURES = ("sm_80", "sm_90")


def _version_and_target(module):
    return re.findall(r"^\.(?:version|target) .*", module, re.M)


def assemble(modules, architecture, optimize=True):
    """Fails unless all modules assemble. Gives the bytes that each function spills."""
    spills = []
    # Many at once, since ptxas takes longer to start than to assemble a kernel.
    for _, group in itertools.groupby(
        sorted(modules, key=_version_and_target), _version_and_target
    ):
        for batch in itertools.batched(group, 50):
            joined = _ptx.join((f"k{number}", module) for number, module in enumerate(batch))
            spills += _assemble_one(joined, architecture, optimize)
    assert len(spills) >= len(modules) > 0
    return spills


def _assemble_one(module, architecture, optimize):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(module)
        options = [f"-arch={architecture}", "-O3" if optimize else "-O0", "--verbose"]
        command = [Path(sys.prefix, "bin/ptxas"), *options, "kernels.ptx"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode != 0:
        lines = module.splitlines()
        culprits = [lines[int(n) - 1] for n in re.findall(r"line (\d+);", finished.stderr)]
        raise AssertionError(f"{architecture}: {finished.stderr[-2000:]}\n{culprits[:10]}")
    return [int(count) for count in re.findall(r"(\d+) bytes spill stores", finished.stderr)]
