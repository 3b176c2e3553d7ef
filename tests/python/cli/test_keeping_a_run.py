"""A run always has a folder, is saved when it is stopped, and resumes from anywhere."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import lamina
from lamina._cli.inference.classifier import Classifier
from lamina._cli.training.trainer import Trainer
from lamina.distributed._open_mpi import local_launch
from tests.python.cli import interruptions, tiny_training
from tests.python.cli.training_fixtures import assert_same_run
from tests.python.distributed.launching import finish, start
from tests.python.vision.image_files import write_colours

EAGER = ("--mode", "eager")


def test_each_run_gets_a_folder_of_its_own(train):
    for folder in ("runs/tiny", "runs/tiny-2"):
        out = train("--max-steps", 1, *EAGER)[1]
        assert f"\noutput: {folder}\n" in out and f"\nbest: {folder}/best.pt, step 1, " in out
        assert Path(folder, "last.pt").is_file()


def test_a_demonstration_on_the_digits_validates_once_and_leaves_nothing(lamina_command):
    flags = ("train", "--model", "tiny", "--epochs", 2, "--batch-size", 512, *EAGER)
    status, out, err = lamina_command(*flags)
    assert status == 0 and "\noutput: none; " in out and "epoch 1:" not in out, err
    assert not Path("runs").exists()
    assert "\nepoch 1: " in lamina_command(*flags, "--output", "kept")[1]


def test_eval_ends_as_training_did_when_the_last_epoch_is_not_the_best(
    train, lamina_command, monkeypatch
):
    evaluate, epochs = Classifier.evaluate, itertools.count()

    def worse_each_time(*arguments):
        result, loss = evaluate(*arguments), 2 * next(epochs)
        result.metrics.update({name: value - loss for name, value in result.metrics.items()})
        return result

    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "evaluate", worse_each_time)
        out = train(*EAGER)[1]
    assert "\nlast: runs/tiny/last.pt, step 12, " in out
    assert out.splitlines()[-1] == lamina_command("eval", "runs/tiny")[1].splitlines()[-1]


@pytest.mark.parametrize(
    ("owner", "method", "call", "number", "step"),
    [
        (Trainer, "step", 6, signal.SIGTERM, 6),
        (Trainer, "step", 12, signal.SIGINT, 12),
        (Classifier, "collate", 1, signal.SIGTERM, 4),  # In the first validation.
    ],
)
def test_a_signal_saves_the_run(train, monkeypatch, owner, method, call, number, step):
    flags = (*EAGER, "--keep-best", 3, "--resume", "--output")
    train(*flags, "whole")
    honest, calls = getattr(owner, method), itertools.count(1)

    def signalled(*arguments):
        if next(calls) == call:
            signal.raise_signal(number)
        return honest(*arguments)

    monkeypatch.setattr(owner, method, signalled)
    before = signal.signal(number, signal.default_int_handler)
    try:
        status, _, err = train(*flags, "a run")
    finally:
        assert signal.signal(number, before) is signal.default_int_handler
    assert status == 128 + number
    assert err.endswith(f"saved after step {step}; continue with lamina train --resume 'a run'\n")
    assert train(*flags, "a run")[0] == 0
    for name in ("last.pt", "best.pt", "step-4.pt"):
        assert_same_run(f"whole/{name}", f"a run/{name}")


def test_sigterm_for_the_whole_group_saves_though_it_ends_the_workers(stripes):
    command = [sys.executable, "-m", tiny_training.__name__, *interruptions.ENDLESS, *EAGER]
    command += ["--model", "tiny", "--data", stripes, "--batch-size", "12", "--workers", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    folder = Path("run").absolute()
    with subprocess.Popen(
        [*command, "--output", folder], cwd=tiny_training.ROOT, process_group=0, **pipes
    ) as job:
        assert any(line.startswith("epoch 1: ") for line in job.stdout)
        os.killpg(job.pid, signal.SIGTERM)
        output = job.communicate(timeout=120)[0]
    assert job.returncode == 128 + signal.SIGTERM, output
    assert f"saved after step {lamina.load(folder / 'last.pt')['step']};" in output


def test_a_signal_for_one_rank_stops_all(stripes):
    launcher, environment = local_launch(2)
    command = [*launcher, sys.executable, "-m", tiny_training.__name__, *EAGER]
    command += ["--model", "tiny", "--data", stripes, "--batch-size", "6"]
    job = start(command, environment | {"TERMINATE_LAST_RANK_AT_STEP": "3"}, cwd=Path.cwd())
    assert "saved after step 3;" in finish(job).output
    assert lamina.load("runs/tiny/last.pt")["step"] == 3


def test_a_damaged_image_loses_no_step(train):
    write_colours(Path("photos/train"), 4)
    write_colours(Path("photos/val"), 1)
    flags = (*EAGER, "--data", "photos", "--batch-size", 2, "--epochs", 1, "--image-size", 32)
    flags += ("--resume", "--output")
    train(*flags, "whole")
    for file in map(Path, ("photos/train/red/3.jpg", "photos/val/red/0.jpg")):
        content = file.read_bytes()
        file.write_bytes(b"")
        status, _, err = train(*flags, "run")
        assert status == 1 and f"'{file}' is empty\nsaved after step " in err
        file.write_bytes(content)
    assert train(*flags, "run")[0] == 0
    assert_same_run("whole/best.pt", "run/best.pt")


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_resumes_from_any_directory_and_after_a_move(lamina_command, monkeypatch, version):
    home = Path.cwd()
    write_colours(Path("project/photos"), 5)
    monkeypatch.chdir("project")
    flags = ("--model", "tiny", "--data", "photos", "--batch-size", 2, *EAGER)
    lamina_command("train", *flags, "--max-steps", 1, "--output", "runs/one")
    if version == 1:
        content = lamina.load("runs/one/last.pt")
        del content["description"], content["loader"]
        content["settings"] |= {"data": "photos", "output": "runs/one"}
        lamina.save(content | {"lamina_train_version": 1}, "runs/one/last.pt")
    monkeypatch.chdir(home)
    write_colours(Path("photos"), 2)  # A namesake
    for step, project in enumerate(("project", "moved"), 2):
        shutil.move("project", project)
        status, out, err = lamina_command(
            "train", "--resume", f"{project}/runs/one", "--max-steps", step
        )
        assert status == 0 and "warning" not in err, err
        assert f"trained on: '{home / project}/photos'" in out


def test_a_resumed_run_may_split_its_steps_differently(train):
    plain = (*EAGER, "--model", "linear", "--optimizer", "sgd", "--resume", "--output")
    train(*plain, "whole")
    train(*plain, "run", "--max-steps", 2)
    assert lamina.load("run/last.pt")["loader"]["pass"]["drawn"] == 2
    train(*plain, "run", "--batch-size", 6, "--accumulate", 2)
    lamina.testing.assert_close(*(lamina.load(f"{x}/last.pt")["model"] for x in ("whole", "run")))
