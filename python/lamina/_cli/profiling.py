"""The flag `--profile FILE`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import lamina

_ROWS = 20


def _own_path(file: str) -> Path:
    """`trace.json`, or among several ranks `trace.rank0.json`. The script may change directory."""
    path = Path(file).absolute()
    if os.environ.get("WORLD_SIZE", "1") == "1" or "RANK" not in os.environ:
        return path
    stem, dot, suffixes = path.name.partition(".")
    return path.with_name(f"{stem}.rank{os.environ['RANK']}{dot}{suffixes}")


def _report(profiler: "lamina.profiler.profile", path: Path) -> None:
    profiler.export_chrome_trace(path)
    by_line = profiler.key_averages(group_by_stack_n=1, group_by_layer=True)
    on_gpu = any(event.self_device_time_total for event in by_line)
    order = "self_device_time_total" if on_gpu else "self_cpu_time_total"
    table = by_line.table(order, _ROWS, max_src_column_width=48, max_name_column_width=36)
    with contextlib.suppress(OSError, ValueError):  # The script may have closed it.
        sys.stdout.flush()
    sys.stderr.write(f"{table}The trace is in {path}; Perfetto (ui.perfetto.dev) opens it.\n")


@contextlib.contextmanager
def profiled(file: str | None) -> Iterator[None]:
    """Profiles the block, unless `file` is None. However it ends, writes the trace and a table."""
    if file is None:
        yield
        return
    path = _own_path(file)
    path.open("a").close()  # A bad path should fail now, and not after hours.
    process = os.getpid()
    profiler = lamina.profiler.profile(record_shapes=True)
    try:
        with profiler:
            yield
    finally:
        if os.getpid() == process:  # A forked child may exit through this block too.
            _report(profiler, path)
