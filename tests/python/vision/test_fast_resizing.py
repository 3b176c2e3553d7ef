"""The native resizing and unpacking give the bytes of the general ways, at any size."""

import numpy as np
import pytest
from PIL import Image

import lamina
import lamina.nn.functional as F
from lamina.vision.transforms import InterpolationMode, functional, v2
from lamina.vision.transforms.functional import _native

MODES = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (230, 97, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


def cases(count):
    """Boxes and sizes: the extremes, and then random ones."""
    yield from [((0, 0, 230, 97), (1, 1)), ((5, 5, 1, 1), (9, 6)), ((0, 3, 230, 2), (7, 5))]
    yield from [((1, 2, 30, 40), (30, 9)), ((1, 2, 30, 40), (61, 40))]
    random = np.random.default_rng(1)
    for _ in range(count):
        top, left = random.integers([230, 97]).tolist()
        height, width = random.integers(1, [231 - top, 98 - left]).tolist()
        yield (top, left, height, width), tuple(random.integers(1, 120, 2).tolist())


@pytest.mark.parametrize("mode", MODES)
def test_pictures_are_resized_as_by_pillow(mode):
    for box, size in [*cases(200), ((-3, 90, 20, 20), (8, 8))]:
        top, left, height, width = box
        part = PHOTO.crop((left, top, left + width, top + height))
        resized = functional.resized_crop(PHOTO, *box, size, InterpolationMode(mode))
        assert resized == part.resize(size[::-1], MODES[mode])


@pytest.mark.parametrize("mode", MODES)
def test_tensors_are_resized_as_by_interpolate(mode):
    images = lamina.tensor(RANDOM.integers(0, 256, (2, 5, 97, 230), np.uint8)).mT
    for number, (box, size) in enumerate(cases(5)):
        some = images[:, : 1 + number % 5]
        expected = F.interpolate(functional.crop(some, *box), size, mode=mode, antialias=True)
        assert v2.functional.resized_crop(some, *box, size, InterpolationMode(mode)).equal(expected)


@pytest.mark.skipif(not lamina._C.images.is_available, reason="the processor lacks AVX2")
def test_a_decoded_file_takes_the_fast_way(tmp_path):
    PHOTO.save(tmp_path / "photo.jpg", comment=b"kept")
    with Image.open(tmp_path / "photo.jpg") as photo:
        resized = _native.resized_picture(photo, (0, 0, 230, 97), (9, 8), "bilinear")
        assert (resized.size, resized.info["comment"]) == ((8, 9), b"kept")
        np.testing.assert_array_equal(_native.planes(photo).permute(1, 2, 0), photo)


def test_an_image_in_several_blocks_of_memory():
    image = Image.new("RGB", (2100, 2100), (1, 2, 3))
    assert functional.pil_to_tensor(image)[:, -1, -1].tolist() == [1, 2, 3]
    assert functional.resize(image, 2).getpixel((1, 1)) == (1, 2, 3)
