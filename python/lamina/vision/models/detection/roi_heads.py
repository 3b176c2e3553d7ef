"""The second stage of Faster and Mask R-CNN, which looks closely at each proposal."""

from collections.abc import Mapping, Sequence

import lamina
import lamina.nn.functional as F
from lamina import Tensor, nn
from lamina._core._functions.support import check
from lamina.vision.models.detection import _masks, _utils
from lamina.vision.models.detection.padded import (
    PADDING,
    Batch,
    Detections,
    Proposals,
    Targets,
    take,
)
from lamina.vision.ops import BoxCoder, padded_nms
from lamina.vision.ops._coordinates import widened

__all__ = ["RoIHeads"]

type Features = Mapping[str, Tensor]

_SMALLEST_SIDE = 1e-2


def _of_class(values: Tensor, labels: Tensor) -> Tensor:
    """Chooses from `[B * K, classes, ...]` by `labels` `[B, K]`: `[B, K, ...]`."""
    return take(values, labels.reshape(-1, 1)).squeeze(1).unflatten(0, labels.shape)


class RoIHeads(nn.Module):
    """Classifies and refines proposals. With the three mask layers, it also draws their masks.

    Class 0 is the background. The box losses are over `batch_size_per_image` proposals, and the
    mask loss over the positive ones among them.
    """

    def __init__(
        self,
        box_roi_pool: nn.Module,
        box_head: nn.Module,
        box_predictor: nn.Module,
        fg_iou_thresh: float,
        bg_iou_thresh: float,
        batch_size_per_image: int,
        positive_fraction: float,
        bbox_reg_weights: Sequence[float] | None,
        score_thresh: float,
        nms_thresh: float,
        detections_per_img: int,
        mask_roi_pool: nn.Module | None = None,
        mask_head: nn.Module | None = None,
        mask_predictor: nn.Module | None = None,
    ) -> None:
        super().__init__()
        _utils.require_sampling(
            "RoIHeads", fg_iou_thresh, bg_iou_thresh, batch_size_per_image, positive_fraction
        )
        self.box_roi_pool = box_roi_pool
        self.box_head = box_head
        self.box_predictor = box_predictor
        self.box_coder = BoxCoder(bbox_reg_weights or (10.0, 10.0, 5.0, 5.0))
        self.fg_iou_thresh = fg_iou_thresh
        self.bg_iou_thresh = bg_iou_thresh
        self.batch_size_per_image = batch_size_per_image
        self.positive_fraction = positive_fraction
        self.score_thresh = score_thresh
        self.nms_thresh = nms_thresh
        self.detections_per_img = detections_per_img
        self.mask_roi_pool = mask_roi_pool
        self.mask_head = mask_head
        self.mask_predictor = mask_predictor

    def has_mask(self) -> bool:
        """Whether it has all three mask layers."""
        return None not in (self.mask_roi_pool, self.mask_head, self.mask_predictor)

    def forward(
        self,
        features: Features,
        proposals: Sequence[Tensor] | Proposals,
        image_shapes: Sequence[tuple[int, int]] | Batch,
        targets: Sequence[Mapping[str, Tensor]] | None = None,
    ) -> tuple[list[dict[str, Tensor]] | Detections | None, dict[str, Tensor]]:
        """What `detect` and `losses` give, one of them empty.

        It takes `Proposals` and their `Batch`, or as in torchvision an entry for each image.
        """
        if isinstance(image_shapes, Batch):
            assert isinstance(proposals, Proposals)
            return self._of_batch(features, proposals, image_shapes)
        padded = Proposals.of(proposals)
        canvas = [max(sides) for sides in zip(*image_shapes, strict=True)]
        if not self.training:
            sizes = lamina.tensor(image_shapes, device=padded.boxes.device)
            return self.detect(features, padded, canvas, sizes).unpadded(), {}
        if targets is None:
            raise ValueError("in training mode, a detector needs targets")
        objects = Targets.of(targets, canvas if self.has_mask() else None)
        return [], self.losses(features, padded, canvas, objects)

    def _of_batch(
        self, features: Features, proposals: Proposals, batch: Batch
    ) -> tuple[Detections | None, dict[str, Tensor]]:
        canvas = batch.images.shape[2:]
        if self.training and batch.targets is not None:
            return None, self.losses(features, proposals, canvas, batch.targets)
        return self.detect(features, proposals, canvas, batch.sizes), {}

    def losses(
        self, features: Features, proposals: Proposals, canvas: Sequence[int], targets: Targets
    ) -> dict[str, Tensor]:
        """Gives "loss_classifier", "loss_box_reg" and "loss_mask". `canvas` is the padded size."""
        # The objects are proposals too, so that there is something to learn from the start.
        boxes = lamina.cat([proposals.boxes, widened(targets.boxes)], 1)
        valid = lamina.cat([proposals.valid, targets.labels != PADDING], 1)
        matches = _utils.match(boxes, targets, self.fg_iou_thresh, self.bg_iou_thresh)
        count = self.batch_size_per_image
        most_positive = int(count * self.positive_fraction)
        is_positive = matches.is_positive & (take(targets.labels, matches.objects) > 0)
        is_negative = (matches.is_negative | matches.is_positive) & ~is_positive
        chosen = _utils.sample(is_positive & valid, is_negative & valid, count, most_positive)
        boxes, objects = take(boxes, chosen.positions), take(matches.objects, chosen.positions)
        labels = lamina.where(chosen.is_positive, take(targets.labels, objects), 0)

        logits, codes = self._classify(features, boxes, canvas)
        classes = logits.shape[1]
        rule = f"a label must be below num_classes, which is {classes} with the background"
        check(targets.labels < classes, rule, IndexError)
        errors = F.cross_entropy(logits, labels.flatten(), reduction="none")
        wanted = self.box_coder.encode_single(take(targets.boxes, objects), boxes)
        codes = _of_class(codes.unflatten(1, (classes, 4)), labels)
        losses = {
            "loss_classifier": _utils.mean_over(errors, chosen.valid.flatten()),
            "loss_box_reg": _utils.box_loss(codes, wanted, chosen),
        }
        if self.has_mask():
            if targets.masks is None:
                raise ValueError("Mask R-CNN needs 'masks' in each target")
            first = slice(None), slice(max(most_positive, 1))
            logits = self._segment(features, boxes[first], labels[first], canvas)
            wanted = _masks.crop(targets.masks, objects[first], boxes[first], logits.shape[-2:])
            errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            losses["loss_mask"] = _utils.mean_over(errors.mean((2, 3)), chosen.is_positive[first])
        return losses

    def detect(
        self, features: Features, proposals: Proposals, canvas: Sequence[int], sizes: Tensor
    ) -> Detections:
        """The objects in images of `sizes` `[B, 2]` that are padded to `canvas`."""
        logits, codes = self._classify(features, proposals.boxes, canvas)
        slots, classes = proposals.valid.shape, logits.shape[1] - 1
        # A candidate is a proposal with one class other than the background.
        scores = logits.softmax(1)[:, 1:].unflatten(0, slots)
        boxes = self.box_coder.decode_single(codes[:, 4:].unflatten(0, slots), proposals.boxes)
        boxes = _utils.clipped(boxes.reshape(slots[0], -1, 4), sizes)
        labels = lamina.arange(1, classes + 1, device=boxes.device).expand_as(scores).flatten(1)
        valid = (proposals.valid[..., None] & (scores > self.score_thresh)).flatten(1)
        valid, scores = valid & _utils.is_at_least(boxes, _SMALLEST_SIDE), scores.flatten(1)

        kept = padded_nms(
            boxes, scores, self.nms_thresh, self.detections_per_img, idxs=labels, valid=valid
        )
        boxes = lamina.where(kept[..., None] >= 0, take(boxes, kept), 0)
        labels = lamina.where(kept >= 0, take(labels, kept), PADDING)
        scores = lamina.where(kept >= 0, take(scores, kept), 0)
        masks = None
        if self.has_mask():
            masks = self._segment(features, boxes, labels, canvas).sigmoid().unsqueeze(2)
        return Detections(boxes, labels, scores, masks)

    def _classify(
        self, features: Features, boxes: Tensor, canvas: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Logits `[B * K, classes]` and codes `[B * K, 4 * classes]` for boxes `[B, K, 4]`."""
        pooled = self.box_roi_pool(features, boxes, [canvas] * len(boxes))
        logits, codes = self.box_predictor(self.box_head(pooled))
        return widened(logits), widened(codes)

    def _segment(
        self, features: Features, boxes: Tensor, labels: Tensor, canvas: Sequence[int]
    ) -> Tensor:
        """The logits `[B, K, M, M]` of each box's mask for its label."""
        assert self.mask_roi_pool is not None
        assert self.mask_head is not None
        assert self.mask_predictor is not None
        pooled = self.mask_roi_pool(features, boxes, [canvas] * len(boxes))
        return widened(_of_class(self.mask_predictor(self.mask_head(pooled)), labels))
