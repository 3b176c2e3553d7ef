import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lamina
from lamina._cli import main, saved_run
from lamina._cli.training.checkpoints import Keeper
from lamina.serialization import _container
from tests.python.cli import tiny_training
from tests.python.cli.training_fixtures import assert_same_run
from tests.python.vision.image_files import write_colours


def read(path):
    return saved_run.read(path, ("last.pt",))


def curve(folder, tag):
    return [(point.step, point.value) for point in EventAccumulator(folder).Reload().Scalars(tag)]


def test_a_run_that_is_killed_in_mid_epoch_ends_with_the_same_bits(tmp_path):
    flags = [
        *(
            "--config",
            "hrnet_w32",
            "--data",
            write_colours(tmp_path / "photos", 9),
            "--model",
            "tiny",
        ),
        *("--image-size", 32, "--batch-size", 3, "--accumulate", 2, "--epochs", 3, "--workers", 2),
        *("--loss-scale", "dynamic", "--ema-decay", 0.9, "--clip-norm", 1, "--warmup-steps", 2),
        *("--checkpoint-interval", 5, "--log-interval", 1),
    ]
    whole, broken = str(tmp_path / "whole"), str(tmp_path / "broken")
    undisturbed = tiny_training.run(*flags, "--output", whole)
    assert undisturbed.returncode == 0, undisturbed.stderr
    killed = tiny_training.run(*flags, "--output", broken, "--resume", KILL_AT_STEP="7")
    assert killed.returncode == -signal.SIGKILL
    resumed = tiny_training.run("--resume", broken, "--workers", 0)
    assert "steps: 12 of 6 images, resumed after step 5" in resumed.stdout, resumed.stderr
    for name in ("last.pt", "best.pt"):
        assert_same_run(f"{whole}/{name}", f"{broken}/{name}")
    for tag in ("train/loss", "train/lr", "train/loss_scale", "validation/top-5 accuracy"):
        assert curve(whole, tag) == curve(broken, tag)
    assert [step for step, _ in curve(whole, "train/loss")] == list(range(1, 13))


@pytest.mark.parametrize("flags", ["", "--mode eager --optimizer sgd --amp O3 --loss-scale 8"])
def test_a_run_can_stop_after_any_step(train, flags):
    assert train("--output", "whole", *flags.split())[0] == 0
    for step in (1, 4, 6, 12):
        assert train("--output", "parts", "--resume", "--max-steps", step, *flags.split())[0] == 0
    assert_same_run("whole/last.pt", "parts/last.pt")


def test_a_finished_run_is_only_validated(train):
    _, out, _ = train("--output", "run")
    before = Path("run/last.pt").read_bytes()
    assert train("--resume", "run")[1].splitlines()[-2:] == out.splitlines()[-2:]
    assert Path("run/last.pt").read_bytes() == before


def test_a_run_is_not_overwritten(train):
    train("--output", "run", "--max-steps", 1)
    assert "'run' already holds a run; add --resume" in train("--output", "run")[2]
    assert train("--resume", "run/best.pt", "--output", "branch")[0] == 0
    assert "'run' already holds a run" in train("--resume", "branch", "--output", "run")[2]
    assert (read(Path("run")).content["step"], read(Path("branch")).content["step"]) == (1, 12)


def test_what_a_resumed_run_may_change(train):
    train("--output", "run", "--max-steps", 1)
    assert "has amp O0, but this one has O2" in train("--resume", "run", "--amp", "O2")[2]
    assert (
        "images_per_step 12, but this one has 6" in train("--resume", "run", "--batch-size", 6)[2]
    )
    status, _, err = train("--resume", "run", "--weight-decay", "0.5")
    assert status == 0 and "weight_decay was 0.05, and is now 0.5" in err
    assert lamina.load("run/last.pt")["optimizer"]["param_groups"][0]["weight_decay"] == 0.5


def test_what_cannot_be_resumed_is_named(train, capsys):
    train("--output", "run", "--max-steps", 1)
    content = lamina.load("run/last.pt")
    lamina.save(content["model"], "weights.pt")
    lamina.save(content | {"lamina_train_version": 3}, "newer.pt")
    Path("cut.pt").write_bytes(Path("run/last.pt").read_bytes()[:-9])
    assert "'weights.pt' was not written by lamina train" in train("--resume", "weights.pt")[2]
    assert "'newer.pt' is from a newer lamina" in train("--resume", "newer.pt")[2]
    assert "'cut.pt' is truncated" in train("--resume", "cut.pt")[2]
    assert "'typo': No such file" in train("--resume", "typo")[2]
    with pytest.raises(SystemExit, match="2"):
        main(["train", "--resume"])
    assert "needs a path, or --output" in capsys.readouterr().err


def test_a_diverged_run_keeps_its_last_good_checkpoint(train):
    train("--output", "run", "--max-steps", 2)
    flags = ("--lr", "1e30", "--checkpoint-interval", 1, "--log-interval", 99)
    status, _, err = train("--resume", "run", *flags)
    assert status == 1 and "the weights are not finite" in err
    assert all(
        each.isfinite().all()
        for each in lamina.load("run/last.pt")["model"].values()
        if each.ndim > 1
    )


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_full_disk_during_any_save_loses_nothing_that_was_saved(train, monkeypatch, failing):
    flags = ("--keep-best", 2, "--resume", "--lr", 1e-4)
    train("--output", "whole", *flags)
    honest, numbers = _container.write, itertools.count(1)

    def write(file, *sections):
        if next(numbers) == failing:
            file.write(b"a part")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        honest(file, *sections)

    monkeypatch.setattr(_container, "write", write)
    status, _, err = train("--output", "broken", *flags)
    assert status == 1 and err.endswith(".pt': No space left on device\n")
    assert train("--output", "broken", *flags)[0] == 0
    names = sorted(path.name for path in Path("whole").glob("*.pt"))
    assert names == sorted(path.name for path in Path("broken").glob("*.pt"))
    for name in names:
        assert_same_run(f"whole/{name}", f"broken/{name}")


def test_a_run_of_version_1_can_be_resumed(train):
    """Never write this file again: it stands for the runs that users already have."""
    shutil.copy(Path(__file__).with_name("run_version1.pt"), "last.pt")
    status, out, err = train("--resume", "last.pt")
    assert (status, out.splitlines()[-1]) == (0, "top-1 accuracy: 100.00%"), err
    assert "resumed after step 10" in out


def test_the_best_checkpoints_are_kept_across_a_resumption(train, tmp_path):
    train("--output", "run", "--max-steps", 1)
    content, tmp_path = lamina.load("run/last.pt"), tmp_path / "kept"
    tmp_path.mkdir()
    (tmp_path / ".lamina-1-left.tmp").touch()
    os.utime(tmp_path / ".lamina-1-left.tmp", (0, 0))
    keeper = Keeper(tmp_path, 2, None)
    for step, score in enumerate([0.5, 0.9, 0.7, None, 0.6, 0.8, 0.1], 1):
        keeper.save(content | {"step": step}, score)
        keeper = Keeper(tmp_path, 2, read(tmp_path))
    steps = {name: lamina.load(tmp_path / name)["step"] for name in os.listdir(tmp_path)}
    assert steps == {"best.pt": 2, "step-2.pt": 2, "step-6.pt": 6, "last.pt": 7}
