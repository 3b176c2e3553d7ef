"""Times llama.cpp on the Llama that lamina decodes, with its own `llama-bench`."""

import json
import os
import statistics
import subprocess
import zlib
from pathlib import Path

from tools.bench import common, decoding, limits, peers
from tools.bench.llama import Sizes
from tools.bench.runners import Figures

_TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


def _write_float32(file: Path) -> None:
    gguf, model = peers.library("gguf"), decoding.random_llama()
    sizes, writer = model.sizes, gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(sizes.vocabulary)
    writer.add_context_length(model.room)
    writer.add_block_count(sizes.layers)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_rope_freq_base(sizes.rope_base)
    writer.add_layer_norm_rms_eps(sizes.epsilon)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(f"model.{name}", [".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _model_file(precision: str) -> Path:
    folder = peers.home() / "models" / f"llama-{zlib.crc32(repr(Sizes()).encode()):08x}"
    file = folder / f"{_TYPES[precision]}.gguf"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".unfinished")
        if precision == "float32":
            _write_float32(unfinished)
        else:
            files = _model_file("float32"), unfinished
            subprocess.check_output([peers.llama_cpp() / "llama-quantize", *files, file.stem])
        unfinished.replace(file)
    return file


def _fastest(program: Path, file: Path, **counts: int) -> tuple[float, Figures]:
    """The median milliseconds and the record of the faster of its two kinds of attention."""
    options = {"threads": len(os.sched_getaffinity(0)), "repetitions": 3, "flash-attn": "on,off"}
    options |= {f"n-{name}": count for name, count in counts.items()}
    flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
    records = json.loads(subprocess.check_output([program, "-m", file, "-o", "json", *flags]))
    timed = [(statistics.median(record["samples_ns"]) / 1e6, record) for record in records]
    return min(timed, key=lambda pair: pair[0])


def measure(precision: str) -> Figures:
    """The figures of `decoding.measure`. `llama-bench` shows no logits, so none are checked."""
    program, file = peers.llama_cpp() / "llama-bench", _model_file(precision.split("-")[0])
    foreign_cores = common.watch_foreign_load()
    read_ms, _ = _fastest(program, file, prompt=decoding.PROMPT, gen=0)
    ms, record = _fastest(program, file, prompt=0, gen=decoding.WRITTEN, depth=decoding.PROMPT)
    return {
        "version": record["build_commit"],
        "median_ms": ms / decoding.WRITTEN,
        "read_ms": read_ms,
        "weight_bytes": record["model_size"],
        "foreign_cores": foreign_cores(),
        "memory_speed": limits.memory_speed(),
    }
