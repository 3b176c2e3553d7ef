"""What passes between a detector's stages: tensors whose sizes do not depend on what is found.

All images of a batch get equally many slots, and the unused ones are marked. So a whole training
step is one graph, and it need not be compiled again when the number of objects changes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import lamina
from lamina import Tensor
from lamina._core._functions.support import check

__all__ = ["PADDING", "Batch", "Detections", "Proposals", "Targets"]

PADDING = -1  # The label of an unused slot.
_SLOTS_MULTIPLE = 8


def stacked(parts: Sequence[Tensor], shape: Sequence[int], fill: float = 0) -> Tensor:
    """`[len(parts), *shape]`, with each part at the start of its row and `fill` elsewhere."""
    result = parts[0].new_full((len(parts), *shape), fill)
    for i, part in enumerate(parts):
        result[(i, *map(slice, part.shape))] = part
    return result


def take(values: Tensor, positions: Tensor) -> Tensor:
    """Chooses `positions` `[B, K]` from each image's `values` `[B, N, ...]`: `[B, K, ...]`."""
    return values[lamina.arange(len(values), device=values.device)[:, None], positions]


def _check_target(number: int, target: Mapping[str, Tensor], keys: Sequence[str]) -> None:
    for key in keys:
        if not isinstance(target.get(key), Tensor):
            raise ValueError(f"target {number} needs a tensor '{key}', but has {dict(target)!r}")
    boxes, labels = target["boxes"], target["labels"]
    if labels.is_floating_point():
        raise TypeError(f"the labels of target {number} must be integers, but got {labels.dtype}")
    for key, shape in {"boxes": "[N, 4]", "labels": "[N]", "masks": "[N, H, W]"}.items():
        if key in keys and (
            target[key].ndim != shape.count(",") + 1 or len(target[key]) != len(boxes)
        ):
            raise ValueError(
                f"the {key} of target {number} must be {shape}, with a row for each box, but got "
                f"{list(target[key].shape)} for boxes {list(boxes.shape)}"
            )
    rule = f"each box of target {number} must be (x1, y1, x2, y2) with a positive width and height"
    check(boxes[:, 2:] > boxes[:, :2], rule, ValueError)
    check(labels >= 0, f"the labels of target {number} must not be negative", ValueError)


class Targets(NamedTuple):
    """The objects of `B` images, in `G` slots each."""

    boxes: Tensor  # [B, G, 4]
    labels: Tensor  # [B, G]
    masks: Tensor | None  # [B, G, H, W]

    @staticmethod
    def of(targets: Sequence[Mapping[str, Tensor]], mask_size: Sequence[int] | None) -> "Targets":
        """Checks and pads a dict for each image. Masks are left out if there is no `mask_size`."""
        keys = ("boxes", "labels") if mask_size is None else ("boxes", "labels", "masks")
        for number, target in enumerate(targets):
            _check_target(number, target, keys)
        most = max(1, *(len(target["boxes"]) for target in targets))
        slots = most + -most % _SLOTS_MULTIPLE
        masks = None
        if mask_size is not None:
            masks = stacked([target["masks"].byte() for target in targets], (slots, *mask_size))
        return Targets(
            stacked([target["boxes"].float() for target in targets], (slots, 4)),
            stacked([target["labels"].long() for target in targets], (slots,), PADDING),
            masks,
        )


class Batch(NamedTuple):
    """A detector's input after its transform. Every tensor has a row for each image."""

    images: Tensor  # [B, C, H, W], normalized, resized and padded
    sizes: Tensor  # [B, 2]: the height and width without the padding
    original_sizes: Tensor  # [B, 2]
    targets: Targets | None


class Proposals(NamedTuple):
    """Boxes that may hold an object, best first."""

    boxes: Tensor  # [B, P, 4]
    valid: Tensor  # [B, P], false for unused slots

    @staticmethod
    def of(boxes: Sequence[Tensor]) -> "Proposals":
        """Pads the boxes of each image."""
        slots = max(1, *map(len, boxes))
        valid = [each.new_ones(len(each), dtype=lamina.bool) for each in boxes]
        return Proposals(stacked(boxes, (slots, 4)), stacked(valid, (slots,), False))

    def unpadded(self) -> list[Tensor]:
        """The boxes of each image."""
        return [self.boxes[i, :count] for i, count in enumerate(self.valid.sum(1).tolist())]


class Detections(NamedTuple):
    """What was found, best first, in the pixels of the resized images."""

    boxes: Tensor  # [B, D, 4]
    labels: Tensor  # [B, D]
    scores: Tensor  # [B, D]
    masks: Tensor | None  # [B, D, 1, M, M]: probabilities, on a grid that spans the box

    def unpadded(self) -> list[dict[str, Tensor]]:
        """A dict for each image."""
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        counts = (self.labels != PADDING).sum(1).tolist()
        return [
            {name: value[i, :count] for name, value in fields.items()}
            for i, count in enumerate(counts)
        ]
