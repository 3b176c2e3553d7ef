"""Measures one workload with one runner in this process, and prints a line of JSON."""

import argparse
import functools
import importlib
import json
from typing import Any

from tools.bench import common
from tools.bench.runners import RUNNERS
from tools.bench.workloads import (
    WORKLOADS,
    Function,
    Workload,
    hrnet_w32_train,
    lamina_step,
    make_step,
    to_channels_last,
)

_BUILDERS: dict[str, Function] = WORKLOADS | {"hrnet_w32_train": hrnet_w32_train}

# The fastest settings that are known for PyTorch, by runner and workload.
_TORCH_SETTINGS = {
    ("torch-tuned", "hrnet_train"): ["channels_last", "fused_optimizer"],
    ("torch-tuned", "resnet18_train"): ["fused_optimizer"],
    ("torch-tuned", "gpt_train"): ["fused_optimizer"],
    ("torch-compile", "hrnet_train"): ["channels_last", "fused_optimizer"],
    ("torch-compile", "resnet18_train"): ["channels_last", "compiled_optimizer"],
    ("torch-compile", "resnet18_infer"): ["channels_last", "freezing"],
    ("torch-compile", "gpt_train"): ["fused_optimizer"],
}


def torch_step(torch: Any, work: Workload, compiled: bool, settings: list[str]) -> Function:
    """torch.compile cannot hold a whole step. Compiling forward compiles backward too."""
    if "channels_last" in settings:
        to_channels_last(torch, work)
    keywords = {"fused": True} if "fused_optimizer" in settings else {}
    optimizer: Any = work.make_optimizer and work.make_optimizer(**keywords)
    if not compiled:
        return make_step(work, work.forward, optimizer)
    inductor: Any = importlib.import_module("torch._inductor.config")
    inductor.freezing = "freezing" in settings
    update = torch.compile(optimizer.step) if "compiled_optimizer" in settings else None
    forward = torch.compile(work.forward, fullgraph=True, dynamic=False)
    return make_step(work, forward, optimizer, update)


def _require_vectorized_inductor() -> None:
    if not importlib.import_module("torch._inductor.cpu_vec_isa").valid_vec_isa_list():
        raise SystemExit(
            "Inductor's probe for SIMD has failed, so it ran scalar code, which is no fair peer."
        )


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", choices=RUNNERS)
    parser.add_argument("workload", choices=_BUILDERS)
    parser.add_argument("--seconds", type=float, help="how long to time for (default: two steps)")
    parser.add_argument("--sizes", type=json.loads, default={}, help='such as {"batch": 4}')
    given = parser.parse_args()

    framework = importlib.import_module(RUNNERS[given.runner].framework)
    settings = _TORCH_SETTINGS.get((given.runner, given.workload), [])
    measure = functools.partial(
        common.measure, seconds=given.seconds or 0, least_samples=2 if given.seconds is None else 10
    )
    if given.runner == "jax":
        twins = importlib.import_module("tools.bench.jax_workloads")
        figures = measure(getattr(twins, given.workload)(**given.sizes), twins.checksum)
    else:
        work = _BUILDERS[given.workload](framework, **given.sizes)
        if framework.__name__ == "lamina":
            step = lamina_step(framework, work, given.runner == "graph")
        else:
            step = torch_step(framework, work, given.runner == "torch-compile", settings)
        with framework.set_grad_enabled(work.grad_enabled):
            call = functools.partial(step, *work.inputs)
            figures = measure(call, work.checksum, calls_per_sample=work.calls_per_sample)
    if given.runner == "torch-compile":
        _require_vectorized_inductor()  # Only now, since the probe is part of a cold start.
    print(json.dumps({"version": framework.__version__, "settings": settings, **figures}))


if __name__ == "__main__":
    main()
