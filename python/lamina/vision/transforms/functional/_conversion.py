"""Between Pillow, NumPy and tensors, and between ranges of values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lamina
from lamina import Tensor
from lamina._extras import needed_for
from lamina.vision.transforms.functional import _native
from lamina.vision.transforms.functional._images import Picture, is_pillow

__all__ = ["convert_image_dtype", "normalize", "pil_to_tensor", "to_pil_image", "to_tensor"]

# Pillow's modes for bytes, by the number of channels. The first is the default.
_MODES = {1: ("L",), 2: ("LA",), 3: ("RGB", "YCbCr", "HSV"), 4: ("RGBA", "CMYK", "RGBX")}
# Those for one channel of a wider type.
_DEEP_MODES = {"uint16": ("I;16",), "int16": ("I;16",), "int32": ("I",), "float32": ("F",)}


def brightest(image: Tensor) -> int:
    """The value of white."""
    return _white_of(image.dtype)


def _white_of(dtype: lamina.dtype) -> int:
    return 1 if dtype.is_floating_point or dtype is lamina.bool else lamina.iinfo(dtype).max


def planes_of(pixels: NDArray[Any]) -> Tensor:
    """A copy of `[H, W, C]` or `[H, W]`, as `[C, H, W]`."""
    if pixels.ndim not in (2, 3):
        raise ValueError(f"an array must be [H, W] or [H, W, C], but is {list(pixels.shape)}")
    planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    return lamina.from_numpy(np.array(planes, pixels.dtype.newbyteorder("="), order="C"))


def pil_to_tensor(pic: Picture) -> Tensor:
    """A tensor `[C, H, W]` with the very values of an image of Pillow."""
    if not is_pillow(pic):
        raise TypeError(f"pic must be a PIL image, but got {type(pic).__name__}")
    if (planes := _native.planes(pic)) is not None:
        return planes
    return planes_of(np.asarray(pic.convert("L")) > 0 if pic.mode == "1" else np.asarray(pic))


def to_tensor(pic: Picture) -> Tensor:
    """`[C, H, W]` from an image of Pillow or an array `[H, W, C]`. Bytes become floats up to 1."""
    if isinstance(pic, np.ndarray):
        planes = planes_of(pic)
    elif is_pillow(pic):
        planes = pil_to_tensor(pic.convert("L") if pic.mode == "1" else pic)
    else:
        raise TypeError(f"pic must be a PIL image or an array, but got {type(pic).__name__}")
    if planes.dtype is lamina.uint8:
        planes = planes / 255
    return planes


def to_pil_image(pic: Tensor | NDArray[Any], mode: str | None = None) -> Picture:
    """An image of Pillow from a tensor `[C, H, W]` or an array `[H, W, C]`."""
    with needed_for("making a PIL image"):
        from PIL import Image

    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"pic must be a tensor or an array, but got {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"pic must have 2 or 3 dimensions, but has shape {list(pic.shape)}")
    if isinstance(pic, Tensor):
        pic = pic.float() if pic.dtype is lamina.bfloat16 else pic
        pic = (pic if pic.ndim == 2 else pic.permute(1, 2, 0)).detach().cpu().numpy()
    pixels = np.atleast_3d(pic)
    height, width, channels = pixels.shape
    if channels not in _MODES:
        raise ValueError(f"pic must have 1 to 4 channels, but has {channels}")
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    deep = _DEEP_MODES if channels == 1 else {}
    modes = {"uint8": _MODES[channels], **deep}.get(pixels.dtype.name)
    if modes is None:
        raise TypeError(f"Pillow has no image of {channels} channels of {pixels.dtype}")
    if mode is not None and mode not in modes:
        raise ValueError(f"mode must be one of {modes} for this image, but got {mode!r}")
    return Image.frombytes(mode or modes[0], (width, height), pixels.tobytes())


def convert_image_dtype(image: Tensor, dtype: lamina.dtype = lamina.float32) -> Tensor:
    """The image in another dtype, rescaled so that white stays white."""
    if not isinstance(image, Tensor):
        raise TypeError(f"image must be a tensor, but got {type(image).__name__}")
    if image.dtype is dtype:
        return image
    old, new = brightest(image), _white_of(dtype)
    scaled: Tensor
    if old == new:
        scaled = image
    elif dtype.is_floating_point:
        # White may be beyond the range of a half.
        wide = dtype if old <= 0xFF else lamina.promote_types(dtype, lamina.float32)
        scaled = image.to(wide) / old
    elif image.is_floating_point():
        if dtype.itemsize >= max(image.dtype.itemsize, 4):
            raise RuntimeError(f"{image.dtype} is too coarse to be converted to {dtype} safely")
        # Every integer gets an equal part of the range, and 1 stays below the overflow.
        scaled = image.to(lamina.promote_types(image.dtype, lamina.float32)) * (new + 1 - 1e-3)
    elif old > new:
        scaled = image // ((old + 1) // (new + 1))
    else:
        scaled = image.to(dtype) * ((new + 1) // (old + 1))
    return scaled.to(dtype)


def normalize(
    tensor: Tensor,
    mean: float | Sequence[float],
    std: float | Sequence[float],
    inplace: bool = False,
) -> Tensor:
    """`(tensor - mean) / std`, with one of each for every channel or for all."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        kind = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize takes a tensor of floats, but got {kind}; use ToTensor first")
    if tensor.ndim < 3:
        raise ValueError(f"an image is [..., C, H, W], but got shape {list(tensor.shape)}")
    centres, spreads = (np.array(each, np.float64).reshape(-1, 1, 1) for each in (mean, std))
    if not spreads.all():
        raise ValueError(f"std must not be zero, but got {std}")
    if not {len(centres), len(spreads)} <= {1, tensor.shape[-3]}:
        raise RuntimeError(
            f"the image has {tensor.shape[-3]} channels, but there are {len(centres)} means and "
            f"{len(spreads)} deviations"
        )
    centre, spread = (
        lamina.tensor(each, dtype=tensor.dtype, device=tensor.device) for each in (centres, spreads)
    )
    result: Tensor = (tensor.sub_(centre) if inplace else tensor - centre).div_(spread)
    return result
