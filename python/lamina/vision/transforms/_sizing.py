"""Transforms that resize, crop, pad, flip or erase."""

import math
from collections.abc import Sequence

import lamina
from lamina import Tensor
from lamina.vision.transforms import functional as F
from lamina.vision.transforms._base import Sometimes, Transform, checked_range, draws
from lamina.vision.transforms.functional._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    Size,
    as_mode,
    pair,
    per_channel,
)

__all__ = [
    "CenterCrop",
    "FiveCrop",
    "Pad",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]

# The top, the left, the height and the width.
type _Box = tuple[int, int, int, int]

_ATTEMPTS = 10


def _random_box(
    height: int, width: int, scale: Sequence[float], ratio: Sequence[float], margin: int = 0
) -> _Box | None:
    """A box of random area and width over height, or None if several in a row did not fit."""
    stream = draws()
    for _ in range(_ATTEMPTS):
        area = height * width * stream.uniform(scale[0], scale[1])
        aspect = math.exp(stream.uniform(math.log(ratio[0]), math.log(ratio[1])))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height - margin and 0 < columns <= width - margin:
            top, left = stream.integers([height - rows + 1, width - columns + 1]).tolist()
            return top, left, rows, columns
    return None


class Resize(Transform):
    """Resizes to `(height, width)`, or so that the shorter side is `size`."""

    _resize = staticmethod(F.resize)

    def __init__(
        self,
        size: Size,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        pair(size, "size")
        self.size = size
        self.interpolation = as_mode(interpolation)
        self.max_size = max_size
        self.antialias = antialias

    def forward(self, img: Picture) -> Picture:
        return self._resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """The middle of the image, padded with zeros if the image is too small."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = pair(size, "size")

    def forward(self, img: Picture) -> Picture:
        return F.center_crop(img, self.size)


class FiveCrop(CenterCrop):
    """A tuple of the four corners and the middle."""

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return F.five_crop(img, self.size)


class TenCrop(CenterCrop):
    """A tuple of the four corners and the middle, of the image and of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class Pad(Transform):
    """Pads as `functional.pad` does."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding = padding
        self.fill = fill
        self.padding_mode = padding_mode

    def forward(self, img: Picture) -> Picture:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class RandomCrop(Transform):
    """A crop at a random place, after `padding`, and more with `pad_if_needed`."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size = pair(size, "size")
        self.padding = padding
        self.pad_if_needed = pad_if_needed
        self.fill = fill
        self.padding_mode = padding_mode

    @staticmethod
    def get_params(img: Picture, output_size: Sequence[int]) -> _Box:
        """Draws the top, left, height and width."""
        (_, height, width), (rows, columns) = F.get_dimensions(img), output_size
        if rows > height or columns > width:
            raise ValueError(
                f"a crop of {[rows, columns]} does not fit in an image of {[height, width]}"
            )
        top, left = draws().integers([height - rows + 1, width - columns + 1]).tolist()
        return top, left, rows, columns

    def forward(self, img: Picture) -> Picture:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        _, height, width = F.get_dimensions(img)
        lacking = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
        if self.pad_if_needed and any(lacking):
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(Transform):
    """A crop with a random part `scale` of the area and a random `ratio`, resized to `size`."""

    _resized_crop = staticmethod(F.resized_crop)

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size = pair(size, "size")
        self.scale = checked_range(scale, "scale")
        self.ratio = checked_range(ratio, "ratio")
        self.interpolation = as_mode(interpolation)
        self.antialias = antialias

    @staticmethod
    def get_params(img: Picture, scale: Sequence[float], ratio: Sequence[float]) -> _Box:
        """Draws the top, left, height and width. If no draw fits, they are of the middle."""
        _, height, width = F.get_dimensions(img)
        rows, columns = min(height, round(width / ratio[0])), min(width, round(height * ratio[1]))
        middle = (height - rows) // 2, (width - columns) // 2, rows, columns
        return _random_box(height, width, scale, ratio) or middle

    def forward(self, img: Picture) -> Picture:
        box = self.get_params(img, self.scale, self.ratio)
        return self._resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomHorizontalFlip(Sometimes):
    """Swaps left and right, with probability `p`."""

    def _change(self, img: Picture) -> Picture:
        return F.hflip(img)


class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom, with probability `p`."""

    def _change(self, img: Picture) -> Picture:
        return F.vflip(img)


class RandomErasing(Sometimes):
    """Writes over a random rectangle of a tensor, with probability `p`.

    `scale` bounds its part of the area, and `ratio` its height over its width. `value` is a number,
    one for each channel, or "random" for normal noise.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self.scale = checked_range(scale, "scale")
        self.ratio = checked_range(ratio, "ratio")
        if scale[0] < 0 or scale[1] > 1:
            raise ValueError(f"scale must be from 0 to 1, but got {scale}")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be numbers or 'random', but got {value!r}")
        self.value = value
        self.inplace = inplace

    def _change(self, img: Tensor) -> Tensor:
        channels, height, width = F.get_dimensions(img)
        # With the sides swapped, since this ratio is the other way up.
        if (box := _random_box(width, height, self.scale, self.ratio, margin=1)) is None:
            return img
        left, top, columns, rows = box
        if isinstance(self.value, str):
            patch = lamina.randn(channels, rows, columns)
        else:
            patch = lamina.tensor(per_channel(self.value, channels)).view(-1, 1, 1)
        patch = patch.to(img.device) if isinstance(img, Tensor) else patch
        return F.erase(img, top, left, rows, columns, patch, self.inplace)
