"""The region proposal network of Faster R-CNN (Ren et al., 2015)."""

from collections.abc import Mapping, Sequence
from typing import Any

import lamina
import lamina.nn.functional as F
from lamina import Tensor, nn
from lamina.vision.models.detection import _utils
from lamina.vision.models.detection._interception import is_intercepted
from lamina.vision.models.detection.image_list import ImageList
from lamina.vision.models.detection.padded import Batch, Proposals, Targets, take
from lamina.vision.ops import AnchorGenerator, BoxCoder, Conv2dNormActivation, padded_nms
from lamina.vision.ops._coordinates import widened
from lamina.vision.ops._state import rename_keys

__all__ = ["AnchorGenerator", "RPNHead", "RegionProposalNetwork"]


class RPNHead(nn.Module):
    """For each map `[B, C, H, W]`: logits `[B, A, H, W]` and box codes `[B, 4 * A, H, W]`."""

    def __init__(self, in_channels: int, num_anchors: int, conv_depth: int = 1) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            *(
                Conv2dNormActivation(in_channels, in_channels, norm_layer=None)
                for _ in range(conv_depth)
            )
        )
        self.cls_logits = nn.Conv2d(in_channels, num_anchors, 1)
        self.bbox_pred = nn.Conv2d(in_channels, num_anchors * 4, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.normal_(parameter, std=0.01)
            else:
                nn.init.zeros_(parameter)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # In the published weights, `conv` is a bare convolution.
        rename_keys(state_dict, prefix, r"conv\.(weight|bias)", r"conv.0.0.\1")
        super()._load_from_state_dict(state_dict, prefix, *args)

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        hidden = [self.conv(features) for features in x]
        return list(map(self.cls_logits, hidden)), list(map(self.bbox_pred, hidden))


def _per_anchor(predictions: Tensor, anchors: Tensor, values: int) -> Tensor:
    """`[B, A * values, H, W]` as `[B, H * W * A, values]`."""
    if predictions.shape[1:].numel() != len(anchors) * values:
        raise ValueError(
            f"the RPN's head gives {list(predictions.shape)} for a level of {len(anchors)} "
            "anchors; it must be built for as many anchors per location as the generator makes"
        )
    return widened(predictions.permute(0, 2, 3, 1)).reshape(len(predictions), len(anchors), values)


class RegionProposalNetwork(nn.Module):
    """Scores and refines every anchor, and proposes the best that survive NMS.

    `pre_nms_top_n` limits the boxes of each level, and `post_nms_top_n` those of an image. Both
    have the keys "training" and "testing". The losses are over `batch_size_per_image` anchors.
    """

    def __init__(
        self,
        anchor_generator: AnchorGenerator,
        head: nn.Module,
        fg_iou_thresh: float,
        bg_iou_thresh: float,
        batch_size_per_image: int,
        positive_fraction: float,
        pre_nms_top_n: Mapping[str, int],
        post_nms_top_n: Mapping[str, int],
        nms_thresh: float,
        score_thresh: float = 0.0,
    ) -> None:
        super().__init__()
        _utils.require_sampling(
            "RPN", fg_iou_thresh, bg_iou_thresh, batch_size_per_image, positive_fraction
        )
        self.anchor_generator = anchor_generator
        self.head = head
        self.box_coder = BoxCoder((1.0, 1.0, 1.0, 1.0))
        self.fg_iou_thresh = fg_iou_thresh
        self.bg_iou_thresh = bg_iou_thresh
        self.batch_size_per_image = batch_size_per_image
        self.positive_fraction = positive_fraction
        self._pre_nms_top_n = pre_nms_top_n
        self._post_nms_top_n = post_nms_top_n
        self.nms_thresh = nms_thresh
        self.score_thresh = score_thresh
        self.min_size = 1e-3

    def pre_nms_top_n(self) -> int:
        """The limit for each level in the current mode."""
        return self._pre_nms_top_n["training" if self.training else "testing"]

    def post_nms_top_n(self) -> int:
        """The limit for each image in the current mode."""
        return self._post_nms_top_n["training" if self.training else "testing"]

    def forward(
        self,
        images: ImageList | Batch,
        features: Mapping[str, Tensor],
        targets: Sequence[Mapping[str, Tensor]] | None = None,
    ) -> tuple[list[Tensor] | Proposals, dict[str, Tensor]]:
        """`propose`. For an `ImageList`, it gives a list of boxes for each image."""
        if isinstance(images, Batch):
            return self.propose(images, features)
        objects = None
        if self.training and targets is not None:
            unlabelled = [
                {"boxes": each["boxes"], "labels": each["boxes"][:, 0].long() * 0}
                for each in targets
            ]
            objects = Targets.of(unlabelled, None)
        sizes = lamina.tensor(images.image_sizes, device=images.tensors.device)
        proposals, losses = self.propose(Batch(images.tensors, sizes, sizes, objects), features)
        return proposals.unpadded(), losses

    def propose(
        self, batch: Batch, features: Mapping[str, Tensor]
    ) -> tuple[Proposals, dict[str, Tensor]]:
        """The proposals, and in training "loss_objectness" and "loss_rpn_box_reg"."""
        maps = list(features.values())
        anchors = self._anchors(batch.images, maps)
        logits, codes = self.head(maps)
        logits = [_per_anchor(*pair, 1)[..., 0] for pair in zip(logits, anchors, strict=True)]
        codes = [_per_anchor(*pair, 4) for pair in zip(codes, anchors, strict=True)]
        with lamina.no_grad():
            proposals = self._best(anchors, logits, codes, batch.sizes)
        if not self.training:
            return proposals, {}
        if batch.targets is None:
            raise ValueError("in training mode, a detector needs targets")
        return proposals, self._losses(
            lamina.cat(anchors), lamina.cat(logits, 1), lamina.cat(codes, 1), batch.targets
        )

    def _anchors(self, images: Tensor, maps: list[Tensor]) -> list[Tensor]:
        """Those of each level, which all images share."""
        generator, (height, width) = self.anchor_generator, images.shape[-2:]
        if not is_intercepted(generator, AnchorGenerator):
            return generator.per_level((height, width), maps)
        first, *_ = generator(ImageList(images, [(height, width)] * len(images)), maps)
        counts = zip(maps, generator.num_anchors_per_location(), strict=True)
        return list(first.split([each.shape[-2:].numel() * count for each, count in counts]))

    def _best(
        self, anchors: list[Tensor], logits: list[Tensor], codes: list[Tensor], sizes: Tensor
    ) -> Proposals:
        candidates = []
        for level in range(len(anchors)):
            best, chosen = logits[level].topk(min(self.pre_nms_top_n(), len(anchors[level])))
            refined = take(codes[level], chosen), anchors[level][chosen]
            candidates.append((best, *refined, lamina.full_like(chosen, level)))
        best, best_codes, best_anchors, levels = (
            lamina.cat(parts, 1) for parts in zip(*candidates, strict=True)
        )
        boxes = _utils.clipped(self.box_coder.decode_single(best_codes, best_anchors), sizes)
        valid = _utils.is_at_least(boxes, self.min_size) & (best.sigmoid() >= self.score_thresh)
        count = min(self.post_nms_top_n(), boxes.shape[1])
        kept = padded_nms(boxes, best, self.nms_thresh, count, idxs=levels, valid=valid)
        # An unused slot must be finite, for its features are computed all the same.
        return Proposals(lamina.where(kept[..., None] >= 0, take(boxes, kept), 0), kept >= 0)

    def _losses(
        self, anchors: Tensor, logits: Tensor, codes: Tensor, targets: Targets
    ) -> dict[str, Tensor]:
        matches = _utils.match(
            anchors, targets, self.fg_iou_thresh, self.bg_iou_thresh, keep_best=True
        )
        count = self.batch_size_per_image
        chosen = _utils.sample(
            matches.is_positive, matches.is_negative, count, int(count * self.positive_fraction)
        )
        objects = take(targets.boxes, take(matches.objects, chosen.positions))
        wanted = self.box_coder.encode_single(objects, anchors[chosen.positions])
        objectness = F.binary_cross_entropy_with_logits(
            take(logits, chosen.positions), chosen.is_positive.to(logits.dtype), reduction="none"
        )
        return {
            "loss_objectness": _utils.mean_over(objectness, chosen.valid),
            "loss_rpn_box_reg": _utils.box_loss(take(codes, chosen.positions), wanted, chosen),
        }
