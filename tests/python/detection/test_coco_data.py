import os
import unicodedata

import numpy as np
import pytest
from PIL import Image

from lamina._cli.data import scene_sets
from lamina._cli.data.splits import Source
from lamina._cli.inference import average_precision
from lamina.vision.datasets import CocoDetection, CocoInstances, DigitScenes
from lamina.vision.ops import masks_to_boxes
from tests.python.detection import coco_files

BOXES = [[1, 1, 4, 3], [5, 0, 6, 4], [6, 4, 8, 6]]


def assert_is_the_sample(dataset):
    image, target = dataset[0]
    np.testing.assert_allclose(image.numpy() * 255, [np.arange(48).reshape(6, 8)] * 3, rtol=1e-6)
    assert target["boxes"].tolist() == BOXES
    assert target["labels"].tolist() == [2, 1, 1]
    for mask, (x1, y1, x2, y2) in zip(target["masks"].numpy(), BOXES, strict=True):
        assert mask[y1:y2, x1:x2].all()
        assert mask.sum() == (x2 - x1) * (y2 - y1)
    assert [each["area"] for each in dataset.annotations(0)] == [6, 4, 4, 6]
    assert [each["iscrowd"] for each in dataset.annotations(0)] == [0, 0, 0, 1]


def edited(folder, listing, position, changes):
    described = coco_files.content()
    entry = described[listing][position]
    described[listing][position] = {k: v for k, v in (entry | changes).items() if v is not ...}
    return CocoInstances(folder, coco_files.write(folder, described))


def test_instances_leave_out_crowds_and_keep_empty_images(tmp_path):
    dataset = CocoInstances(tmp_path, coco_files.write(tmp_path))
    assert_is_the_sample(dataset)
    assert dataset.classes == ["background", "cat", "dog"]
    empty = dataset[1][1]
    assert [empty[key].shape for key in ("boxes", "labels", "masks")] == [(0, 4), (0,), (0, 5, 4)]
    assert empty["image_id"] == 9


def test_coco_detection_gives_what_torchvision_does(tmp_path, capsys):
    dataset = CocoDetection(tmp_path, coco_files.write(tmp_path), target_transform=tuple)
    image, annotations = dataset[0]
    assert (image.mode, image.size) == ("RGB", (8, 6))
    assert annotations == tuple(coco_files.content()["annotations"])
    assert (dataset.ids, dataset[1][1], dataset.coco.cats[18]["name"]) == ([7, 9], (), "dog")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert_is_the_sample(CocoInstances(tmp_path, coco_files.write(tmp_path, encoding=encoding)))


@pytest.mark.parametrize(
    ("listing", "position", "changes"),
    [
        ("images", 1, {"id": "7", "width": "8", "height": 6.0}),
        ("images", 1, {"width": ..., "height": None}),
        ("images", 1, {"file_name": "C:\\Users\\me\\café.png"}),
        ("images", 1, {"file_name": unicodedata.normalize("NFD", "café.png")}),
        ("annotations", 0, {"image_id": 7.0, "category_id": "18", "id": 2}),
        ("annotations", 0, {"bbox": ..., "area": ..., "iscrowd": ..., "id": ...}),
        ("annotations", 1, {"bbox": [], "area": 0, "iscrowd": False}),
        ("annotations", 0, {"bbox": [0, 0, 0, 0], "area": "0"}),
        ("annotations", 0, {"bbox": [1, 1, 3, 0], "area": -6}),
        ("annotations", 1, {"bbox": [0, 0, 0, 0], "area": -4.0}),
        ("annotations", 0, {"bbox": ["4", "3", -3, -2]}),
        ("annotations", 2, {"bbox": [6, 4, 9, 9]}),
        ("annotations", 0, {"segmentation": [1, 1, 4, 1, 4, 3, 1, 3]}),
        ("annotations", 0, {"segmentation": [[[1, 1], [4, 1], [4, 3], [1, 3]]]}),
        ("annotations", 0, {"segmentation": [[0, 0, 5, 5], [], [1, 1, 4, 1, 4, 3, 1, 3]]}),
        ("annotations", 3, {"iscrowd": True}),
    ],
)
def test_other_ways_to_say_the_same(tmp_path, listing, position, changes):
    assert_is_the_sample(edited(tmp_path, listing, position, changes))


@pytest.mark.parametrize(
    ("listing", "changes", "message"),
    [
        ("images", {"id": 9}, "two of its images have the id 9"),
        ("images", {"file_name": ...}, r"images\[1\]: it has no 'file_name'"),
        ("images", {"width": 16, "height": 12}, "is 8 wide and 6 high, but"),
        ("annotations", {"image_id": 8}, r"annotations\[1\]: its image_id is 8"),
        ("annotations", {"category_id": 1}, "none of the categories"),
        ("annotations", {"bbox": [1, 2, 3]}, "'bbox' must be"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "finite numbers, but has NaN"),
        ("annotations", {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "has 7 numbers"),
        ("annotations", {"segmentation": [[0, 0, 1e12, 0, 0, 5]]}, "id 2: .* far outside"),
        ("annotations", {"segmentation": {"size": [6, 8], "counts": [9, 99]}}, "covers 108"),
        ("annotations", {"segmentation": {"size": [8, 6], "counts": [48]}}, r"size \[8, 6\]"),
        ("annotations", {"segmentation": {"size": [6, 8], "counts": "X12"}}, "RLE is damaged"),
    ],
)
def test_a_mistake_is_named(tmp_path, listing, changes, message):
    with pytest.raises(ValueError, match=message) as error:
        edited(tmp_path, listing, 1, changes)[0]
    assert "objects.json" in str(error.value)


def test_files_that_are_no_data_set(tmp_path):
    for text, message in [('{"images": [', "not valid JSON.*line 1"), ("[]", "not a COCO")]:
        (tmp_path / "a.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            CocoDetection(tmp_path, tmp_path / "a.json")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iscrowd": 1}, "4 are crowds"),
        ({"bbox": [8, 0, 2, 2]}, "1 are crowds .* 3 have no area"),
        ({"bbox": [0, 0, 0, 0], "segmentation": [[1, 1, 2, 1, 3, 1]]}, "3 have no area"),
    ],
)
def test_a_file_with_nothing_to_train_on(tmp_path, changes, message):
    described = coco_files.content()
    described["annotations"] = [each | changes for each in described["annotations"]]
    with pytest.raises(ValueError, match=f"no object to train on .*{message}"):
        CocoInstances(tmp_path, coco_files.write(tmp_path, described))


def test_a_namesake_never_stands_in_for_a_missing_image(tmp_path):
    (tmp_path / "night").mkdir()
    for name in ("night/café.png", "D:/data/night/café.png", "elsewhere/empty.png"):
        dataset = edited(tmp_path, "images", 1, {"file_name": name})
        with pytest.raises(FileNotFoundError, match=f"'{name}', which is not in"):
            dataset[0]
        assert dataset[1][0].shape == (3, 5, 4)


def test_a_box_without_area_is_left_out(tmp_path):
    dataset = edited(tmp_path, "annotations", 0, {"bbox": [8, 1, 3, 2]})
    assert dataset[0][1]["boxes"].tolist() == BOXES[1:]


@pytest.mark.parametrize(("name", "read"), [(" che\u0300vre ", "chèvre"), (None, "18"), (0, "0")])
def test_the_name_of_a_category(tmp_path, name, read):
    assert edited(tmp_path, "categories", 0, {"name": name}).classes[2] == read


def test_objects_without_masks(tmp_path):
    with pytest.warns(UserWarning, match="1 of 3 objects have no mask"):
        assert_is_the_sample(edited(tmp_path, "annotations", 0, {"segmentation": []}))
    described = coco_files.content()
    for annotation in described["annotations"]:
        del annotation["segmentation"]
    file = coco_files.write(tmp_path, described)
    assert list(CocoInstances(tmp_path, file, masks=False)[0][1]) == ["boxes", "labels", "image_id"]
    with pytest.raises(ValueError, match="boxes but no masks"):
        CocoInstances(tmp_path, file)


@pytest.mark.parametrize("is_described_upright", [True, False])
def test_the_described_size_says_whether_exif_rotation_counts(tmp_path, is_described_upright):
    dataset = CocoInstances(tmp_path, coco_files.write(tmp_path))
    image, exif = Image.open(tmp_path / "café.png"), Image.Exif()
    exif[0x0112] = 6
    stored = image.transpose(Image.Transpose.ROTATE_90) if is_described_upright else image.copy()
    stored.save(tmp_path / "café.png", exif=exif)
    assert_is_the_sample(dataset)


def test_held_out_labels_follow_the_names_in_training(tmp_path):
    file = coco_files.write(tmp_path)
    dataset = CocoInstances(tmp_path, file, categories={1: "dog", 2: "bird", 3: "cat"})
    assert dataset[0][1]["labels"].tolist() == [1, 3, 3]
    with pytest.raises(ValueError, match="category 'cat' with id 0"):
        CocoInstances(tmp_path, file, categories={1: "dog"})


@pytest.mark.parametrize(
    ("file", "images"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
        ("{}.JSON", "images/{}"),
    ],
)
def test_the_usual_layouts_are_found(tmp_path, file, images):
    for split, count in (("train", 3), ("val", 2), ("test", 1)):
        folder, path = tmp_path / images.format(split), tmp_path / file.format(split)
        coco_files.write_scenes(folder, path, split == "train", count)
        path.with_name("._" + path.name).touch()
        path.with_name(f"captions_{split}.json").touch()
    sets = scene_sets.load(Source(str(tmp_path)), masks=True)
    assert [(each.root, len(each)) for each in (sets.train, sets.held_out)] == [
        (tmp_path / images.format("train"), 3),
        (tmp_path / images.format("val"), 2),
    ]


def test_a_lone_file_is_split_and_a_missing_image_is_found_at_once(tmp_path):
    coco_files.write_scenes(tmp_path / "images", tmp_path / "result.json", True, 7)
    sets = scene_sets.load(Source(str(tmp_path)), masks=True)
    assert (sets.train.ids, sets.held_out.ids) == ([1, 2, 3, 4, 6], [0, 5])
    os.remove(tmp_path / "images" / "4.jpg")
    with pytest.raises(FileNotFoundError, match=r"lacks 1 of the 7 images .* '4\.jpg'"):
        scene_sets.load(Source(str(tmp_path / "result.json")), masks=True)


def test_average_precision_ignores_what_is_found_in_a_crowd(tmp_path):
    dataset = CocoInstances(tmp_path, coco_files.write(tmp_path))
    dog, cat, other_cat, crowd = (each | {"score": 0.5} for each in dataset.annotations(0))
    in_crowd = crowd | {"iscrowd": 0, "score": 0.9}

    def measure(*found):
        truth = [dataset.annotations(0), []]
        by_class = average_precision.by_class(dataset, truth, [found, []], masks=True)
        return average_precision.means(by_class)

    names = ["mask AP", "mask AP50", "box AP", "box AP50"]
    assert measure(in_crowd, dog, cat, other_cat) == pytest.approx(dict.fromkeys(names, 1))
    assert measure(dog) == pytest.approx(dict.fromkeys(names, 0.5))
    assert measure() == dict.fromkeys(names, 0)


def test_scenes_vary_and_their_boxes_fit_their_masks():
    scenes = DigitScenes(length=30)
    samples = list(scenes)
    assert len({image.shape for image, _ in samples}) > 20
    assert {0, 1, 2, 3} <= {len(target["labels"]) for _, target in samples}
    for i, (image, target) in enumerate(samples):
        assert image.shape[1:] == scenes.size(i) == target["masks"].shape[1:]
        tight = masks_to_boxes(target["masks"]).numpy() + np.array([0, 0, 1, 1])
        np.testing.assert_array_equal(target["boxes"].numpy(), tight)
    assert scenes[3][0].equal(samples[3][0])
    assert DigitScenes(train=False).size(3) != scenes.size(3)
