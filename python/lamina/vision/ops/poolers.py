"""RoIAlign on a feature pyramid."""

from collections.abc import Mapping, Sequence

import lamina
from lamina import Tensor, nn
from lamina._core._functions.support import ops
from lamina._core._symbolic import real_function
from lamina.vision.ops import _roi_align
from lamina.vision.ops._coordinates import require_boxes, widened
from lamina.vision.ops.boxes import box_area

__all__ = ["MultiScaleRoIAlign"]


class MultiScaleRoIAlign(nn.Module):
    """Pools each box from the level that suits its size (Lin et al., 2017): `[K, C, *output_size]`.

    Level `k` has a stride of `2 ** k`. A box of `canonical_scale` pixels a side goes to
    `canonical_level`, one of half that to the level below, and so on. Where that level is not among
    `featmap_names`, the next finer one serves, or else the finest.
    """

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: _roi_align.OutputSize,
        sampling_ratio: int,
        *,
        canonical_scale: int = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = _roi_align.bins_of(output_size)
        self.sampling_ratio = sampling_ratio
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level

    def forward(
        self,
        x: Mapping[str, Tensor],
        boxes: Tensor | Sequence[Tensor],
        image_shapes: Sequence[Sequence[int]],
    ) -> Tensor:
        """Takes maps `[N, C, H, W]` from fine to coarse, and the boxes and size of each image.

        If all images have equally many boxes, these may be one tensor `[N, L, 4]`.
        """
        maps = [features for name, features in x.items() if name in self.featmap_names]
        if not maps:
            raise ValueError(
                f"MultiScaleRoIAlign: none of {list(self.featmap_names)} is among the feature "
                f"maps {list(x)}"
            )
        if (boxes.size(0) if isinstance(boxes, Tensor) else len(boxes)) != maps[0].size(0):
            raise ValueError(
                f"MultiScaleRoIAlign: there are {len(maps[0])} images, but boxes for {len(boxes)}"
            )
        if isinstance(boxes, Tensor):
            require_boxes("MultiScaleRoIAlign", boxes, rank=3)
            images = lamina.arange(boxes.size(0), device=boxes.device)[:, None].expand(
                boxes.shape[:2]
            )
            images, corners = images.flatten(), boxes.flatten(0, 1)
        else:
            images, corners = _roi_align.images_and_boxes(boxes)
        image_height = max(height for height, _ in image_shapes)
        scaled, frames = self._place(widened(corners.detach()), images, maps, image_height)

        bins, is_adaptive = self.output_size, self.sampling_ratio <= 0
        samples = [self.sampling_ratio] * 2
        if is_adaptive:
            samples = _roi_align.most_samples([scaled], 1, bins)
        table = lamina.cat([_roi_align.pixel_table(features) for features in maps])
        return ops.roi_align(table, scaled, frames, bins, samples, is_adaptive, False)

    def _place(
        self, boxes: Tensor, images: Tensor, maps: Sequence[Tensor], image_height: int
    ) -> tuple[Tensor, Tensor]:
        """Each box in the pixels of its level, and where that map lies in the table of all."""
        octaves = (box_area(boxes).sqrt() / self.canonical_scale).log2()
        wanted = (self.canonical_level + octaves + 1e-6)[:, None]
        first_row = 0
        for number, features in enumerate(maps):
            count, _, height, width = features.shape
            level = round(real_function("log2", image_height / height))
            scaled_here = boxes * 2.0**-level
            frames_here = _roi_align.frames_of(images, (height, width), first_row)
            if number == 0:
                scaled, frames = scaled_here, frames_here
            else:
                scaled = lamina.where(wanted >= level, scaled_here, scaled)
                frames = lamina.where(wanted >= level, frames_here, frames)
            first_row += count * height * width
        return scaled, frames

    def extra_repr(self) -> str:
        return (
            f"featmap_names={self.featmap_names}, output_size={self.output_size}, "
            f"sampling_ratio={self.sampling_ratio}"
        )
