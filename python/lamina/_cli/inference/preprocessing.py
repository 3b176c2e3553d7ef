"""From an image to what a classifier takes."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lamina
import lamina.nn.functional as F
from lamina import Tensor
from lamina.vision import transforms
from lamina.vision.transforms import functional


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Images stay bytes until the compiled call, which standardizes them as it reads them."""

    # The height and width of the model's input.
    size: list[int]
    center_crop: float
    interpolation: str
    # Of each channel, where white is 1.
    mean: list[float]
    std: list[float]
    # If the training images were small arrays, their size. They are enlarged on the device.
    stored_size: list[int] | None = None

    def picture(self, image: Any) -> Any:
        """An array or an image of Pillow as the latter, with the model's channels."""
        picture = functional.to_pil_image(image) if isinstance(image, np.ndarray) else image
        mode = "L" if len(self.mean) == 1 else "RGB"
        return picture if picture.mode == mode else picture.convert(mode)

    def cropped(self, image: Any) -> Any:
        """The middle of an image, in the size of a batch."""
        size = self.size if self.stored_size is None or self.center_crop < 1 else self.stored_size
        if isinstance(image, np.ndarray) and self.center_crop == 1:
            height, width, channels = np.atleast_3d(image).shape
            if [height, width] == size and channels in (1, len(self.mean)):
                return image
        shorter = int(min(size) / self.center_crop)
        interpolation = transforms.InterpolationMode(self.interpolation)
        return functional.center_crop(
            functional.resize(self.picture(image), [shorter], interpolation), size
        )

    def stacked(self, images: list[Any]) -> Tensor:
        """Images of one size as bytes `[N, H, W, C]`."""
        arrays: list[NDArray[np.uint8]] = [np.atleast_3d(np.asarray(image)) for image in images]
        return lamina.from_numpy(np.stack(arrays))

    def standardized(self, pixels: Tensor) -> Tensor:
        """From bytes `[N, H, W, C]` to floats `[N, C, H, W]`. Grey fills all channels."""
        mean, std = lamina.tensor([self.mean, self.std], device=pixels.device)[..., None, None]
        return ((pixels.permute(0, 3, 1, 2).float() / 255 - mean) / std).contiguous()

    def model_input(self, images: Tensor) -> Tensor:
        """From what `stacked` or `standardized` gives."""
        if not images.is_floating_point():
            images = self.standardized(images)
        if list(images.shape[2:]) != self.size:
            images = F.interpolate(images, self.size, mode=self.interpolation)
        return images
