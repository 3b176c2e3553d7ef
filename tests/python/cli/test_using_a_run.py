"""`lamina eval`, `predict` and `compile` rebuild what a run validated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamina
from lamina._cli import saved_run
from lamina._cli.inference import average_precision, confusion
from lamina.vision import datasets, models
from tests.python.detection.coco_files import write_scenes
from tests.python.vision.image_files import write_colours

VERSION_1 = Path(__file__).with_name("run_version1.pt")
DETECTOR = ("--model", "mask_rcnn_small", "--data", "in", "--batch-size", 2, "--mode", "eager")
DETECTOR += ("--min-size", 64, "--fpn-levels", "3,4", "--max-steps", 2, "--output", "run")


def records(output):
    return list(map(json.loads, output.splitlines()))


@pytest.mark.parametrize("flags", ["--ema-decay 0.9 --center-crop 0.8", "--amp O2 --loss-scale 8"])
def test_all_commands_agree_with_training(train, lamina_command, flags):
    write_colours(Path("photos/train"), 4)
    write_colours(Path("photos/val"), 3)
    shutil.move("photos/val/red/2.jpg", "photos/val/blue/mislabelled.jpg")
    _, trained, _ = train("--data", "photos", "--epochs", 8, "--output", "run", *flags.split())
    assert trained.endswith("top-1 accuracy: 88.89%\n")

    status, out, err = lamina_command("eval", "run/last.pt", "--data", "photos")
    assert out.splitlines()[-2:] == trained.splitlines()[-2:] and "eval: 100% [####" in err
    assert out.splitlines()[2:6] == [
        "class  images   recall  precision",
        "blue        4   75.00%    100.00%",
        "green       3  100.00%    100.00%",
        "red         2  100.00%     66.67%",
    ]
    assert Path("run/pictures/confusion.png").is_file()

    status, out, err = lamina_command("predict", "run", "photos/val/blue", "--json", "--workers", 1)
    answers = records(out)
    assert status == 0 and "predict: 100% [####" in err
    assert [each["class"] for each in answers] == ["blue", "blue", "blue", "red"]
    assert answers[0]["file"] == "photos/val/blue/0.jpg"

    assert "f32[N,3,32,32]" in lamina_command("compile", "run", "-o", "net.lamina")[2]
    images = json.loads(Path("run/description.json").read_text())["preprocessing"]
    side = int(32 / images["center_crop"])
    picture = Image.open(answers[0]["file"]).resize((side, side), Image.Resampling.BILINEAR)
    pixels = np.asarray(picture)[side // 2 - 16 :, side // 2 - 16 :][:32, :32] / 255
    batch = ((pixels - images["mean"]) / images["std"]).transpose(2, 0, 1)[None].astype("f")
    score = lamina.load_program("net.lamina")(batch).softmax(1).max().item()
    assert score == pytest.approx(answers[0]["score"], abs=1e-3 if "amp" in flags else 1e-5)


def test_eval_never_counts_the_images_that_were_trained_on(train, lamina_command):
    write_colours(Path("photos"), 7)
    train("--data", "photos", "--max-steps", 1, "--mode", "eager", "--output", "run")
    shutil.copytree("photos", "copy")
    write_colours(Path("new"), 2, ["red"])

    def data(*flags):
        _, out, err = lamina_command("eval", "run", "--mode", "eager", *flags)
        return out.splitlines()[1] if out else err

    assert data().startswith("data: 3 images, one in 10 of the training images")
    assert data("--data", "copy").startswith("data: 3 images, one in 10")
    assert data("--data", "new") == "data: 2 images, all of 'new'"
    assert data("--val-folder", "copy") == "data: 21 images, 'copy'"
    shutil.move("new/red", "new/pink")
    assert "classes that the run lacks: pink" in data("--data", "new")
    Path("photos/red/0.jpg").unlink()
    assert "have changed since the run" in data()


def test_predict_goes_on_after_a_damaged_image_and_keeps_names_as_text(train, lamina_command):
    train("--max-steps", 1, "--mode", "eager", "--output", "run")
    write_colours(Path("photos"), 2, ["red"])
    shutil.move("photos/red/1.jpg", "photos/red/\x1b[2J\n.jpg")
    Path("photos/red/bad.jpg").write_bytes(b"no image")
    status, out, err = lamina_command("predict", "run", "photos", "--batch-size", 1)
    assert [line.split("\t")[0] for line in out.splitlines()] == [
        r"photos/red/\x1b[2J\n.jpg",
        "photos/red/0.jpg",
    ]
    assert status == 1 and "'photos/red/bad.jpg' is in no known format" in err
    assert "no file or folder 'typo'" in lamina_command("predict", "run", "typo")[2]
    assert "for detectors" in lamina_command("predict", "run", "photos", "--draw", "x")[2]


def test_a_classifier_of_version_1_is_rebuilt_with_its_average(lamina_command):
    Path("run").mkdir()
    shutil.copy(VERSION_1, "run/last.pt")
    assert lamina_command("eval", "run")[1].endswith("top-1 accuracy: 100.00%\n")
    image, label = datasets.IDX("stripes", train=False)[1]
    Image.fromarray(image).save("image.png")
    assert records(lamina_command("predict", "run", "image.png", "--json")[1])[0]["class"] == str(
        label
    )
    assert lamina_command("compile", "run", "-o", "net.lamina")[0] == 0
    weight = lamina.load_program("net.lamina").state_dict()["0.weight"]
    assert weight.equal(lamina.load(VERSION_1)["ema"]["0.weight"])
    shutil.rmtree("stripes")
    assert "give the size with --image-size" in lamina_command("predict", "run", "image.png")[2]
    assert lamina_command("predict", "run", "image.png", "--image-size", 32)[0] == 0


@pytest.fixture
def detector(train):
    """A run in `run`, and what it printed."""
    write_scenes(Path("in"), Path("in/objects.json"), True, 6)
    status, out, err = train(*DETECTOR, "--ema-decay", 0.5)
    assert status == 0, err
    return out


@pytest.mark.parametrize("version", [1, 2])
def test_a_detector_is_rebuilt_with_its_levels_and_sizes(detector, version):
    content = lamina.load("run/best.pt")
    if version == 1:
        del content["description"], content["loader"]
        lamina.save(content | {"lamina_train_version": 1}, "run/best.pt")
    expected = models.mask_rcnn_small(
        num_classes=11, fpn_levels=[3, 4], min_size=64, max_size=106, weights=content["ema"]
    )
    images = [datasets.DigitScenes()[0][0]]
    for model in (
        saved_run.read(Path("run")).model(),
        models.mask_rcnn_small(weights="run/best.pt"),
    ):
        lamina.testing.assert_close(model.eval()(images), expected.eval()(images), rtol=0, atol=0)


def test_a_detector_is_evaluated_and_draws_what_it_finds(detector, lamina_command):
    _, out, err = lamina_command("eval", "run", "--mode", "eager")
    assert out.splitlines()[-4:] == detector.splitlines()[-4:], err
    assert out.splitlines()[2].split("  ")[:3] == ["class", "objects", "box AP50"]
    flags = ("--mode", "eager", "--json", "--min-score", 0.05, "--draw", "in/drawn")
    for _ in range(2):  # The second time, the pictures are among the images.
        answers = records(lamina_command("predict", "run", "in", *flags)[1])
        assert [each["picture"] for each in answers] == [f"in/drawn/{i}.jpg.png" for i in range(6)]
    image = lamina.vision.transforms.functional.to_tensor(Image.open("in/0.jpg"))
    (found,) = saved_run.read(Path("run")).model()([image])
    first = answers[0]["objects"][0]
    assert first["box"] == pytest.approx(found["boxes"][0].tolist(), abs=0.01)
    assert (first["category_id"], first["mask"]["size"]) == (found["labels"][0], [*image.shape[1:]])


def test_a_detector_compiles_to_a_program(detector, lamina_command):
    status, _, err = lamina_command("compile", "run", "-o", "net.lamina")
    assert status == 0, err
    model = saved_run.read(Path("run")).model()
    program, scene = lamina.load_program("net.lamina"), datasets.DigitScenes()[0][0]
    for height, width in [(60, 60), (40, 60), (60, 10)]:
        batch = model.transform.batch([scene[:, :height, :width]])
        with lamina.no_grad():
            expected = model(batch).scores
        found = program(batch.images, batch.sizes)
        lamina.testing.assert_close(found["scores"], expected, rtol=1e-3, atol=1e-4)
    Path("empty").mkdir()
    assert "not the folder of a run" in lamina_command("compile", "empty")[2]


def test_objects_are_matched_across_classes():
    def thing(label, x, **more):
        return {"category_id": label, "bbox": [x, 0, 9, 9], "iscrowd": 0, "score": 0.9} | more

    truth = [thing(1, 0), thing(2, 20), thing(3, 40, iscrowd=1)]
    found = [thing(1, 0, score=0.6), thing(2, 1), thing(3, 40), thing(2, 20, score=0.1)]
    assert average_precision.matched_labels(truth, found) == [[1, 2], [0, 1], [2, 0]]
    assert average_precision.matched_labels([], found[:1]) == [[0, 1]]


def test_the_confusion_matrix_keeps_the_classes_with_the_most_mistakes():
    pairs = np.array([[i, i] for i in range(1000)] + [[999, 500]] * 3)
    labels, counts = confusion.matrix(pairs)
    assert labels[-2:] == [500, 999] and counts[-2:, -2:].tolist() == [[1, 0], [3, 1]]
    assert confusion.draw(pairs, ["two\nlines" * 9] * 1000).shape[0] < 2000
    assert confusion.draw(pairs[:0], ["background"]).ndim == 3
