"""Images of several sizes in one tensor."""

from collections.abc import Sequence

from lamina import Tensor
from lamina._core._types import DeviceLike

__all__ = ["ImageList"]


class ImageList:
    """`tensors` is `[B, C, H, W]`, padded below and to the right of each of the `image_sizes`."""

    def __init__(self, tensors: Tensor, image_sizes: Sequence[tuple[int, int]]) -> None:
        self.tensors = tensors
        self.image_sizes = image_sizes

    def to(self, device: DeviceLike) -> "ImageList":
        """The same images on a device."""
        return ImageList(self.tensors.to(device), self.image_sizes)
