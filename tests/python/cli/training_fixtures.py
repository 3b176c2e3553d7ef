"""What the tests of `lamina train` share."""

import pytest

import lamina
import lamina.distributed as dist
from lamina._cli import _parser, main
from lamina._cli.training import options
from lamina.vision.models._registry import CLASSIFIERS
from tests.python.cli.tiny_training import MODELS
from tests.python.vision.idx_files import write_stripes


def request_for(*flags):
    return options.resolve(_parser().parse_args(["train", *map(str, flags)]))


@pytest.fixture
def stripes(tmp_path, monkeypatch):
    """A folder of 48 and 12 images, in a scratch working directory. The tiny models exist."""
    for name, model in MODELS.items():
        monkeypatch.setitem(CLASSIFIERS, name, model)
    monkeypatch.chdir(tmp_path)
    yield str(write_stripes(tmp_path / "stripes"))
    lamina.set_mode("eager")
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.fixture
def lamina_command(stripes, capsys):
    """Runs a command in this process. Gives its status and its output."""
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def train(stripes, lamina_command):
    """Runs `lamina train`, with 4 steps to an epoch."""

    def run(*flags):
        usual = ["--model", "tiny", "--data", stripes, "--batch-size", "12", "--epochs", "3"]
        return lamina_command("train", *usual, *flags)

    return run


def assert_same_run(first, second):
    """Two checkpoints hold the very same bits."""
    ours, theirs = lamina.load(first), lamina.load(second)
    assert ours["step"] == theirs["step"] and ours["scaler"] == theirs["scaler"]
    assert ours["metrics"] == theirs["metrics"]
    for content in (ours, theirs):
        content["optimizer"], content["ema"] = content["optimizer"]["state"], content["ema"] or {}
    for part in ("model", "ema", "optimizer"):
        lamina.testing.assert_close(ours[part], theirs[part], rtol=0, atol=0)
