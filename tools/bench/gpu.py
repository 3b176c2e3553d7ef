"""Times one workload on a GPU, in lamina or PyTorch, and prints one JSON line."""

import argparse
import importlib
import json
from typing import Any

from tools.bench import common
from tools.bench.workloads import (
    WORKLOADS,
    Function,
    Workload,
    lamina_step,
    make_step,
    to_channels_last,
)

# For each workload, sizes that fill a GPU, and sizes that a simulated one can manage.
SIZES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "hrnet_train": (
        {"batch": 64, "size": 224},
        {"batch": 2, "size": 16, "classes": 10, "widths": (4, 8)},
    ),
    "resnet18_train": (
        {"batch": 128, "size": 224},
        {"batch": 4, "size": 32, "classes": 10, "width": 4},
    ),
    "resnet18_infer": ({"batch": 32}, {"size": 32, "classes": 10, "width": 4}),
    "per_sample_grads": ({"batch": 256}, {"batch": 2, "size": 8, "width": 4}),
    "gpt_train": (
        {"batch": 16, "length": 512, "depth": 6, "width": 768, "heads": 12, "vocab": 8192},
        {"batch": 2, "length": 8, "depth": 1, "width": 16, "heads": 2, "vocab": 32},
    ),
    "mlp_train": ({}, {}),
    "lstm_loop": ({"batch": 64, "width": 512}, {"steps": 4, "batch": 2, "width": 8}),
    "gelu_layernorm": ({"rows": 16384, "width": 1024}, {"rows": 16, "width": 64}),
    "box_iou": ({"anchors": 200_000, "targets": 200}, {"anchors": 200, "targets": 10}),
    "add": ({}, {}),
}

# Steps between two synchronizations, so that the host can run ahead as it does in training.
_BURST = 4


def _torch_step(torch: Any, work: Workload, compiled: bool) -> Function:
    """With channels-last images and a fused optimizer. Compiling forward compiles backward too."""
    if work.inputs[0].ndim == 4:
        to_channels_last(torch, work)
    forward = torch.compile(work.forward, dynamic=False) if compiled else work.forward
    return make_step(work, forward, work.make_optimizer and work.make_optimizer(fused=True))


def main() -> None:
    """The checksum is that of the third step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=SIZES)
    parser.add_argument("framework", choices=["lamina", "torch"])
    parser.add_argument("mode", choices=["eager", "graph"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="use sizes for a simulated GPU")
    parser.add_argument("--seconds", type=float, default=1, help="how long to time for")
    args = parser.parse_args()

    torch = importlib.import_module(args.framework)
    with torch.device(args.device):
        work = WORKLOADS[args.workload](torch, **SIZES[args.workload][args.small])
    make = lamina_step if args.framework == "lamina" else _torch_step
    step = make(torch, work, args.mode == "graph")
    steps = 1 if args.small else max(_BURST, work.calls_per_sample)

    def burst() -> None:
        for _ in range(steps):
            step(*work.inputs)
        torch.cuda.synchronize(args.device)

    with torch.set_grad_enabled(work.grad_enabled):
        for _ in range(3):
            result = step(*work.inputs)
        checksum = work.checksum(result)
        milliseconds = common.sample(burst, args.seconds)["median_ms"] / steps
    print(json.dumps({"ms": milliseconds, "checksum": checksum}))


if __name__ == "__main__":
    main()
