"""Changes of colour, tone and sharpness."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import lamina
import lamina.nn.functional as F
from lamina import Tensor
from lamina.vision.transforms.functional._conversion import (
    brightest,
    convert_image_dtype,
    pil_to_tensor,
    to_pil_image,
)
from lamina.vision.transforms.functional._images import (
    Picture,
    Size,
    get_image_num_channels,
    is_tensor,
    pair,
)
from lamina.vision.transforms.functional._sizing import as_float_batch

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "autocontrast",
    "equalize",
    "gaussian_blur",
    "invert",
    "posterize",
    "rgb_to_grayscale",
    "solarize",
    "to_grayscale",
]

# Pillow's filter SMOOTH.
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13


def _is_tensor(img: Picture) -> bool:
    if is_tensor(img) and (img.ndim < 3 or img.shape[-3] not in (1, 3)):
        raise TypeError(f"an image must have 1 or 3 channels, but has shape {list(img.shape)}")
    return is_tensor(img)


def _require_bytes(img: Tensor, name: str) -> None:
    if img.dtype is not lamina.uint8:
        raise TypeError(f"{name} takes a tensor of uint8, but got {img.dtype}")


def _operations() -> Any:
    from PIL import ImageOps  # Whoever has one of Pillow's images has Pillow.

    return ImageOps


def _enhance(img: Picture, quality: str, factor: float) -> Picture:
    """Moves away from the image that lacks a quality: 0 gives that one, and 1 changes nothing."""
    if factor < 0:
        raise ValueError(f"the factor of {quality.lower()} cannot be negative, but got {factor}")
    if not _is_tensor(img):
        from PIL import ImageEnhance

        return getattr(ImageEnhance, quality)(img).enhance(factor)
    lacking: Tensor | float = 0.0
    if quality == "Color":
        lacking = rgb_to_grayscale(img)
    elif quality == "Contrast":
        grey = rgb_to_grayscale(img)
        lacking = (grey if grey.is_floating_point() else grey.float()).mean((-3, -2, -1), True)
    elif quality == "Sharpness":
        lacking = blurred = img.clone()
        if min(img.shape[-2:]) > 2:
            blurred[..., 1:-1, 1:-1] = as_float_batch(lambda x: _filter(x, _SMOOTH), img)
    blend = float(factor) * img + (1.0 - factor) * lacking
    return blend.clamp(0, brightest(img)).to(img.dtype)


def _filter(batch: Tensor, kernel: Any) -> Tensor:
    channels = batch.shape[1]
    weight = batch.new_tensor(kernel).expand(channels, 1, *kernel.shape)
    return F.conv2d(batch, weight, groups=channels)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """A factor of 0 gives black, and 1 changes nothing."""
    return _enhance(img, "Brightness", brightness_factor)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """A factor of 0 gives the mean grey, and 1 changes nothing."""
    return _enhance(img, "Contrast", contrast_factor)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """A factor of 0 gives shades of grey, and 1 changes nothing."""
    return _enhance(img, "Color", saturation_factor)


def adjust_sharpness(img: Picture, sharpness_factor: float) -> Picture:
    """A factor of 0 blurs, 1 changes nothing, and more sharpens."""
    return _enhance(img, "Sharpness", sharpness_factor)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turns the colour wheel by a fraction from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, but got {hue_factor}")
    if get_image_num_channels(img) == 1:
        return img
    if not _is_tensor(img):
        same = list(range(256))
        turned = [(hue + int(hue_factor * 255)) % 256 for hue in same]
        return img.convert("HSV").point(turned + same + same).convert(img.mode)
    rgb = img if img.is_floating_point() else convert_image_dtype(img)
    red, green, blue = rgb.split(1, -3)
    value = rgb.amax(-3, True)
    chroma = value - rgb.amin(-3, True)
    # The hue in sixths of a turn, from red through green and blue.
    divisor = lamina.where(chroma == 0, 1.0, chroma)
    sixths = lamina.where(value == green, 2 + (blue - red) / divisor, 4 + (red - green) / divisor)
    sixths = lamina.where(value == red, (green - blue) / divisor, sixths) + 6 * hue_factor
    distances = (rgb.new_tensor([5, 3, 1]).view(3, 1, 1) + sixths) % 6
    turned_rgb = value - chroma * lamina.minimum(distances, 4 - distances).clamp(0, 1)
    return convert_image_dtype(turned_rgb, img.dtype)


def adjust_gamma(img: Picture, gamma: float, gain: float = 1) -> Picture:
    """`gain * img ** gamma`, where white is 1."""
    if gamma < 0:
        raise ValueError(f"gamma cannot be negative, but got {gamma}")
    if not _is_tensor(img):
        curve = [min(int((256 - 1e-3) * gain * (i / 255) ** gamma), 255) for i in range(256)]
        return img.convert("RGB").point(curve * 3).convert(img.mode)
    floats = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * floats**gamma).clamp(0, 1), img.dtype)


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The image's brightness, in one channel or three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but got {num_output_channels}")
    if not _is_tensor(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.shape[-3] == 3:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return lamina.cat([img] * num_output_channels, -3)


to_grayscale = rgb_to_grayscale


def invert(img: Picture) -> Picture:
    """The negative."""
    return brightest(img) - img if _is_tensor(img) else _operations().invert(img)


def posterize(img: Picture, bits: int) -> Picture:
    """Keeps the highest `bits` of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"bits must be from 0 to 8, but got {bits}")
    if not _is_tensor(img):
        return _operations().posterize(img, bits)
    _require_bytes(img, "posterize")
    return img & (256 - (1 << (8 - bits)))


def solarize(img: Picture, threshold: float) -> Picture:
    """Inverts the values from `threshold` up."""
    if not _is_tensor(img):
        return _operations().solarize(img, threshold)
    return lamina.where(img >= float(threshold), invert(img), img)


def autocontrast(img: Picture) -> Picture:
    """Stretches each channel from black to white."""
    if not _is_tensor(img):
        return _operations().autocontrast(img)
    floats, white = img if img.is_floating_point() else img.float(), brightest(img)
    least, most = floats.amin((-2, -1), True), floats.amax((-2, -1), True)
    stretched = ((floats - least) * (white / (most - least))).clamp(0, white)
    return lamina.where(most == least, floats, stretched).to(img.dtype)


def equalize(img: Picture) -> Picture:
    """Flattens each channel's histogram."""
    if not _is_tensor(img):
        return _operations().equalize(img)
    _require_bytes(img, "equalize")
    levels = img.flatten(-2).long()
    counts = levels.new_zeros(*levels.shape[:-1], 256).scatter_add_(
        -1, levels, lamina.ones_like(levels)
    )
    # As in Pillow, the brightest level does not count toward the size of a step.
    step = (levels.shape[-1] - counts.gather(-1, levels.amax(-1, True))) // 255
    table = ((counts.cumsum(-1) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    return lamina.where(step == 0, levels, table.gather(-1, levels)).to(img.dtype).view(img.shape)


def gaussian_blur(
    img: Picture, kernel_size: Size, sigma: float | Sequence[float] | None = None
) -> Picture:
    """Blurs with a kernel of odd sizes `(x, y)`. By default, `sigma` grows with the size."""
    sizes = pair(kernel_size, "kernel_size")
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else pair(sigma, "sigma")
    if any(size < 1 or size % 2 == 0 for size in sizes) or min(sigmas) <= 0:
        raise ValueError(
            f"kernel_size must be odd and sigma positive, but got {kernel_size} and {sigma}"
        )
    if not is_tensor(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), sizes, sigmas), img.mode)
    along_x, along_y = (
        np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
        for size, spread in zip(sizes, sigmas, strict=True)
    )
    kernel, margins = np.outer(along_y, along_x), [sizes[0] // 2] * 2 + [sizes[1] // 2] * 2
    return as_float_batch(
        lambda x: _filter(F.pad(x, margins, "reflect"), kernel / kernel.sum()), img
    )
