"""`lamina train --weights`, and models that are not lamina's."""

import argparse
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import huggingface_hub
import pytest

import lamina
import lamina.safetensors
from lamina import nn
from lamina._cli import pretrained, transfer
from lamina.vision import models
from tests.python.cli.tiny_training import tiny
from tests.python.detection.coco_files import write_scenes
from tests.python.vision.image_files import write_colours

# One step that changes next to nothing.
STILL = ("--max-steps", 1, "--lr", 1e-9, "--mode", "eager", "--output", "run")
NET = """
from lamina import nn

class Net(nn.Module):
    def __init__(self, num_classes=7, in_channels=3):
        super().__init__()
        self.head = nn.Linear(in_channels, num_classes)

    def forward(self, images):
        return self.head(images.mean((2, 3))) * {gain}

fixed = Net()
"""


class Alarm:
    def __reduce__(self):
        return os.mkdir, ("code_was_run",)


def assert_kept(state, key, rows=..., old_rows=...):
    kept = lamina.load("run/last.pt")["model"][key][rows]
    lamina.testing.assert_close(kept, state[key][old_rows])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {f"module._orig_mod.{key}": value for key, value in state.items()},
        lambda state: {"state_dict": {f"model.net.{k}": v for k, v in state.items()}, "x": Alarm()},
        lambda state: {"net": state, "args": argparse.Namespace(lr=0.1, folder=Path("x"))},
    ],
)
def test_wrappers_and_metadata_are_no_obstacle(train, wrap):
    state = tiny(1000, 3, False).state_dict()
    lamina.save(wrap(state), "start.pt")
    status, out, err = train("--weights", "start.pt", *STILL)
    assert status == 0, err
    assert "the head (5) is reset for 3 classes, since the weights have 1,000 other classes" in out
    assert_kept(state, "0.weight")
    assert not Path("code_was_run").exists()


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_no_code_runs_from_a_file_of_pytorch(stripes, protocol):
    metadata = [Alarm(), argparse.Namespace(a=[1]), argparse.ArgumentTypeError("x"), sorted]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("run/data.pkl", pickle.dumps({"model": {}, "args": metadata}, protocol))
    Path("start.pt").write_bytes(file.getvalue())
    assert pretrained.read("start.pt").state == {} and not Path("code_was_run").exists()
    with pytest.raises(pickle.UnpicklingError):
        lamina.load("start.pt")


def write_published(folder, state, architecture="tiny"):
    folder.mkdir()
    shards = {key: f"model-{i % 2}.safetensors" for i, key in enumerate(state)}
    for shard in set(shards.values()):
        lamina.safetensors.save_file(
            {k: state[k] for k in state if shards[k] == shard}, folder / shard
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    images = {"mean": [0.5] * 3, "std": [0.25] * 3, "input_size": [3, 32, 32]}
    config = {"architecture": architecture, "pretrained_cfg": images}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_published_model_brings_its_architecture_and_its_preprocessing(
    lamina_command, monkeypatch
):
    folder = write_published(Path("cache"), state := tiny(10, 3, False).state_dict())
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: folder)
    flags = ("--data", "stripes", "--batch-size", 12, *STILL)
    status, _, err = lamina_command("train", "--weights", "someone/tiny.v1", *flags)
    assert status == 0, err
    assert_kept(state, "0.weight")
    run = lamina.load("run/last.pt")["description"]
    assert (run["model"], run["preprocessing"]["std"]) == ("timm/tiny", [0.25] * 3)
    # The weights are not needed again.
    monkeypatch.delattr(huggingface_hub, "snapshot_download")
    assert lamina_command("train", "--resume", "run", "--max-steps", 2)[0] == 0
    assert lamina.load("run/last.pt")["description"] == run


def test_a_mistyped_path_is_not_sent_to_the_hub(stripes):
    assert pretrained.is_on_hub("timm/resnet18.a1_in1k") and pretrained.is_on_hub(
        "hf_hub:stripes/x"
    )
    assert not any(map(pretrained.is_on_hub, ["stripes/typo", "typo/best.pt", "typo", "./a/b"]))


def test_a_shard_must_be_in_its_folder(stripes):
    Path("index.json").write_text(json.dumps({"weight_map": {"w": "../w.safetensors"}}))
    with pytest.raises(ValueError, match="outside its folder"):
        pretrained.read("index.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.weight"), "it lacks 1.weight"),
        (lambda state: state.update({"1.extra": state["1.bias"]}), "the model has no 1.extra"),
        (lambda state: state.update({"1.bias": lamina.ones(2)}), "its '1.bias' is [2], not [8]"),
    ],
)
def test_the_weights_of_another_model_are_an_error(train, change, message):
    change(state := tiny(3, 1, False).state_dict())
    lamina.save(state, "start.pt")
    status, _, err = train("--weights", "start.pt")
    assert status == 1 and message in err and not Path("runs").exists()


def test_classes_keep_their_rows_of_the_head_by_name(train):
    write_colours(Path("old"), 5, ["green", "red"])
    write_colours(Path("new"), 5, ["blue", "green"])
    train(
        "--data", "old", "--batch-size", 4, "--max-steps", 1, "--mode", "eager", "--output", "first"
    )
    out = train("--data", "new", "--batch-size", 4, "--weights", "first", *STILL)[1]
    assert "the head (5) is reset for the new classes blue" in out
    assert_kept(lamina.load("first/best.pt")["model"], "5.weight", rows=1, old_rows=0)


def test_a_head_may_have_been_replaced_by_a_sequential():
    def loaded(ours, theirs):
        ours, theirs = (
            nn.ModuleDict({"body": nn.BatchNorm1d(4), "fc": fc}) for fc in (ours, theirs)
        )
        weights = pretrained.Pretrained("start.pt", theirs.state_dict())
        return transfer.load(ours, weights, ["cat", "dog"], list(ours.state_dict())[-2:])

    plain, deep = nn.Linear(4, 2), nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))
    assert loaded(plain, deep).endswith("have none; not used: fc.0, fc.2")
    assert loaded(deep, plain).endswith("have none; fc.0 start afresh; not used: fc")
    with pytest.raises(ValueError, match=r"lacks fc\.0"):  # There it is most of the model.
        loaded(nn.Sequential(nn.BatchNorm1d(4), *deep), plain)


def test_categories_keep_their_ids_in_a_detectors_head(train):
    write_scenes(Path("in"), file := Path("in/objects.json"), True, 4)
    content = json.loads(file.read_text())
    for entries, key in ((content["categories"], "id"), (content["annotations"], "category_id")):
        for entry in entries:
            entry[key] *= 2
    file.write_text(json.dumps(content))
    lamina.save(state := models.mask_rcnn_small(num_classes=25).state_dict(), "start.pt")
    flags = ("--model", "faster_rcnn_small", "--data", "in", "--batch-size", 1, "--min-size", 32)
    status, out, err = train(*flags, "--weights", "start.pt", *STILL)
    assert status == 0, err
    assert ") is kept; not used: roi_heads.mask_head" in out
    assert_kept(state, "roi_heads.box_predictor.bbox_pred.weight")
    assert lamina.load("run/last.pt")["description"]["classes"][2:5] == ["0", "category 3", "1"]


def test_a_run_keeps_the_file_of_the_users_model(lamina_command):
    write_colours(Path("photos"), 5)
    Path("net.py").write_text(NET.format(gain=1))
    flags = ("train", "--data", "photos", "--batch-size", 4, "--epochs", 2, "--lr", 0.2)
    status, out, err = lamina_command(*flags, "--model", "net.py:Net")
    assert status == 0 and "\noutput: runs/Net\n" in out, err
    answers = lamina_command("predict", "runs/Net", "photos/red")
    Path("net.py").write_text(NET.format(gain=-1))
    assert lamina_command("predict", "runs/Net", "photos/red")[:2] == answers[:2]
    assert lamina_command("train", "--resume", "runs/Net", "--epochs", 3)[0] == 0
    assert "--weights runs no code" in lamina_command(*flags, "--weights", "runs/Net")[2]
    Path("runs/Net/model_source.py").unlink()
    assert "the file that it was trained with" in lamina_command("eval", "runs/Net")[2]
    assert "must give a tensor [N, 3]" in lamina_command(*flags, "--model", "net.py:fixed")[2]


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_fault_in_the_users_model_shows_its_line_and_the_size(train, mode):
    Path("net.py").write_text(NET.format(gain=1).replace("mean((2, 3))", "flatten(1)"))
    status, _, err = train("--model", "net.py:Net", "--mode", mode)
    assert status == 1 and "return self.head(images.flatten(1))" in err
    assert "the model got images of [32, 32]; --image-size" in err


@pytest.mark.parametrize("module", ["..layers", "zoo.layers"])
def test_the_users_file_may_be_part_of_a_package(stripes, module):
    Path("project/zoo/nets").mkdir(parents=True)
    for name in ("__init__.py", "nets/__init__.py"):
        Path("project/zoo", name).touch()
    Path("project/zoo/layers.py").write_text(NET.format(gain=1))
    (file := Path("project/zoo/nets/small.py")).write_text(f"from {module} import Net\n")
    flags = ("--model", f"{file}:Net", "--data", stripes, "--batch-size", 4, *STILL)
    for arguments in (["train", *flags], ["eval", "run", "--mode", "eager"]):
        command = [sys.executable, "-m", "lamina", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        file.write_text("")  # From now on, the run's copy serves.


def test_a_file_for_pytorch_may_hold_a_detector(tmp_path):
    write_scenes(tmp_path / "in", tmp_path / "in/objects.json", True, 4)
    (tmp_path / "net.py").write_text(
        "import torchvision\n"
        "def make(num_classes):\n"
        "    return torchvision.models.faster_rcnn_small(num_classes=num_classes, min_size=32)\n"
    )
    flags = ["--model", "net.py:make", "--data", "in", "--batch-size", 1, *STILL]
    for arguments in (["train", *flags], ["eval", "run", "--mode", "eager"]):
        command = [sys.executable, "-m", "lamina", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "\nbox AP: " in done.stdout, done.stderr
