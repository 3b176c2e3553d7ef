"""Features of a fixed size from boxes of any size (He et al., 2017)."""

import math
from collections.abc import Sequence

import numpy as np

import lamina
from lamina import _C, Tensor, nn
from lamina._core._functions.support import check, ops
from lamina.vision.ops._coordinates import require_boxes, widened

type OutputSize = int | Sequence[int]


def bins_of(output_size: OutputSize) -> tuple[int, int]:
    """The height and width."""
    bins = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * 2
    if len(bins) != 2 or min(bins) < 1:
        raise RuntimeError(
            f"roi_align: output_size must be one or two positive numbers, but got {output_size}"
        )
    return bins[0], bins[1]


def images_and_boxes(boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The image `[K]` and the corners `[K, 4]` of each box, from the boxes of each image."""
    for each in boxes:
        require_boxes("roi_align", each, rank=2)
    images = [each.new_full(each.shape[:1], i, dtype=lamina.int64) for i, each in enumerate(boxes)]
    return lamina.cat(images), lamina.cat(list(boxes))


def pixel_table(images: Tensor) -> Tensor:
    """`[N, C, H, W]` as `[N * H * W, C]`, so that one vector load reads many channels."""
    return images.permute(0, 2, 3, 1).contiguous().flatten(0, 2)


def frames_of(images: Tensor, size: Sequence[int], first_row: int = 0) -> Tensor:
    """Where these images `[K]` of one size lie in a pixel table: `[K, 3]`."""
    height, width = size
    column = lamina.arange(3, device=images.device)
    start = first_row + images[:, None] * (height * width)
    return lamina.where(column == 0, start, lamina.where(column == 1, height, width))


def most_samples(boxes: Sequence[Tensor], scale: float, bins: Sequence[int]) -> list[int]:
    """Enough samples along each side of a bin for each pixel that it spans in the largest box."""
    if any(each.is_meta for each in boxes):
        return [1, 1]  # The result's shape does not depend on it.
    # Read as they are, since computing on them first would break a graph whose inputs they are.
    rows = [np.array(_C.transforms.all_samples(each).tolist()) for each in boxes if each.numel()]
    corners = np.concatenate([np.empty((0, 4)), *(each[..., -4:].reshape(-1, 4) for each in rows)])
    if not np.isfinite(corners).all():
        raise ValueError("roi_align: without a sampling_ratio, all boxes must be finite")
    width, height = (corners[:, 2:] - corners[:, :2]).max(0, initial=0) * scale
    # The margin covers the kernel's rounding.
    return [math.ceil(height / bins[0] + 0.01), math.ceil(width / bins[1] + 0.01)]


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: OutputSize,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Cuts each box into bins, and averages bilinear samples in each: `[K, C, *output_size]`.

    Args:
        input: `[N, C, H, W]`. Only this gets a gradient.
        boxes: `[K, 5]`, each the number of an image and then its corners; or a list of `[L, 4]`,
            one for each image.
        output_size: The number of bins, as one number or a height and a width.
        spatial_scale: What takes the boxes to the pixels of `input`.
        sampling_ratio: The samples along each side of a bin. If it is not positive, there is one
            for each pixel, and the boxes are read: a graph that computes them breaks here.
        aligned: Whether the center of the first pixel is at 0.5, rather than at 0.
    """
    if input.ndim != 4:
        raise RuntimeError(f"roi_align: input must be [N, C, H, W], but got {list(input.shape)}")
    bins = bins_of(output_size)
    if isinstance(boxes, Tensor):
        require_boxes("roi_align", boxes, rank=2, columns=5)
        images, corners = boxes[:, 0].long(), boxes[:, 1:]
    else:
        images, corners = images_and_boxes(boxes)
    is_adaptive = sampling_ratio <= 0
    samples = [sampling_ratio] * 2
    if is_adaptive:
        samples = most_samples([boxes] if isinstance(boxes, Tensor) else boxes, spatial_scale, bins)
    is_there = (images >= 0) & (images < input.shape[0])
    check(is_there, "roi_align: a box belongs to an image that the input lacks", IndexError)
    scaled = widened(corners.detach()) * spatial_scale
    frames = frames_of(images, input.shape[2:])
    return ops.roi_align(pixel_table(input), scaled, frames, bins, samples, is_adaptive, aligned)


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self,
        output_size: OutputSize,
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        )

    def extra_repr(self) -> str:
        return (
            f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, "
            f"sampling_ratio={self.sampling_ratio}, aligned={self.aligned}"
        )
