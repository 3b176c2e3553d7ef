"""Reading image files as cameras, scanners and editors write them."""

import contextlib
import os
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamina._extras import needed_for

if TYPE_CHECKING:
    from PIL.Image import Image

IMG_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".ppm", ".bmp", ".pgm"),
    *(".tif", ".tiff", ".webp", ".gif", ".avif"),
)

# Resampling and sharpening leave some floats above white.
_OVERSHOOT = 2
_BITS_TAG = 0x0102
_ORIENTATION_TAG = 0x0112
# What undoes each of EXIF's orientations.
_TRANSPOSITIONS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def default_loader(path: str | os.PathLike[str], *, upright: bool = True) -> "Image":
    """The file's image in RGB, turned as its EXIF data says unless `upright` is false.

    Grey, palette, CMYK, 16-bit and float images are converted. As in torchvision, alpha is dropped.
    A file that cannot be decoded raises an `OSError` that names it.
    """
    with needed_for("reading an image"):
        from PIL import Image, UnidentifiedImageError

    with open(path, "rb") as file:
        try:
            image: Image.Image = Image.open(file)
            image.load()
        except UnidentifiedImageError:
            cause = "in no known format" if os.fstat(file.fileno()).st_size else "empty"
            raise OSError(f"the image '{os.fspath(path)}' is {cause}") from None
        except Image.DecompressionBombError as error:
            raise OSError(f"the image '{os.fspath(path)}' is too large: {error}") from None
        except Exception as error:  # Pillow's decoders raise many kinds.
            raise OSError(f"the image '{os.fspath(path)}' is damaged: {error}") from error
        transposition = _transposition(image) if upright else None
    if image.mode.startswith("I"):  # Pillow would clip at 255.
        pixels = np.asarray(image).clip(0)
        image = Image.fromarray((pixels >> (_depth_of(image, pixels) - 8)).astype(np.uint8))
    elif image.mode == "F":  # Pillow takes 255 for white, but files mostly have 1.
        image = Image.fromarray(_bytes_of(np.asarray(image), os.fspath(path)))
    elif image.mode == "P":  # Pillow warns if a palette's alpha is dropped in one step.
        image = image.convert("RGBA")
    if image.mode != "RGB":
        image = image.convert("RGB")
    if transposition is None:
        return image
    turned = image.transpose(Image.Transpose[transposition])
    turned.info.pop("exif", None)  # It must not be turned again.
    return turned


def _depth_of(image: "Image", pixels: NDArray[np.integer]) -> int:
    """The bits of white. A TIFF of 32 bits mostly holds a narrower image that a program widened."""
    if image.mode == "I" and image.format == "TIFF" and image.tag_v2[_BITS_TAG] == (32,):  # type: ignore[attr-defined]
        return next((bits for bits in (8, 16) if pixels.max() < 2**bits), 31)
    return 16


def _bytes_of(floats: NDArray[np.float32], name: str) -> NDArray[np.uint8]:
    floats = np.nan_to_num(floats).clip(0)
    for white in (1, 255):
        if floats.max() <= _OVERSHOOT * white:
            return ((floats * (255 / white)).clip(0, 255).round()).astype(np.uint8)
    raise OSError(f"the image '{name}' has floats up to {floats.max():g}; white must be 1 or 255")


def _transposition(image: "Image") -> str | None:
    with contextlib.suppress(Exception):  # Broken EXIF data is common, and the pixels are fine.
        return _TRANSPOSITIONS.get(image.getexif().get(_ORIENTATION_TAG, 1))
    return None
