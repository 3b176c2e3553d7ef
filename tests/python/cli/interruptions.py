"""Checks that a run of `lamina train` that is killed at random moments ends as an undisturbed one.

    python -m tests.python.cli.interruptions [--minutes 30] [FLAG of lamina train...]

It kills and resumes a run until the time is up, and then repeats the same steps undisturbed.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lamina
from lamina.distributed._open_mpi import local_launch
from tests.python.cli.training_fixtures import assert_same_run
from tests.python.distributed.launching import LONGEST_JOB, start

# The clock ends the run, and not its epochs.
ENDLESS = ["--epochs", "100000", "--warmup-steps", "20"]
CHECKPOINTS = ("last.pt", "best.pt")


def _kill_a_rank(job, dice):
    """mpirun then ends the others."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lists = Path(f"/proc/{job.pid}/task").glob("*/children")
        ranks = [int(pid) for children in lists for pid in children.read_text().split()]
        os.kill(dice.choice(ranks or [job.pid]), signal.SIGKILL)


def _attempt(ranks, command, dice=None, patience=None):
    """Kills the run `patience` seconds after it has begun to train, or else lets it finish."""
    launcher, environment = local_launch(ranks)
    with start([*launcher, *command], environment) as job:
        try:
            introduction = ""
            while (line := job.stdout.readline()) and not line.startswith("steps: "):
                introduction += line
            print(time.strftime("%T"), line, end="", flush=True)
            output, _ = job.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            _kill_a_rank(job, dice)
            job.communicate(timeout=LONGEST_JOB)
            return
        finally:
            job.terminate()
    assert job.returncode == 0, introduction + output
    assert patience is None, "the run has finished before its time; give it more --epochs"


def _saved_step(folder):
    """A kill may have come between the saves of the two files."""
    paths = [folder / name for name in CHECKPOINTS]
    return max((lamina.load(path)["step"] for path in paths if path.exists()), default=0)


def check(command, ranks, seconds, longest_life):
    """`command` starts `lamina train`. Returns the number of kills."""
    dice, kills, began = random.Random(0), 0, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        broken, whole = Path(folder, "broken"), Path(folder, "whole")
        resuming = [*command, "--output", broken, "--resume"]
        while time.monotonic() - began < seconds or not (steps := _saved_step(broken)):
            _attempt(ranks, resuming, dice, dice.uniform(0, longest_life))
            kills += 1
        end = ["--max-steps", str(steps + 3)]
        _attempt(ranks, [*resuming, *end])
        minutes = (time.monotonic() - began) / 60
        _attempt(ranks, [*command, "--output", whole, *end])
        for name in CHECKPOINTS:
            assert_same_run(whole / name, broken / name)
    print(f"the same bits after {end[1]} steps, {kills} kills and {minutes:.1f} minutes")
    return kills


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=30, help="of the disturbed run, at least")
    parser.add_argument("--longest-life", type=float, default=60, help="in seconds, before a kill")
    own, flags = parser.parse_known_args()
    command = [sys.executable, "-m", "lamina", "train", *ENDLESS, *flags]
    check(command, own.ranks, own.minutes * 60, own.longest_life)


if __name__ == "__main__":
    main()
