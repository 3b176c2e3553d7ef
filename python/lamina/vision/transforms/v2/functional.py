"""The same functions, but bytes are resized as torchvision's second version does it."""

# ruff: noqa: F403
from lamina.vision.transforms.functional import *
from lamina.vision.transforms.functional._images import (
    Interpolation,
    InterpolationMode,
    Picture,
    Size,
)
from lamina.vision.transforms.functional._sizing import resized


def resize(  # type: ignore[no-redef]
    img: Picture,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resizes to `(height, width)`, or so that the shorter side is `size`.

    Bytes on the CPU are rounded after each of the two directions, as Pillow's images are.
    """
    return resized(img, None, size, interpolation, max_size, antialias, keeps_bytes=True)


def resized_crop(  # type: ignore[no-redef]
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """`crop`, and then `resize`."""
    box = top, left, height, width
    return resized(img, box, size, interpolation, None, antialias, keeps_bytes=True)
