"""Times ONNX Runtime and OpenVINO on a model that PyTorch has exported."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench import common, peers, public_models, references
from tools.bench.runners import Figures

# The engine's version, and a call that gives the model's output.
_Loaded = tuple[str, Callable[[], Any]]


def _onnxruntime(file: Path, x: Any, threads: int) -> _Loaded:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = peers.library("onnxruntime")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: x}
    return onnxruntime.__version__, lambda: session.run(None, inputs)[0]


def _openvino(file: Path, x: Any, threads: int) -> _Loaded:
    openvino = peers.library("openvino")
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Or it takes bfloat16 wherever the processor has it.
    }
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    return openvino.__version__, lambda: request.infer(x, share_inputs=True, share_outputs=True)[0]


ENGINES = {"onnxruntime": _onnxruntime, "openvino": _openvino}


def measure(engine: str, model: str, seconds: float) -> Figures:
    """The model's reference must have been made."""
    folder, threads = references.folder(model, "inference"), len(os.sched_getaffinity(0))
    version, call = ENGINES[engine](folder / "model.onnx", np.load(folder / "input.npy"), threads)
    return {"version": version} | common.measure(
        call,
        lambda output: common.mean_abs([output]),
        seconds,
        least_samples=public_models.LEAST_SAMPLES,
        fingerprint=public_models.output_fingerprint,
    )
