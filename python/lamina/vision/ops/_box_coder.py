"""Boxes as offsets from other boxes (Girshick et al., 2014)."""

import math
from collections.abc import Sequence

import lamina
from lamina import Tensor
from lamina.vision.ops._coordinates import require_boxes, widened


def _centers_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    x1, y1, x2, y2 = widened(boxes).unbind(-1)
    width, height = x2 - x1, y2 - y1
    return x1 + 0.5 * width, y1 + 0.5 * height, width, height


def _narrowed(result: Tensor, first: Tensor, second: Tensor) -> Tensor:
    dtype = lamina.promote_types(first.dtype, second.dtype)
    return result.to(dtype) if dtype.is_floating_point else result


class BoxCoder:
    """Codes a box against an anchor as `weights * (dx / w, dy / h, log(w' / w), log(h' / h))`.

    `dx` and `dy` lead from the anchor's center to the box's. `w` and `h` are the anchor's size, and
    `w'` and `h'` the box's. Decoding limits the logarithms to `bbox_xform_clip`. Half types are
    computed in float32 and rounded once.
    """

    def __init__(
        self, weights: Sequence[float], bbox_xform_clip: float = math.log(1000 / 16)
    ) -> None:
        if len(weights) != 4:
            raise ValueError(f"BoxCoder takes 4 weights, but got {weights}")
        self.weights = weights
        self.bbox_xform_clip = bbox_xform_clip

    def encode(
        self, reference_boxes: Sequence[Tensor], proposals: Sequence[Tensor]
    ) -> list[Tensor]:
        """`encode_single` for each image."""
        return [self.encode_single(*pair) for pair in zip(reference_boxes, proposals, strict=True)]

    def encode_single(self, reference_boxes: Tensor, proposals: Tensor) -> Tensor:
        """The codes `[..., 4]` that lead from `proposals` to `reference_boxes`."""
        require_boxes("BoxCoder", reference_boxes)
        require_boxes("BoxCoder", proposals)
        x, y, width, height = _centers_and_sizes(proposals)
        to_x, to_y, to_width, to_height = _centers_and_sizes(reference_boxes)
        codes = (
            self.weights[0] * (to_x - x) / width,
            self.weights[1] * (to_y - y) / height,
            self.weights[2] * (to_width / width).log(),
            self.weights[3] * (to_height / height).log(),
        )
        return _narrowed(lamina.stack(codes, -1), reference_boxes, proposals)

    def decode(self, rel_codes: Tensor, boxes: Sequence[Tensor]) -> Tensor:
        """Boxes `[N, K, 4]` from codes `[N, 4 * K]` and each image's anchors, `N` in all."""
        anchors = lamina.cat(list(boxes))
        if rel_codes.ndim > 2:
            rel_codes = rel_codes.reshape(anchors.shape[0], -1)
        return self.decode_single(rel_codes, anchors).unflatten(1, (rel_codes.shape[1] // 4, 4))

    def decode_single(self, rel_codes: Tensor, boxes: Tensor) -> Tensor:
        """Boxes `[..., 4 * K]` from `K` codes `[..., 4 * K]` for each anchor `[..., 4]`."""
        require_boxes("BoxCoder", boxes)
        if rel_codes.ndim == 0 or rel_codes.shape[-1] % 4:
            raise RuntimeError(
                f"BoxCoder: codes must be [..., 4 * K], but got {list(rel_codes.shape)}"
            )
        x, y, width, height = _centers_and_sizes(boxes.unsqueeze(-2))
        codes = widened(rel_codes)
        dx, dy, dw, dh = (codes[..., i::4] / weight for i, weight in enumerate(self.weights))
        x, y = dx * width + x, dy * height + y
        across = 0.5 * dw.clamp(max=self.bbox_xform_clip).exp() * width
        down = 0.5 * dh.clamp(max=self.bbox_xform_clip).exp() * height
        corners = lamina.stack((x - across, y - down, x + across, y + down), -1)
        return _narrowed(corners.flatten(-2), rel_codes, boxes)
