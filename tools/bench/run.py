"""Measures one workload with one runner in this process, and prints a line of JSON."""

import argparse
import functools
import importlib
import json
from typing import Any

from tools.bench import common, engines, public_models
from tools.bench.runners import RUNNERS, Figures
from tools.bench.workloads import (
    WORKLOADS,
    Function,
    Workload,
    causal_attention,
    hrnet_w32_train,
    lamina_step,
    make_step,
    to_channels_last,
)

_PUBLIC = {
    f"{model}/{task}": functools.partial(public_models.workload, name=model, task=task)
    for model in public_models.MODELS
    for task in public_models.TASKS
}
BUILDERS: dict[str, Function] = {
    **WORKLOADS,
    **_PUBLIC,
    "hrnet_w32_train": hrnet_w32_train,
    "causal_attention": causal_attention,
}
_WARM_UP_LENGTH = 256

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


def _settings(runner: str, workload: str) -> list[str]:
    if runner == "torch-tuned" and workload in _PUBLIC:
        model = public_models.MODELS[workload.partition("/")[0]]
        return ["channels_last", "fused_optimizer"] if model.convolutional else ["fused_optimizer"]
    return _TORCH_SETTINGS.get((runner, workload), [])


def _measure(runner: str, workload: str, seconds: float | None, **sizes: int) -> Figures:
    framework = importlib.import_module(RUNNERS[runner].framework)
    settings = _settings(runner, workload)
    about = {"version": framework.__version__, "settings": settings}
    measure = functools.partial(common.measure, seconds=seconds or 0)
    if runner == "jax":
        twins = importlib.import_module("tools.bench.jax_workloads")
        step = getattr(twins, workload)(**sizes)
        return about | measure(step, twins.checksum, least_samples=2 if seconds is None else 10)
    work = BUILDERS[workload](framework, **sizes)
    if framework.__name__ == "lamina":
        step = lamina_step(framework, work, runner == "graph")
    else:
        step = torch_step(framework, work, runner == "torch-compile", settings)
    with framework.set_grad_enabled(work.grad_enabled):
        figures = measure(
            functools.partial(step, *work.inputs),
            work.checksum,
            calls_per_sample=work.calls_per_sample,
            least_samples=2 if seconds is None else work.least_samples,
            fingerprint=work.fingerprint,
            untimed=common.RECORDING_CALLS if runner == "graph" and seconds is not None else 0,
        )
    if runner == "torch-compile":
        _require_vectorized_inductor()  # Only now, since the probe is part of a cold start.
    return about | figures


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", choices=RUNNERS)
    parser.add_argument("workload", help='such as "gpt_train", "vgg16/training" or "llama/int8"')
    parser.add_argument("--seconds", type=float, help="how long to time for (default: two steps)")
    parser.add_argument("--sizes", type=json.loads, default={}, help='such as {"batch": 4}')
    given = parser.parse_args()

    model, _, variant = given.workload.partition("/")
    # The first two modules import lamina, which PyTorch's and JAX's interpreters lack.
    if given.runner == "llama.cpp":
        figures = importlib.import_module("tools.bench.llama_cpp").measure(variant)
    elif model == "llama":
        decoding = importlib.import_module("tools.bench.decoding")
        figures = decoding.measure(variant, given.runner == "graph", given.seconds or 0)
    elif given.workload not in BUILDERS:
        parser.error(f"there is no workload {given.workload!r}")
    elif given.runner in engines.ENGINES:
        figures = engines.measure(given.runner, model, given.seconds or 0)
    else:
        if given.workload == "causal_attention":
            # Loads compilers and starts threads, whose memory is not that of attention.
            _measure(given.runner, given.workload, None, length=_WARM_UP_LENGTH)
        figures = _measure(given.runner, given.workload, given.seconds, **given.sizes)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
