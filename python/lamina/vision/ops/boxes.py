"""Arithmetic on boxes. A box is `(x1, y1, x2, y2)` in pixels, unless a format says otherwise."""

from collections.abc import Sequence

import lamina
from lamina import Tensor
from lamina._core._functions.support import ops
from lamina.vision.ops._coordinates import require_boxes, widened

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "generalized_box_iou",
    "masks_to_boxes",
    "nms",
    "padded_nms",
    "remove_small_boxes",
]

_FORMATS = ("xyxy", "xywh", "cxcywh")


def _require_format(name: str, fmt: str) -> None:
    if fmt not in _FORMATS:
        raise ValueError(f"{name}: the format must be one of {_FORMATS}, but got {fmt!r}")


def _corners(name: str, boxes: Tensor, fmt: str = "xyxy") -> Sequence[Tensor]:
    """`x1, y1, x2, y2`, widened."""
    require_boxes(name, boxes)
    _require_format(name, fmt)
    columns = widened(boxes).unbind(-1)
    if fmt == "xyxy":
        return columns
    x, y, width, height = columns
    if fmt == "xywh":
        return x, y, x + width, y + height
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Converts between "xyxy", "xywh" (a corner and the size) and "cxcywh" (the center and it)."""
    _require_format("box_convert", out_fmt)
    x1, y1, x2, y2 = _corners("box_convert", boxes, in_fmt)
    if in_fmt == out_fmt:
        return boxes.clone()
    if out_fmt == "xyxy":
        columns = x1, y1, x2, y2
    elif out_fmt == "xywh":
        columns = x1, y1, x2 - x1, y2 - y1
    else:
        columns = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    converted = lamina.stack(columns, -1)
    has_halves = not boxes.is_floating_point() and converted.is_floating_point()
    return converted if has_halves else converted.to(boxes.dtype)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The areas of boxes `[..., 4]`. Half types give float32."""
    x1, y1, x2, y2 = _corners("box_area", boxes, fmt)
    return (x2 - x1) * (y2 - y1)


def _as_corners(name: str, boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    require_boxes(name, boxes)
    return boxes if fmt == "xyxy" else lamina.stack(_corners(name, boxes, fmt), -1)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union `[..., N, M]` of `[..., N, 4]` with `[..., M, 4]`.

    Half types give float32.
    """
    return ops.box_iou(*[_as_corners("box_iou", each, fmt) for each in (boxes1, boxes2)], False)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the fraction that neither box covers of the smallest one around both."""
    return ops.box_iou(
        *[_as_corners("generalized_box_iou", each) for each in (boxes1, boxes2)], True
    )


def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Moves the corners of boxes `[..., 4 * K]` into an image of `size`: its height and width."""
    if boxes.ndim == 0 or boxes.shape[-1] % 4:
        raise RuntimeError(
            f"clip_boxes_to_image: boxes must be [..., 4], but got {list(boxes.shape)}"
        )
    height, width = size
    points = boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)
    return lamina.stack(points, -1).reshape(boxes.shape)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The positions of those boxes `[N, 4]` whose sides are both at least `min_size`."""
    require_boxes("remove_small_boxes", boxes, rank=2)
    x1, y1, x2, y2 = widened(boxes).unbind(-1)
    return lamina.nonzero((x2 - x1 >= min_size) & (y2 - y1 >= min_size))[:, 0]


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The first and last nonzero column and row of masks `[N, H, W]`. An empty one gives zeros."""
    if masks.ndim != 3:
        raise RuntimeError(f"masks_to_boxes: masks must be [N, H, W], but got {list(masks.shape)}")
    if masks.numel() == 0:
        return lamina.zeros(len(masks), 4, dtype=lamina.float32, device=masks.device)
    firsts, lasts = [], []
    for is_used in ((masks != 0).any(1), (masks != 0).any(2)):
        positions = lamina.arange(is_used.shape[1], device=masks.device)
        lasts.append(lamina.where(is_used, positions, 0).amax(1))
        firsts.append(lamina.where(is_used, positions, lasts[-1][:, None]).amin(1))
    return lamina.stack(firsts + lasts, 1).float()


def padded_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    count: int,
    *,
    idxs: Tensor | None = None,
    valid: Tensor | None = None,
) -> Tensor:
    """NMS on a batch, with a result whose size does not depend on data.

    Args:
        boxes: `[B, N, 4]`.
        scores: `[B, N]`.
        iou_threshold: A box goes if it overlaps a better one that stayed by more than this.
        count: How many boxes of each image may stay.
        idxs: `[B, N]`, integers. Only boxes of one category suppress each other.
        valid: `[B, N]`, false for boxes that take no part.

    Returns:
        `[B, count]`: the positions of the boxes that stay, best first, and then -1.
    """
    require_boxes("padded_nms", boxes, rank=3)
    if idxs is None:
        idxs = scores.new_zeros((), dtype=lamina.int64).expand(scores.shape)
    if valid is None:
        valid = scores.new_ones((), dtype=lamina.bool).expand(scores.shape)
    thresholds = scores.new_full(boxes.shape[:1], iou_threshold, dtype=lamina.float64)
    return ops.nms(boxes.detach(), scores.detach(), idxs, valid, thresholds, [count])


def _suppress(
    name: str, boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float
) -> Tensor:
    require_boxes(name, boxes, rank=2)
    for what, given in (("scores", scores), ("idxs", idxs)):
        if given is not None and given.shape != boxes.shape[:1]:
            raise RuntimeError(
                f"{name}: {what} must have an entry for each of {len(boxes)} boxes, but got "
                f"{list(given.shape)}"
            )
    groups = None if idxs is None else idxs[None]
    kept = padded_nms(boxes[None], scores[None], iou_threshold, boxes.shape[0], idxs=groups)[0]
    return kept[kept >= 0]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression: the positions of the boxes `[N, 4]` that stay, best first.

    A box goes if its IoU with a better one that stayed is above `iou_threshold`. Of equal scores,
    the first is the better.
    """
    return _suppress("nms", boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which only boxes of one category in `idxs` suppress each other."""
    return _suppress("batched_nms", boxes, scores, idxs, iou_threshold)
