"""Feeds lamina's parsers with damaged files, under a cap on memory and on the time for each.

    python -m tests.python.fuzz.parsers [--seconds 600] [--first-seed 0] [PARSER...]

A parser must load a file or refuse it with an error that names it. A finding is printed with its
seed, and `--first-seed SEED --cases 1` repeats it.
"""

import argparse
import faulthandler
import functools
import gzip
import io
import itertools
import json
import os
import pickle
import pickletools
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import lamina
from lamina import _C
from lamina._cli import _parser
from lamina._cli.training import config_file, options
from lamina.program import _specs
from lamina.serialization import _checkpoint, _container
from lamina.vision.datasets import IDX
from tests.python.program import stored
from tests.python.serialization import sample
from tests.python.vision.idx_files import write_stripes

MORE_MEMORY = 1 << 30
CPU_SECONDS_FOR_A_CASE = 5
NUMBERS = [-1, 0, 1, 2, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**40, 2**62, 2**63, 2**64 - 1]
ODD_VALUES = [*NUMBERS, None, True, 0.5, float("nan"), "", "cpu:x", "float32", [], [1] * 70, {}]
GLOBALS = [
    *(f"builtins\n{name}" for name in "bytes bytearray list tuple dict set range slice".split()),  # noqa: SIM905
    *("collections\nOrderedDict", "collections\nCounter", "collections\ndeque", "_codecs\nencode"),
    *("torch\nSize", "torch\nTensor", "torch\ndevice", "torch._utils\n_rebuild_parameter"),
]


def spoiled(data, dice):
    """With a few bytes flipped, removed, repeated or replaced by an extreme number."""
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 8])):
        # Headers matter most, so half of the changes are near the start.
        start = dice.randrange(min(len(data), dice.choice([24, len(data)])) + 1)
        end = start + dice.choice([1, 2, 4, 8, len(data)])
        extreme = (dice.choice(NUMBERS) % 2**64).to_bytes(8, dice.choice(["big", "little"]))
        flipped = bytes(byte ^ 1 << dice.randrange(8) for byte in data[start:end][:8])
        part = dice.choice([b"", data[start:end] * 2, extreme[: end - start], flipped, flipped])
        data[start:end] = part
    return bytes(data)


def spoiled_pickle(data, dice):
    """With whole instructions changed, so that the rest still makes sense."""
    stream = io.BytesIO(data)
    starts = []
    while stream.read(1) == b"\x80":  # PyTorch's older format has several pickles in a row.
        stream.seek(-1, io.SEEK_CUR)
        starts += [start for _, _, start in pickletools.genops(stream)]
    parts = [data[start:end] for start, end in itertools.pairwise([*starts, len(data)])]
    parts = [part for part in parts if not part.startswith(pickle.FRAME)]
    for _ in range(dice.choice([1, 1, 2, 5])):
        place = dice.randrange(1, len(parts))
        value = pickle.dumps(dice.choice(ODD_VALUES), 2)[2:-1]
        call = b"c%s\n%s\x85R" % (dice.choice(GLOBALS).encode(), value)
        nested_call = b"c%s\n%s\x85R" % (dice.choice(GLOBALS).encode(), call)
        repeated = dice.choice([b"\x85", b"2\x86", dice.choice(parts)[:9]]) * dice.choice(
            [60, 2000]
        )
        choices = [
            b"",
            value,
            value,
            call,
            nested_call,
            dice.choice(parts),
            parts[place] + repeated,
        ]
        parts[place] = dice.choice(choices)
    return b"".join(parts)


def spoiled_json(value, dice):
    """With one part replaced."""
    if not isinstance(value, list | dict) or not value or dice.random() < 0.1:
        return dice.choice(ODD_VALUES)
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoiled_json(value[key], dice)
    return value


def checkpoint(path, dice):
    """Mostly with the checksums made right again, or they would hide all that lies behind them."""
    text, sections = _checkpoint.encode(sample.make(lamina))
    index, (structure, *blocks) = json.loads(text), map(bytes, sections)
    part = dice.choice(["file", "index", "structure", "structure"])
    if part == "structure":
        structure = dice.choice([spoiled, spoiled_pickle])(structure, dice)
        index["structure_bytes"] = len(structure)
    index = spoiled_json(index, dice) if part == "index" else index
    _container.write(file := io.BytesIO(), json.dumps(index).encode(), [structure, *blocks])
    path.write_bytes(spoiled(file.getvalue(), dice) if part == "file" else file.getvalue())
    lamina.load(path, "cpu")


def pytorch_zip(path, dice):
    original = sample.FIXTURES / "pytorch_zip.pt"
    if dice.random() < 0.4:
        path.write_bytes(spoiled(original.read_bytes()[::-1], dice)[::-1])  # Its header is last.
    else:
        with zipfile.ZipFile(original) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                spoil, data = dice.choice([spoiled, spoiled_pickle, spoiled_pickle]), old.read(name)
                new.writestr(name, spoil(data, dice) if name.endswith("data.pkl") else data)
    lamina.load(path, "cpu")


def pytorch_legacy(path, dice):
    original = (sample.FIXTURES / "pytorch_legacy.pt").read_bytes()
    path.write_bytes(dice.choice([spoiled, spoiled_pickle])(original, dice))
    lamina.load(path, "cpu")


def idx(path, dice):
    victim = dice.choice(sorted(write_stripes(path).glob("t10k*")))
    data = victim.read_bytes()
    forms = [spoiled(data, dice), gzip.compress(spoiled(data, dice), mtime=0)]
    victim.write_bytes(dice.choice([*forms, spoiled(gzip.compress(data, mtime=0), dice)]))
    IDX(path, train=False)


def config(path, dice):
    text = (config_file.RECIPES / "hrnet_w32.yaml").read_text()
    place = dice.randrange(len(text))
    mark = dice.choice(["[", "{", "&a ", "*a", "? ", "- ", "|", "'", "!!", "%", "\n---\n", "\\U"])
    text = text[:place] + mark * dice.choice([0, 1, 50]) + text[place:]
    path.write_bytes(spoiled(text.encode(dice.choice(["utf-8", "utf-8", "utf-16"])), dice))
    options.resolve(_parser().parse_args(["train", "--config", str(path)]))


@functools.cache
def fresh_program():
    """The sample as this release compiles it, so that its code is read too."""
    return _C.program.read_source(bytes(stored.VERSION_1)).program("cpu")[0]


def program(path, dice):
    """With the checksums made right. It is only loaded, since running it would run its bytes."""
    parts = stored.split(fresh_program())
    part = dice.choice(["all", "ir", "code", "code"])
    if part == "all":
        path.write_bytes(stored.sealed(spoiled(stored.encoded(tuple(parts.values())), dice)))
    else:
        # Most of the code is kernels, so a single word is changed more often than chance would.
        data, place = parts[part], dice.randrange(len(parts[part]))
        word = stored.encoded(dice.choice(NUMBERS) % 2**64) if part == "code" else b"%d" % place
        parts[part] = dice.choice([spoiled(data, dice), data[:place] + word + data[place + 8 :]])
        path.write_bytes(stored.join(parts | ({"code_stamp": b"old"} if part == "ir" else {})))
    repr(lamina.load_program(path, "cpu"))


def input_spec(path, dice):
    text = b"batch={images: [f32[N,3,32*H], (bool[], i64[2,])], 'a b': {}, -1: u8[W*2]}"
    place = dice.randrange(len(text))
    mark = dice.choice([b"[", b"(", b"{a:", b"1,", b"9", b"'", b"*", b" ", "²".encode()])
    text = text[:place] + mark * dice.choice([0, 1, 5000]) + text[place:]
    try:
        _specs.parse(os.fsdecode(dice.choice([text, spoiled(text, dice)])))
    except _specs.SpecError as error:
        assert 0 <= error.start <= error.end <= len(error.text)
        raise ValueError(path) from error


CHECKPOINT_ERRORS = (RuntimeError, pickle.UnpicklingError)
PARSERS = {
    "checkpoint": (checkpoint, CHECKPOINT_ERRORS),
    "pytorch_zip": (pytorch_zip, CHECKPOINT_ERRORS),
    "pytorch_legacy": (pytorch_legacy, CHECKPOINT_ERRORS),
    "idx": (idx, ValueError),
    "config": (config, ValueError),
    "program": (program, RuntimeError),
    "input_spec": (input_spec, ValueError),
}


class TooSlow(BaseException):
    """No parser catches it by accident."""


def _too_slow(*_):
    raise TooSlow


def fuzz(name, seeds, seconds):
    """Prints the findings and a summary, and returns the number of findings."""
    (parse, refusals), start = PARSERS[name], time.process_time()
    counts = dict.fromkeys(["loaded", "refused", "findings"], 0)
    with tempfile.TemporaryDirectory() as folder:
        for seed in itertools.takewhile(lambda _: time.process_time() - start < seconds, seeds):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_FOR_A_CASE)
            signal.setitimer(signal.ITIMER_VIRTUAL, 2 * CPU_SECONDS_FOR_A_CASE)
            try:
                parse(Path(folder, name), random.Random(seed))
                counts["loaded"] += 1
            except (Exception, TooSlow) as error:
                is_refusal = isinstance(error, refusals) and folder in str(error)
                counts["refused" if is_refusal else "findings"] += 1
                if not is_refusal:
                    print(f"{name}, seed {seed}:", *traceback.format_exception(error, limit=-2))
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{name}: {', '.join(f'{count} {kind}' for kind, count in counts.items())}", flush=True)
    return counts["findings"]


def cap_memory():
    sample.make(lamina)  # Starts the threads, which reserve memory.
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MORE_MEMORY,) * 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", choices=[*PARSERS, []], help="default: all")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, for each parser")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="the most for each parser")
    flags = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore", DeprecationWarning)  # Of odd escapes in strings.
    signal.signal(signal.SIGPROF, _too_slow)
    # Python's handler cannot stop a loop in C. This ends the process, and leaves the file behind.
    faulthandler.register(signal.SIGVTALRM, chain=True)
    cap_memory()
    seeds = range(flags.first_seed, flags.first_seed + flags.cases)
    return int(sum(fuzz(name, seeds, flags.seconds) for name in flags.parsers or PARSERS) > 0)


if __name__ == "__main__":
    sys.exit(main())
