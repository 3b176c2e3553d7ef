"""Data sets in the shapes in which they are published."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from lamina._cli.data import image_sets, scene_sets
from lamina._cli.data.splits import Source
from tests.python.detection.coco_files import write_scenes
from tests.python.vision.idx_files import write_stripes


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(tree):
    """Two images in each folder of `tree`, where `*` stands for both cat and dog."""
    for pattern in tree.split():
        for name in ("cat", "dog"):
            (folder := Path("in", pattern.replace("*", name))).mkdir(parents=True, exist_ok=True)
            for number in range(2):
                Image.new("RGB", (8, 8)).save(folder / f"{name}{number}.png")


@pytest.mark.parametrize(
    ("tree", "training", "held_out"),
    [
        ("archive/train/* archive/val/*", "archive/train", "archive/val"),
        ("a/b/c/TRAIN/* a/b/c/Validation/* a/b/c/Test/*", "a/b/c/TRAIN", "a/b/c/Validation"),
        ("train/* valid/* test/*", "train", "valid"),  # Roboflow
        ("Training/* Testing/*", "Training", "Testing"),
        ("trainSet/* valSet/*", "trainSet", "valSet"),
        ("training_set/* test_set/* single_prediction", "training_set", "test_set"),
        (  # Intel's scenes
            "seg_train/seg_train/* seg_test/seg_test/* seg_pred/seg_pred",
            "seg_train/seg_train",
            "seg_test/seg_test",
        ),
        ("asl_train/asl_train/* asl_test/asl_test", "asl_train/asl_train", None),
        ("train/* val/* x/train/* x/val/* __MACOSX/x/train/*", "train", "val"),  # Chest X-rays
        ("train/* test", "train", None),
        ("train/* test/unknown", "train", None),
        ("train/* val test/*", "train", "test"),  # ImageNet's val is flat.
        ("train/* train/.ipynb_checkpoints val/cat/images", "train", "val"),
        ("train/*/images val/* train_extra/*", "train", "val"),
        ("PetImages/* __MACOSX/PetImages/*", "PetImages", None),
        (". archive/*", "archive", None),  # With a preview beside the data.
        ("* .ipynb_checkpoints", "", None),
    ],
)
def test_the_classes_are_found(tree, training, held_out):
    write(tree)
    sets = image_sets.load(Source("in"))
    assert sets.classes == ["cat", "dog"]
    assert sets.provenance.training == f"'{Path('in', training)}'"
    tenth = "one in 10 of the training images"
    assert sets.provenance.held_out == (tenth if held_out is None else f"'in/{held_out}'")
    assert sets.provenance.is_test_set == ("test" in str(held_out).lower())
    for images in (sets.train, sets.held_out):
        assert all(
            sets.classes[y] in Path(x).parts for x, y in zip(*vars(images).values(), strict=True)
        )


def test_classes_may_sound_like_splits():
    write("train car test_tube bullet_train")
    assert image_sets.load(Source("in")).classes == ["bullet_train", "car", "test_tube", "train"]


def test_tiny_imagenet_labels_its_held_out_images_in_a_list():
    write("tiny/train/*/images tiny/val/images tiny/test/images")
    Path("in/tiny/val/val_annotations.txt").write_text("dog0.png\tdog\t0\t0\t8\t8\ncat1.png\tcat\n")
    held_out = image_sets.load(Source("in")).held_out
    assert [Path(each).name for each in held_out.sources] == ["dog0.png", "cat1.png"]
    assert held_out.labels == [1, 0]


def test_arrays_are_found_under_wrappers():
    Path("in/archive").mkdir(parents=True)
    write_stripes(Path("in/archive/stripes"))
    assert len(image_sets.load(Source("in")).train) == 48


@pytest.mark.parametrize(
    ("tree", "flags"),
    [
        ("train test1", None),  # The labels are in the files' names, or in a table.
        ("images masks", None),
        ("image mask", None),
        ("a/abbey a/alley b/bar b/beach", None),  # Places365 and SUN397
        ("cat/monday cat/tuesday dog/park dog/home", {"train_folder": "."}),
        ("one/wrapper/* two/wrapper/*", {"train_folder": "one"}),
        ("* cells/*", {"train_folder": "cells"}),  # Malaria's cells hold a copy of themselves.
        ("color/* grayscale/*", {"train_folder": "color"}),  # PlantVillage
        ("PetImages/* figures", {"train_folder": "PetImages"}),
        ("*/train */val", {"train_folder": "."}),
        ("* val/*", {"train_folder": ".", "val_folder": "val"}),
        ("* test", None),
        ("train/* other/*", {"train_folder": "train"}),
        ("train_a/* train_b/* val/*", {"train_folder": "train_b"}),
        ("train/* val_a/* val_b/*", {"val_folder": "val_b"}),
    ],
)
def test_a_doubt_is_an_error_that_names_the_flag(tree, flags):
    write(tree)
    flag = "--val-folder" if flags and "train_folder" not in flags else "--train-folder"
    with pytest.raises(ValueError, match=flag):
        image_sets.load(Source("in"))
    if flags:
        assert image_sets.load(Source("in", **flags)).classes == ["cat", "dog"]


def test_images_are_not_both_trained_on_and_held_out():
    write("train/*")
    with pytest.raises(ValueError, match="both trained on and held out"):
        image_sets.load(Source("in", train_folder="train", val_folder="train"))


def test_a_link_back_up_is_no_class():
    write("*")
    Path("in/again").symlink_to(Path("in").absolute())
    assert image_sets.load(Source("in")).classes == ["cat", "dog"]


@pytest.mark.parametrize("tree", ["cat", "archive/train/cat archive/val/cat"])
def test_a_single_class_is_an_error(train, tree):
    write(tree)
    status, _, err = train("--data", "in")
    assert status == 1 and re.search("has only 'cat'.*--train-folder", err)


@pytest.mark.parametrize("output", ["runs/tiny", "out", "."])
def test_a_run_among_the_data_is_no_class(train, lamina_command, monkeypatch, output):
    write("*")
    monkeypatch.chdir("in")
    flags = ("--mode", "eager")
    train("--data", ".", "--batch-size", 2, "--max-steps", 1, "--output", output, *flags)
    for _ in range(2):  # The second time, there is the confusion matrix.
        assert lamina_command("eval", output, *flags)[0] == 0
    assert lamina_command("train", "--resume", output, "--max-steps", 2)[0] == 0
    assert len(lamina_command("predict", output, ".", *flags)[1].splitlines()) == 4


def test_a_class_may_be_named_like_a_runs_folders():
    write("runs pictures")
    assert image_sets.load(Source("in")).classes == ["pictures", "runs"]


def test_photographs_in_other_formats_are_reported(train, lamina_command):
    write("*")
    Path("in/cat/phone.HEIC").touch()
    note, flags = "1 images in formats that are not read (.heic)", ("--mode", "eager")
    out = train("--data", "in", "--batch-size", 2, "--max-steps", 1, "--output", "run", *flags)[1]
    assert f"not used: {note} in 'in'" in out
    assert note in lamina_command("predict", "run", "in", *flags)[2]
    assert note in train("--data", "in/cat")[2]


def test_a_run_says_what_it_found(train):
    write("train/* test/* val")
    Path("in/train/notes").mkdir()
    flags = ("--data", "in", "--batch-size", 2, "--max-steps", 1, "--mode", "eager")
    out = train(*flags)[1]
    assert "\nclasses: 2, with their images: cat 2, dog 2\n" in out
    assert "\nheld out: 'in/test'. This is a test set, and best.pt is chosen on it" in out
    assert "\nnot used: 'in/val' (no labels), 'in/train/notes' (no images)\n" in out
    out = train(*flags, "--val-every", 4)[1]
    assert "\nheld out: one in 4 of the training images\n" in out and "'in/test'" in out


def test_coco_is_found_under_wrappers_and_a_test_set_is_named():
    for split in ("Training", "Test"):
        folder = Path("in/archive/scenes", split)
        write_scenes(folder, folder / "_annotations.coco.json", True, 2)
    sets = scene_sets.load(Source("in"), masks=True)
    assert (sets.train.root.name, sets.held_out.root.name) == ("Training", "Test")
    assert sets.provenance.is_test_set


@pytest.mark.parametrize("maps", ["annotations/train", "train_masks", "labels", "gt/train"])
def test_label_maps_are_not_taken_for_the_photographs(maps):
    write_scenes(Path("in/pictures"), Path("in/annotations/instances_train.json"), True, 2)
    shutil.copytree("in/pictures", Path("in", maps))
    assert scene_sets.load(Source("in"), masks=True).train.root.name == "pictures"
    shutil.rmtree("in/pictures")
    with pytest.raises(ValueError, match=r"label maps.*--train-folder"):
        scene_sets.load(Source("in"), masks=True)


def test_namesakes_in_two_folders_are_an_error():
    write_scenes(Path("in/day"), Path("in/objects.json"), True, 2)
    shutil.copytree("in/day", "in/night")
    with pytest.raises(ValueError, match=r"several folders: in/day, in/night.*--train-folder"):
        scene_sets.load(Source("in"), masks=True)
    assert scene_sets.load(Source("in", "night"), masks=True).train.root.name == "night"


def test_nothing_but_crowds_is_an_error(train):
    write_scenes(Path("in"), file := Path("in/objects.json"), True, 4)
    content = json.loads(file.read_text())
    content["annotations"] = [each | {"iscrowd": 1} for each in content["annotations"]]
    file.write_text(json.dumps(content))
    status, _, err = train("--model", "faster_rcnn_small", "--data", "in")
    assert status == 1 and "crowd" in err
