"""What PyTorch makes of a public model, once: its FLOPs, its results, and its ONNX file.

PyTorch's interpreter runs this module to write them.
"""

import importlib
import json
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench import peers, public_models
from tools.bench.runners import ROOT, Figures, RunError
from tools.bench.workloads import Workload, make_step

_RECORD = "reference.json"
_ONNX_OPSET = 17


def folder(model: str, task: str) -> Path:
    """Training in bfloat16 is held against that in float32.

    The name follows the model's entry in `MODELS`. After any other change to it, delete the folder.
    """
    sizes = zlib.crc32(repr(public_models.MODELS[model]).encode())
    kind = "inference" if task == "inference" else "training"
    return peers.home() / "models" / f"{model}-{sizes:08x}" / kind


def reference(model: str, task: str, torch_python: Path | None) -> Figures | None:
    """Has "flops" and "fingerprint". Without `torch_python`, it is there only if made earlier."""
    record = folder(model, task) / _RECORD
    if torch_python and not record.exists():
        print(f"bench: preparing {record.parent}", file=sys.stderr)
        command = [str(torch_python), "-m", "tools.bench.references", model, record.parent.name]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode != 0:
            raise RunError(f"PyTorch could not prepare {model}/{task}:\n{done.stderr[-2000:]}")
    return json.loads(record.read_text()) if record.exists() else None


def _forward_flops(torch: Any, work: Workload) -> int:
    attention = importlib.import_module("torch.nn.attention")
    counter = importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False)
    # The counter has no rule for the CPU's fused attention.
    with attention.sdpa_kernel(attention.SDPBackend.MATH), counter, torch.no_grad():
        work.forward(*work.inputs)
    return int(counter.get_total_flops())


def _export(torch: Any, work: Workload, target: Path) -> None:
    peers.library("onnx")
    module = torch.nn.Module()
    module.model, module.forward = work.model, lambda x: work.forward(x)
    # The tracing exporter, since the newer one cannot follow a detector.
    torch.onnx.export(
        module.eval(), work.inputs, target / "model.onnx", opset_version=_ONNX_OPSET, dynamo=False
    )
    np.save(target / "input.npy", work.inputs[0].numpy())


def _write(model: str, task: str) -> None:
    torch, target = importlib.import_module("torch"), folder(model, task)
    target.mkdir(parents=True, exist_ok=True)
    work = public_models.workload(torch, model, task)
    assert work.fingerprint is not None
    step = make_step(work, work.forward, work.make_optimizer and work.make_optimizer())
    with torch.set_grad_enabled(work.grad_enabled):
        fingerprint = work.fingerprint(step(*work.inputs))
        if task == "inference":
            _export(torch, work, target)
    # Backward has two products for each of forward. The counter's own figure for it ignores groups.
    flops = _forward_flops(torch, work) * (3 if work.grad_enabled else 1)
    # Written last and at once, so an interrupted export is never trusted.
    unfinished = target / "unfinished.json"
    unfinished.write_text(json.dumps({"flops": flops, "fingerprint": fingerprint}))
    unfinished.replace(target / _RECORD)


if __name__ == "__main__":
    _write(*sys.argv[1:])
