import os
import pickle
import tarfile
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps

from lamina.utils.data import DataLoader
from lamina.vision import transforms
from lamina.vision.datasets import CIFAR10, CIFAR100, FashionMNIST, ImageFolder, default_loader
from tests.python.vision import cifar_files
from tests.python.vision.idx_files import write_stripes
from tests.python.vision.image_files import write_colours

ORANGE = Image.new("RGB", (12, 8), (255, 153, 51))
GREY = Image.new("L", (12, 8), 100)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("a.JPG", ORANGE, (255, 153, 51)),
        ("a.Jpeg", ORANGE.convert("CMYK"), (255, 153, 51)),
        ("a.jpg", GREY, (100, 100, 100)),
        ("été 猫.PNG", ORANGE.convert("RGBA"), (255, 153, 51)),
        ("a.png", GREY.convert("LA"), (100, 100, 100)),
        ("a.png", ORANGE.convert("RGBA").quantize(), (255, 153, 51)),
        ("a.png", Image.new("I;16", (12, 8), 100 * 257), (100, 100, 100)),
        ("a.tif", Image.new("I;16B", (12, 8), 100 * 257), (100, 100, 100)),
        ("a.tif", Image.new("F", (12, 8), 100 / 255), (100, 100, 100)),
        ("a.tif", GREY.convert("I"), (100, 100, 100)),
        ("a.tif", Image.new("I", (12, 8), 100 * 257), (100, 100, 100)),
        ("a.tif", Image.new("I", (12, 8), 100 << 23), (100, 100, 100)),
        ("a.png", Image.new("I;16", (12, 8), 200), (0, 0, 0)),
        ("a.tif", GREY.convert("F"), (100, 100, 100)),
        ("a.bmp", Image.new("1", (12, 8), 1), (255, 255, 255)),
        ("a.gif", ORANGE, (255, 153, 51)),
        ("a.webp", ORANGE, (255, 153, 51)),
    ],
)
def test_every_kind_of_image_becomes_rgb(tmp_path, name, image, colour):
    (tmp_path / "class").mkdir()
    image.save(tmp_path / "class" / name)
    ((loaded, _),) = ImageFolder(tmp_path)
    assert (loaded.mode, loaded.size) == ("RGB", (12, 8))
    assert loaded.getpixel((5, 5)) == pytest.approx(colour, abs=3)


def test_floats_without_a_known_white_are_refused(tmp_path):
    Image.new("F", (2, 2), 4000).save(tmp_path / "a.tif")
    with pytest.raises(OSError, match=r"a\.tif' has floats up to 4000"):
        default_loader(tmp_path / "a.tif")


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_images_are_turned_upright(tmp_path, orientation, extension):
    path, exif = tmp_path / f"photo.{extension}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3) * 3).save(path, exif=exif)
    with Image.open(path) as stored:
        assert np.array_equal(default_loader(path), ImageOps.exif_transpose(stored))
    assert extension == "tif" or default_loader(path, upright=False).size == (6, 4)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\xff"])
def test_broken_exif_data_and_a_wrong_extension_do_no_harm(tmp_path, exif):
    ORANGE.save(tmp_path / "photo.png", "JPEG", exif=exif)
    assert default_loader(tmp_path / "photo.png").size == (12, 8)


def test_stray_files_are_passed_over(tmp_path):
    write_colours(tmp_path, 2)
    clean = ImageFolder(tmp_path).samples
    strays = ["labels.csv", "cover.jpg", "red/Thumbs.db", "red/._0.jpg", "red/0.jpg.txt"]
    strays += [".ipynb_checkpoints/a.jpg", "__MACOSX/red/._0.jpg", "red/@eaDir/0.jpg/small.jpg"]
    for name in strays:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("no image")
    (tmp_path / "red/loop").symlink_to(tmp_path)
    (tmp_path / "red/folder.jpg").mkdir()
    dataset = ImageFolder(
        tmp_path, transforms.Compose([transforms.Resize((4, 4)), transforms.ToTensor()])
    )
    assert dataset.samples == clean and dataset.class_to_idx == {"blue": 0, "green": 1, "red": 2}
    ((images, labels),) = DataLoader(dataset, 6, num_workers=1)
    assert images.mean((2, 3)).argmax(1).tolist() == (2 - labels).tolist() == [2, 2, 1, 1, 0, 0]


def test_accents_sort_alike_however_they_are_spelled(tmp_path):
    for form in ("NFC", "NFD"):
        for name in ("zèbre", "âne", "bœuf/dessous"):
            (folder := tmp_path / form / unicodedata.normalize(form, name)).mkdir(parents=True)
            ORANGE.save(folder / os.fsdecode(b"latin-1 \xe9.png"))
        dataset = ImageFolder(tmp_path / form)
        assert dataset.classes == ["bœuf", "zèbre", "âne"]
        assert [label for _, label in dataset] == [0, 1, 2]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"<html>404</html>", "in no known format"),
        (lambda data: data[:-100], "damaged: image file is truncated"),
    ],
)
def test_a_corrupt_image_is_named(tmp_path, spoil, cause):
    path = write_colours(tmp_path, 1) / "green/0.jpg"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(OSError, match=f"green/0.jpg' is {cause}"):
        ImageFolder(tmp_path)[1]


def test_missing_classes_and_images_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no subfolders"):
        ImageFolder(tmp_path)
    (write_colours(tmp_path, 1) / "black").mkdir()
    with pytest.raises(FileNotFoundError, match="no valid file for the classes black"):
        ImageFolder(tmp_path)
    chosen = ImageFolder(tmp_path, is_valid_file=lambda path: "/red/" in path, allow_empty=True)
    assert chosen.targets == [3]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("version", ["python 2", "binary", 2, 4, 5])
def test_cifar(tmp_path, version, packed):
    folder = cifar_files.write_cifar(tmp_path / "unpacked", version)
    name = f"cifar-10-{'binary' if version == 'binary' else 'python'}.tar.gz"
    with tarfile.open(tmp_path / name, "w:gz") as archive:
        archive.add(folder, folder.name)
    train, test = (CIFAR10(tmp_path if packed else folder.parent, train) for train in (True, False))
    assert (len(train), test.targets, test.classes) == (20, cifar_files.LABELS, cifar_files.CLASSES)
    image, label = train[6]
    assert (image.getpixel((3, 1)), label) == (tuple(cifar_files.PIXELS[2, 35::1024]), 1)


def test_cifar_100_has_the_fine_labels(tmp_path):
    (tmp_path / "fine_label_names.txt").write_text("a\nb\nc\n")
    (tmp_path / "test.bin").write_bytes(bytes([1, 2]) + bytes(3072))
    assert CIFAR100(tmp_path, train=False).targets == [2]
    (tmp_path / "meta").write_bytes(pickle.dumps({"fine_label_names": ["a", "b"]}))
    batch = {"data": cifar_files.PIXELS[:1], "coarse_labels": [0], "fine_labels": [1]}
    (tmp_path / "train").write_bytes(pickle.dumps(batch))
    assert CIFAR100(tmp_path).targets == [1]


def test_a_bad_cifar_file_is_named_and_runs_no_code(tmp_path):
    path = cifar_files.write_cifar(tmp_path) / "data_batch_3"
    for content in (path.read_bytes()[:-50], f"cos\nmkdir\n(V{tmp_path}/made\ntR.".encode()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="data_batch_3' is damaged"):
            CIFAR10(tmp_path)
    assert not (tmp_path / "made").exists()
    with pytest.raises(RuntimeError, match=r"has neither .* downloads nothing"):
        CIFAR100(tmp_path, download=True)


def test_mnist_as_torchvision_lays_it_out(tmp_path):
    write_stripes(tmp_path / "FashionMNIST/raw")
    dataset = FashionMNIST(tmp_path, train=False, download=True)
    image, label = dataset[2]
    assert (image.mode, image.size, dataset.classes[label]) == ("L", (9, 6), "Pullover")
    assert np.array_equal(image, dataset.data[2]) and len(dataset) == 12
