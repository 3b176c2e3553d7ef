"""The same transforms where torchvision's second version has them. They take no boxes or masks."""

# ruff: noqa: F403
import numpy as np

import lamina
from lamina import Tensor
from lamina.vision.transforms import _base, _sizing
from lamina.vision.transforms._base import *
from lamina.vision.transforms._color import *
from lamina.vision.transforms._conversion import *
from lamina.vision.transforms._mixing import *
from lamina.vision.transforms._policies import *
from lamina.vision.transforms._sizing import *
from lamina.vision.transforms._warping import *
from lamina.vision.transforms.functional import InterpolationMode as InterpolationMode
from lamina.vision.transforms.functional._conversion import planes_of
from lamina.vision.transforms.functional._images import Picture
from lamina.vision.transforms.v2 import functional as functional


class Resize(_sizing.Resize):  # type: ignore[no-redef]
    """Resizes as `v2.functional.resize` does."""

    _resize = staticmethod(functional.resize)


class RandomResizedCrop(_sizing.RandomResizedCrop):  # type: ignore[no-redef]
    """A random crop, resized as `v2.functional.resize` does."""

    _resized_crop = staticmethod(functional.resized_crop)


class ToImage(_base.Transform):
    """A tensor `[C, H, W]` with the very values of an image of Pillow or an array `[H, W, C]`."""

    def forward(self, pic: Picture) -> Tensor:
        if isinstance(pic, Tensor):
            return pic
        return planes_of(pic) if isinstance(pic, np.ndarray) else functional.pil_to_tensor(pic)


class ToDtype(_base.Transform):
    """Converts a tensor to `dtype`. With `scale`, white stays white."""

    def __init__(self, dtype: lamina.dtype, scale: bool = False) -> None:
        super().__init__()
        self.dtype = dtype
        self.scale = scale

    def forward(self, image: Tensor) -> Tensor:
        if self.scale:
            return functional.convert_image_dtype(image, self.dtype)
        return image.to(self.dtype)
