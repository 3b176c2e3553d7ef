"""Faster ways to the very same bytes, for images as a loader's workers meet them.

Each function gives None if the image or the processor does not suit it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import lamina
from lamina import _C, Tensor
from lamina.vision.transforms.functional._images import Picture

# The top, the left, the height and the width.
type Box = tuple[int, int, int, int]

_FILTERS = ("bilinear", "bicubic")
# Pillow resizes the height first if that is more than so many times the width.
_TALLEST = 100


def _pixels(image: Picture) -> NDArray[Any] | None:
    """The memory of an RGB image of Pillow, as `[H, W, 4]`."""
    from PIL import Image

    if not (_C.images.is_available and image.mode == "RGB" and hasattr(image, "__arrow_c_array__")):
        return None
    image.load()
    # The export assumes memory that is Pillow's own, with no gaps between the rows.
    alignment = Image.core.get_alignment()  # type: ignore[attr-defined]
    if image.readonly or not min(image.size) or alignment > 4:
        return None
    try:
        _, capsule = image.__arrow_c_array__()
    except ValueError:  # A large image lies in several blocks.
        return None
    return _C.images.from_arrow(capsule, image.height, image.width)


def planes(image: Picture) -> Tensor | None:
    """An image of Pillow as bytes `[C, H, W]`."""
    pixels = _pixels(image)
    return None if pixels is None else lamina.from_numpy(_C.images.unpack(pixels, 3))


def resized_picture(image: Picture, box: Box, size: tuple[int, int], mode: str) -> Picture | None:
    """What Pillow makes of the part `box` when it resizes that to a height and a width."""
    from PIL import Image

    top, left, height, width = box
    is_inside = 0 <= top < top + height <= image.height and 0 <= left < left + width <= image.width
    is_usual = is_inside and height <= _TALLEST * width and min(size) > 0 and mode in _FILTERS
    is_whole = all(isinstance(each, int) for each in (*box, *size))
    if not (is_usual and is_whole) or (pixels := _pixels(image)) is None:
        return None
    part = pixels[top : top + height, left : left + width]
    resized = _C.images.resize(part, *size, mode == "bicubic", True)
    result = Image.frombytes("RGB", size[::-1], resized.data, "raw", "RGBX")
    result.info = image.info.copy()
    return result


def resized_bytes(images: Tensor, size: tuple[int, int], mode: str) -> Tensor | None:
    """What `interpolate` makes of bytes `[N, C, H, W]` on the CPU, with antialiasing."""
    is_usual = images.numel() and images.shape[1] <= 4 and min(size) > 0 and mode in _FILTERS
    if _C.is_tracing() or not (_C.images.is_available and is_usual):
        return None
    results = []
    for image in images.numpy():
        pixels = _C.images.pack(image if image.strides[2] == 1 else image.copy())
        resized = _C.images.resize(pixels, *size, mode == "bicubic", False)
        results.append(_C.images.unpack(resized, len(image)))
    return lamina.from_numpy(np.stack(results))
