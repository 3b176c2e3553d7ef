"""`lamina train` with a model that takes no time: `python -m tests.python.cli.tiny_training FLAGS`.

With `KILL_AT_STEP` in the environment, the process is killed in the middle of that step. With
`TERMINATE_LAST_RANK_AT_STEP`, that rank alone gets SIGTERM there.
"""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import lamina.distributed as dist
from lamina import nn
from lamina._cli import main
from lamina._cli.training.trainer import Trainer
from lamina.vision.models._registry import CLASSIFIERS

ROOT = Path(__file__).parents[3]


def tiny(num_classes, in_channels, zero_init_residual, dropout=0.1):
    return nn.Sequential(
        nn.Conv2d(in_channels, 8, 8, stride=8, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(8 * 4 * 4, num_classes),
    )


def linear(num_classes, in_channels, zero_init_residual):
    return nn.Sequential(nn.Flatten(), nn.Linear(in_channels * 32 * 32, num_classes))


MODELS = {"tiny": tiny, "steady": lambda **sizes: tiny(**sizes, dropout=0), "linear": linear}


def run(*flags, **environment):
    command = [sys.executable, "-m", __name__, *map(str, flags)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment, timeout=300
    )


def _signal_at(fatal, number, is_for_this_rank):
    honest, numbers = Trainer.step, itertools.count(1)

    def step(*arguments):
        losses = honest(*arguments)
        if next(numbers) == fatal and is_for_this_rank():
            os.kill(os.getpid(), number)
        return losses

    Trainer.step = step


if __name__ == "__main__":
    CLASSIFIERS.update(MODELS)
    _signal_at(int(os.environ.get("KILL_AT_STEP", 0)), signal.SIGKILL, lambda: True)
    _signal_at(
        int(os.environ.get("TERMINATE_LAST_RANK_AT_STEP", 0)),
        signal.SIGTERM,
        lambda: dist.get_rank() == dist.get_world_size() - 1,
    )
    sys.exit(main(["train", *sys.argv[1:]]))
