"""Resizing, cropping, padding, flipping and erasing."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

import lamina
import lamina.nn.functional as F
from lamina import Tensor
from lamina.vision.transforms.functional import _native
from lamina.vision.transforms.functional._conversion import brightest
from lamina.vision.transforms.functional._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    Size,
    as_mode,
    get_dimensions,
    is_tensor,
    pair,
    per_channel,
    pillow_fill,
    pillow_filter,
)

__all__ = [
    "center_crop",
    "crop",
    "erase",
    "five_crop",
    "hflip",
    "pad",
    "resize",
    "resized_crop",
    "ten_crop",
    "vflip",
]

_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def as_float_batch(function: Callable[[Tensor], Tensor], img: Tensor) -> Tensor:
    """Applies a function of floats `[N, C, H, W]`, and returns to the image's rank and dtype."""
    batch = img.reshape(-1, *get_dimensions(img))
    result = function(batch if img.is_floating_point() else batch.float())
    if not img.is_floating_point():
        result = result.round()
        # A bicubic filter overshoots.
        result = result if img.dtype.is_signed else result.clamp(0, brightest(img))
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])


def _target_size(height: int, width: int, size: Size, max_size: int | None) -> tuple[int, int]:
    if isinstance(size, Sequence) and len(size) == 2:
        if max_size is not None:
            raise ValueError("max_size needs a size that is one number, the shorter side")
        return size[0], size[1]
    short = pair(size, "size")[0]
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"max_size must be more than size, but they are {max_size} and {short}")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def resize(
    img: Picture,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resizes to `(height, width)`, or so that the shorter side is `size`.

    In that case, the longer side is at most `max_size`. Pillow's images are always antialiased.
    """
    return resized(img, None, size, interpolation, max_size, antialias, keeps_bytes=False)


def resized(
    img: Picture,
    box: _native.Box | None,
    size: Size,
    interpolation: Interpolation,
    max_size: int | None,
    antialias: bool | None,
    keeps_bytes: bool,
) -> Picture:
    """`resize` of the part `box`. Unless it `keeps_bytes`, they go through floats."""
    _, height, width = get_dimensions(img)
    part = box or (0, 0, height, width)
    target, mode = _target_size(*part[2:], size, max_size), as_mode(interpolation).value
    if target != part[2:] and not is_tensor(img):
        picture = _native.resized_picture(img, part, target, mode)
        if picture is not None:
            return picture
    img = img if box is None else crop(img, *box)
    if target == part[2:]:
        return img
    if not is_tensor(img):
        return img.resize(target[::-1], pillow_filter(interpolation))
    smooths = bool(antialias) and mode in ("bilinear", "bicubic")
    interpolate = functools.partial(F.interpolate, size=target, mode=mode, antialias=smooths)
    if keeps_bytes and img.dtype is lamina.uint8 and img.device.type == "cpu":
        batch = img.reshape(-1, *get_dimensions(img))
        result = _native.resized_bytes(batch, target, mode) if smooths else None
        result = interpolate(batch) if result is None else result.to(img.device)
        return result.reshape(*img.shape[:-2], *target)
    return as_float_batch(interpolate, img)


def _sides(padding: Size) -> tuple[int, int, int, int]:
    sides = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"padding must be 1, 2 or 4 numbers, but got {padding}")
    left, top, right, bottom = sides * (4 // len(sides))
    return left, top, right, bottom


def pad(img: Picture, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Pads all sides, `(left and right, top and bottom)`, or `(left, top, right, bottom)`.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". A negative amount crops.
    """
    if padding_mode not in _PADDING_MODES:
        raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got {padding_mode!r}")
    left, top, right, bottom = _sides(padding)
    channels, height, width = get_dimensions(img)
    if padding_mode != "constant":
        rows, columns = (
            _sources(height, top, bottom, padding_mode),
            _sources(width, left, right, padding_mode),
        )
        if is_tensor(img):
            return img[..., rows, :][..., columns]
        padded = img.resize((len(columns), len(rows)), 0)  # It keeps the mode and the palette.
        pixels = np.asarray(img)[rows][:, columns]
        padded.frombytes((np.packbits(pixels, 1) if img.mode == "1" else pixels).tobytes())
        return padded
    if not is_tensor(img):
        padded = img.crop((-left, -top, width + right, height + bottom))
        padded.paste(pillow_fill(img, fill), (0, 0, *padded.size))
        padded.paste(img, (left, top))
        return padded
    sides, values = (left, right, top, bottom), per_channel(fill, channels)
    if len(set(values)) == 1:
        return F.pad(img, sides, value=values[0])
    planes = zip(img.unbind(-3), values, strict=True)
    return lamina.stack([F.pad(plane, sides, value=value) for plane, value in planes], -3)


def _sources(length: int, before: int, after: int, mode: str) -> list[int]:
    """For each position along a padded side, the one that it is copied from."""
    kept = np.arange(max(-before, 0), length - max(-after, 0))
    sources: list[int] = np.pad(kept, (max(before, 0), max(after, 0)), mode).tolist()  # type: ignore[call-overload]
    return sources


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A rectangle of the image. What lies outside is zero."""
    if not is_tensor(img):
        return img.crop((left, top, left + width, top + height))
    below, beside = top + height - img.shape[-2], left + width - img.shape[-1]
    margins = [max(amount, 0) for amount in (-left, beside, -top, below)]
    if any(margins):
        img, top, left = F.pad(img, margins), max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def center_crop(img: Picture, output_size: Size) -> Picture:
    """The middle of the image, padded with zeros if the image is too small."""
    sizes = pair(output_size, "output_size")
    top, left = (
        round((whole - part) / 2) if part <= whole else -((part - whole) // 2)
        for whole, part in zip(get_dimensions(img)[1:], sizes, strict=True)
    )
    return crop(img, top, left, *sizes)


def resized_crop(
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
    return resized(img, box, size, interpolation, None, antialias, keeps_bytes=False)


def five_crop(img: Picture, size: Size) -> tuple[Picture, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    (height, width), (_, *whole) = pair(size, "size"), get_dimensions(img)
    if height > whole[0] or width > whole[1]:
        raise ValueError(f"a crop of {[height, width]} does not fit in an image of {whole}")
    corners = [(top, left) for top in (0, whole[0] - height) for left in (0, whole[1] - width)]
    return *(crop(img, *corner, height, width) for corner in corners), center_crop(img, size)


def ten_crop(img: Picture, size: Size, vertical_flip: bool = False) -> tuple[Picture, ...]:
    """`five_crop` of the image, and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: Picture) -> Picture:
    """Swaps left and right."""
    return img.flip(-1) if is_tensor(img) else img.transpose(0)


def vflip(img: Picture) -> Picture:
    """Swaps top and bottom."""
    return img.flip(-2) if is_tensor(img) else img.transpose(1)


def erase(
    img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Tensor:
    """Writes `v` over the rectangle of `h` by `w` whose corner is at row `i` and column `j`."""
    if not is_tensor(img):
        raise TypeError("only a tensor can be erased; use ToTensor first")
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img
