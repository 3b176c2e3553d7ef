import itertools
import re
import sys
from pathlib import Path

import pytest
from PIL import Image

import lamina
from lamina._cli.ranks import Ranks
from lamina._cli.training.detection import _flipped
from lamina._cli.training.feed import Feed
from lamina.distributed._open_mpi import local_launch
from lamina.vision import models
from lamina.vision.datasets import DigitScenes
from lamina.vision.ops import masks_to_boxes
from tests.python.cli import tiny_training
from tests.python.cli.training_fixtures import assert_same_run, request_for
from tests.python.detection.coco_files import write_scenes
from tests.python.distributed import launching

SMALL = ["--model", "mask_rcnn_small", "--batch-size", 2, "--min-size", 64, "--max-size", 128]


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    for split, count in (("train", 12), ("val", 3)):
        file = folder / "annotations" / f"instances_{split}.json"
        write_scenes(folder / split, file, split == "train", count)
    return folder


def results(output):
    return {name: float(value) for name, value in re.findall(r"^(.* AP\d*): (.*)%$", output, re.M)}


def test_it_reports_ap_and_draws_pictures_in_eager_mode(train, coco):
    status, output, errors = train(*SMALL, "--data", coco, "--epochs", 1, "--mode", "eager")
    assert status == 0, errors
    assert list(results(output)) == ["box AP50", "box AP", "mask AP50", "mask AP"]
    assert "12 images, 3 held out" in output
    folder = Path(re.search(r"^pictures: (.*)$", output, re.M)[1])
    assert sorted(each.name for each in folder.iterdir()) == [f"held_out_{i}.png" for i in range(3)]
    with Image.open(folder / "held_out_0.png") as picture:
        height, width = DigitScenes(train=False).size(0)
        assert picture.height * width == picture.width * height


def test_it_learns_on_two_ranks_in_half_precision_without_a_level(coco, tmp_path):
    flags = [*SMALL, "--data", coco, "--val-annotations", "annotations/instances_train.json"]
    flags += ["--batch-size", 1, "--epochs", 40, "--amp", "O2", "--fpn-levels", "2,3,4"]
    launcher, environment = local_launch(2)
    command = [*launcher, sys.executable, "-m", "lamina", "train", *map(str, flags)]
    status, output, _ = launching.finish(launching.start(command, environment, cwd=tmp_path))
    assert status == 0, output
    assert "O2 float16, graph mode on cpu, 2 ranks" in output
    assert min(results(output)["box AP50"], results(output)["mask AP50"]) > 50


def test_a_killed_run_ends_with_the_same_bits_though_sizes_vary(coco, tmp_path):
    flags = [*SMALL, "--data", coco, "--epochs", 2, "--checkpoint-interval", 1, "--hflip", 0.5]
    flags += ["--min-size", "64,96", "--workers", 4, "--amp", "O2", "--loss-scale", 128]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    undisturbed = tiny_training.run(*flags, "--output", whole)
    assert undisturbed.returncode == 0, undisturbed.stderr
    assert tiny_training.run(*flags, "--output", broken, KILL_AT_STEP="8").returncode < 0
    assert "resumed after step 7" in tiny_training.run("--resume", broken).stdout
    assert_same_run(whole / "last.pt", broken / "last.pt")
    assert (whole / "pictures" / "held_out_2.png").is_file()


def test_faster_rcnn_on_two_devices_from_weights_for_other_classes(train, coco):
    start = models.faster_rcnn_small(num_classes=4).state_dict()
    lamina.save(start, "start.pth")
    flags = ["--model", "faster_rcnn_small", "--devices", "cpu:1,cpu:0", "--weights", "start.pth"]
    flags += ["--fpn-levels", "3,4,5", "--epochs", 1, "--output", "run"]
    status, output, errors = train(*SMALL, "--data", coco, *flags)
    assert status == 0, errors
    assert list(results(output)) == ["box AP50", "box AP"]
    end = models.faster_rcnn_small(num_classes=11, weights="run/last.pt").state_dict()
    unchanged = [key for key in start if start[key].equal(end[key])]
    assert [key.split(".", 2)[2] for key in unchanged] == [
        f"{blocks}_blocks.0.0.{name}"
        for blocks in ("inner", "layer")
        for name in ("weight", "bias")
    ]


def test_a_batch_has_wide_images_or_tall_ones(stripes):
    task_type, settings, _ = request_for("--model", "mask_rcnn_small")
    task = task_type(settings, Ranks(settings.device))
    task.build_model()
    for (batch,) in itertools.islice(Feed(task), 4):
        assert len({width > height for height, width in batch.original_sizes.tolist()}) == 1


def test_a_flip_keeps_boxes_on_their_masks():
    image, target = next(each for each in DigitScenes() if len(each[1]["labels"]) > 1)
    flipped_image, flipped = _flipped(image, target)
    assert flipped_image[..., 0].equal(image[..., -1])
    assert flipped["boxes"].equal(masks_to_boxes(flipped["masks"]) + lamina.tensor([0, 0, 1, 1]))


def test_the_recipe_is_valid():
    _, settings, _ = request_for("--config", "mask_rcnn_resnet50_fpn")
    assert (settings.min_size, settings.clip_value, settings.without_effect()) == ((800,), 1.5, [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data", "."], "must hold one COCO file .* has none; name it with --train-annotations"),
        (["--data", "nowhere"], "there is no folder 'nowhere'"),
        (["--weights-backbone", "x.pth"], "needs a model with a ResNet"),
        (["--weights", "x.pth"], "no file of weights 'x.pth'"),
        (["--fpn-levels", "6"], "at least one below 6"),
    ],
)
def test_a_mistake_is_one_line(train, coco, flags, message):
    status, _, errors = train(*SMALL, "--data", coco, *flags)
    assert status == 1
    assert re.fullmatch(f"lamina train: .*{message}.*\n", errors)


def test_a_missing_extra_is_named_before_training(train, coco, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    status, output, errors = train(*SMALL, "--data", coco)
    assert (status, output) == (1, "")
    assert "lamina[vision]" in errors
