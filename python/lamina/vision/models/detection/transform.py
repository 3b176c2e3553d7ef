"""From images of any size to a batch, and from what is found in it back to those images."""

import math
from collections.abc import Callable, Mapping, Sequence

import lamina
import lamina.nn.functional as F
from lamina import Tensor, nn
from lamina.vision.models.detection import _masks
from lamina.vision.models.detection.image_list import ImageList
from lamina.vision.models.detection.padded import Batch, Detections, Targets, stacked
from lamina.vision.ops._coordinates import widened

__all__ = ["GeneralizedRCNNTransform"]

type Target = Mapping[str, Tensor]


def _eagerly[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Keeps work on single images out of a graph, unless `fullgraph=True` insists.

    Each image has its own size and number of objects, which would lead to graph after graph.
    """
    try:
        return lamina.compiler.disable(function)(*args, **kwargs)  # type: ignore[no-any-return]
    except lamina.GraphBreakError:
        return function(*args, **kwargs)


def _rescaled(boxes: Tensor, old: Sequence[int], new: Sequence[int]) -> Tensor:
    boxes = widened(boxes) if boxes.is_floating_point() else boxes.float()
    return boxes * boxes.new_tensor([new[1] / old[1], new[0] / old[0]] * 2)


def _resized_target(
    number: int, target: Target, old: Sequence[int], new: Sequence[int]
) -> dict[str, Tensor]:
    boxes, masks = target.get("boxes"), target.get("masks")
    if not isinstance(boxes, Tensor) or boxes.ndim != 2 or boxes.shape[1] != 4:
        got = list(boxes.shape) if isinstance(boxes, Tensor) else type(boxes).__name__
        raise ValueError(
            f"the 'boxes' of target {number} must be a tensor [N, 4], but got {got}; an image "
            "with no objects has [0, 4]"
        )
    resized = {**target, "boxes": _rescaled(boxes, old, new)}
    if masks is not None:
        if not isinstance(masks, Tensor) or masks.shape[1:] != tuple(old):
            got = list(masks.shape) if isinstance(masks, Tensor) else type(masks).__name__
            raise ValueError(
                f"the 'masks' of target {number} must be a tensor [N, {old[0]}, {old[1]}], like "
                f"its image, but got {got}"
            )
        resized["masks"] = F.interpolate(masks.byte()[:, None], new)[:, 0]
    return resized


class GeneralizedRCNNTransform(nn.Module):
    """Normalizes images `[C, H, W]` from 0 to 1, resizes them, and pads them to one size.

    The shorter side becomes `min_size`, unless the longer one would then exceed `max_size`. Of
    several minimum sizes, training draws one for each image and evaluation takes the last.
    `fixed_size`, a width and a height, overrides both.
    """

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int,
        image_mean: Sequence[float],
        image_std: Sequence[float],
        size_divisible: int = 32,
        fixed_size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.min_size = tuple(min_size) if isinstance(min_size, Sequence) else (min_size,)
        self.max_size = max_size
        self.image_mean = image_mean
        self.image_std = image_std
        self.size_divisible = size_divisible
        self.fixed_size = fixed_size

    def forward(
        self, images: Sequence[Tensor], targets: Sequence[Target] | None = None
    ) -> tuple[ImageList, list[dict[str, Tensor]] | None]:
        """The padded images, and copies of the targets with their boxes and masks resized."""
        if not len(images) or (targets is not None and len(targets) != len(images)):
            raise ValueError(
                f"a detector takes some images and a target for each, but got {len(images)} "
                f"images and {len(targets or ())} targets"
            )
        resized = [self._resize(self._normalize(image), targets is not None) for image in images]
        sizes = [(image.shape[1], image.shape[2]) for image in resized]
        canvas = [max(side) + -max(side) % self.size_divisible for side in zip(*sizes, strict=True)]
        padded = ImageList(stacked(resized, (len(resized[0]), *canvas)), sizes)
        if targets is None:
            return padded, None
        return padded, [
            _resized_target(i, target, images[i].shape[1:], sizes[i])
            for i, target in enumerate(targets)
        ]

    def _normalize(self, image: Tensor) -> Tensor:
        if not isinstance(image, Tensor) or not image.is_floating_point():
            got = image.dtype if isinstance(image, Tensor) else type(image).__name__
            raise TypeError(f"an image must be a floating-point tensor from 0 to 1, but got {got}")
        if image.ndim != 3 or len(image) not in (1, len(self.image_mean)) or not image.numel():
            raise ValueError(
                f"an image must be [{len(self.image_mean)}, H, W], but got {list(image.shape)}"
            )
        image = widened(image)
        mean, std = image.new_tensor([self.image_mean, self.image_std])[..., None, None]
        return (image - mean) / std

    def _resize(self, image: Tensor, has_target: bool) -> Tensor:
        if self.fixed_size is not None:
            size = list(self.fixed_size[::-1])
        else:
            shorter = self.min_size[-1]
            if self.training and has_target and len(self.min_size) > 1:
                shorter = self.min_size[int(lamina.randint(len(self.min_size), (), device="cpu"))]
            sides = image.shape[1:]
            scale = min(shorter / min(sides), self.max_size / max(sides))
            size = [max(math.floor(side * scale), 1) for side in sides]
        return F.interpolate(image[None], size, mode="bilinear", align_corners=False)[0]

    def batch(self, images: Sequence[Tensor], targets: Sequence[Target] | None = None) -> Batch:
        """What the model makes of its input first. A loader's workers can do that ahead of it."""
        return _eagerly(self._batch, images, targets)

    def _batch(self, images: Sequence[Tensor], targets: Sequence[Target] | None) -> Batch:
        padded, resized = self._call_impl(images, targets)
        objects = None
        if resized is not None:
            has_masks = any("masks" in target for target in resized)
            objects = Targets.of(resized, padded.tensors.shape[2:] if has_masks else None)
        sizes, original_sizes = (
            lamina.tensor(each, device=padded.tensors.device)
            for each in (padded.image_sizes, [tuple(image.shape[1:]) for image in images])
        )
        return Batch(padded.tensors, sizes, original_sizes, objects)

    def collate(self, samples: Sequence[tuple[Tensor, Target]]) -> Batch:
        """`batch`, as the `collate_fn` of a loader of images with their targets."""
        return self.batch([image for image, _ in samples], [target for _, target in samples])

    @lamina.compiler.disable
    def unbatch(self, detections: Detections, batch: Batch) -> list[dict[str, Tensor]]:
        """What was found in a batch, as a dict for each image, in its original pixels."""
        return self.postprocess(
            detections.unpadded(), batch.sizes.tolist(), batch.original_sizes.tolist()
        )

    def postprocess(
        self,
        result: list[dict[str, Tensor]],
        image_shapes: Sequence[Sequence[int]],
        original_image_sizes: Sequence[Sequence[int]],
    ) -> list[dict[str, Tensor]]:
        """Takes each image's boxes back to its original size, and draws the masks in them."""
        for found, size, original in zip(result, image_shapes, original_image_sizes, strict=False):
            found["boxes"] = _rescaled(found["boxes"], size, original)
            if "masks" in found:
                found["masks"] = _masks.paste(found["masks"], found["boxes"], original)
        return result

    def extra_repr(self) -> str:
        return f"min_size={self.min_size}, max_size={self.max_size}"
