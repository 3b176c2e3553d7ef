"""Spans in Chrome's Trace Event format, which Perfetto and chrome://tracing open."""

import gzip
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from lamina.profiler._recording import Span

# Above every thread id of Linux, so that a GPU's track is never taken for a thread.
_FIRST_GPU_TRACK = 1 << 23


def _entries(spans: list[Span]) -> Iterator[dict[str, Any]]:
    pid = os.getpid()
    origin = min((span.start for span in spans), default=0)
    gpu_tracks: dict[str, int] = {}
    bytes_in_use: dict[str, int] = {}

    def entry(phase: str, name: str, start: int, **fields: object) -> dict[str, Any]:
        return {"ph": phase, "name": name, "pid": pid, "ts": (start - origin) / 1000, **fields}

    yield entry("M", "process_name", origin, args={"name": "lamina"})
    for span in sorted(spans, key=lambda span: (span.start, -span.duration)):
        details = {
            "layer": span.layer,
            "source": span.location,
            "bytes": span.new_bytes,
            "Input Dims": span.shapes,
        }
        common = {"cat": span.kind, "args": {key: value for key, value in details.items() if value}}
        yield entry("X", span.name, span.start, dur=span.duration / 1000, tid=span.thread, **common)
        if span.kind == "kernel" and bytes_in_use.get(span.device) != span.bytes_in_use:
            bytes_in_use[span.device] = span.bytes_in_use
            yield entry("C", f"{span.device} memory", span.start, args={"bytes": span.bytes_in_use})
        if span.gpu_duration:
            track = gpu_tracks.setdefault(span.device, _FIRST_GPU_TRACK + len(gpu_tracks))
            duration = span.gpu_duration / 1000
            yield entry("X", span.name, span.gpu_start, dur=duration, tid=track, **common)
    for device, track in gpu_tracks.items():
        yield entry("M", "thread_name", origin, tid=track, args={"name": device})


def write_trace(
    path: str | os.PathLike[str], spans: list[Span], metadata: Mapping[str, object]
) -> None:
    """Writes JSON, which is compressed if the name ends in `.gz`."""
    open_file = gzip.open if os.fspath(path).endswith(".gz") else open
    with open_file(path, "wt", encoding="utf-8") as file:
        file.write('{"traceEvents": [')
        # One at a time, since all of a long profile's entries would take much memory.
        for number, entry in enumerate(_entries(spans)):
            file.write(f"{',' if number else ''}\n{json.dumps(entry)}")
        file.write("\n], " + json.dumps({"displayTimeUnit": "ms", **metadata})[1:] + "\n")
