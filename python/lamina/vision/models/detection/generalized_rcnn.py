"""How the stages of a two-stage detector fit together."""

from collections.abc import Mapping, Sequence

import lamina
from lamina import Tensor, nn
from lamina.vision.models.detection._interception import is_intercepted
from lamina.vision.models.detection.padded import Batch, Detections
from lamina.vision.models.detection.roi_heads import RoIHeads
from lamina.vision.models.detection.rpn import RegionProposalNetwork
from lamina.vision.models.detection.transform import GeneralizedRCNNTransform

__all__ = ["GeneralizedRCNN"]


class GeneralizedRCNN(nn.Module):
    """A backbone, an RPN and heads. It takes a list of images `[C, H, W]` from 0 to 1.

    In training it also takes a target for each, and gives a dict of losses. A target has "boxes"
    `[N, 4]`, "labels" `[N]` and for Mask R-CNN "masks" `[N, H, W]`. In evaluation it gives a dict
    for each image, with "boxes", "labels", "scores" and "masks" `[N, 1, H, W]` from 0 to 1.

    It also takes what `transform.batch` makes of these. The call is then one graph, and evaluation
    gives padded `Detections` for `transform.unbatch`.
    """

    def __init__(
        self,
        backbone: nn.Module,
        rpn: RegionProposalNetwork,
        roi_heads: RoIHeads,
        transform: GeneralizedRCNNTransform,
    ) -> None:
        super().__init__()
        self.transform = transform
        self.backbone = backbone
        self.rpn = rpn
        self.roi_heads = roi_heads

    def forward(
        self,
        images: Sequence[Tensor] | Batch,
        targets: Sequence[Mapping[str, Tensor]] | None = None,
    ) -> dict[str, Tensor] | list[dict[str, Tensor]] | Detections:
        if isinstance(images, Batch) and targets is not None:
            raise ValueError("a Batch has its own targets, so the model takes no others with it")
        if self.training and (images.targets if isinstance(images, Batch) else targets) is None:
            raise ValueError("in training mode, a detector needs targets; to predict, call eval()")
        if isinstance(images, Batch):
            return self._through_padded(images)
        targets = targets if self.training else None
        if is_intercepted(self.rpn, RegionProposalNetwork) or is_intercepted(
            self.roi_heads, RoIHeads
        ):
            return self._through_lists(images, targets)
        batch = self.transform.batch(images, targets)
        result = self._through_padded(batch)
        return self.transform.unbatch(result, batch) if isinstance(result, Detections) else result

    def _through_padded(self, batch: Batch) -> dict[str, Tensor] | Detections:
        features = self._features(batch.images)
        proposals, rpn_losses = self.rpn(batch, features)
        detections, losses = self.roi_heads(features, proposals, batch)
        result: dict[str, Tensor] | Detections = (
            losses | rpn_losses if self.training else detections
        )
        return result

    def _through_lists(
        self, images: Sequence[Tensor], targets: Sequence[Mapping[str, Tensor]] | None
    ) -> dict[str, Tensor] | list[dict[str, Tensor]]:
        """The stages take and give what they do in torchvision, which breaks a graph."""
        padded, resized = self.transform(images, targets)
        features = self._features(padded.tensors)
        proposals, rpn_losses = self.rpn(padded, features, resized)
        found, losses = self.roi_heads(features, proposals, padded.image_sizes, resized)
        if self.training:
            return {**losses, **rpn_losses}
        original_sizes = [image.shape[1:] for image in images]
        return self.transform.postprocess(found, padded.image_sizes, original_sizes)

    def _features(self, images: Tensor) -> Mapping[str, Tensor]:
        features = self.backbone(images.to(self._input_dtype(images)))
        return {"0": features} if isinstance(features, Tensor) else features

    def _input_dtype(self, images: Tensor) -> lamina.dtype:
        """That of the first layer, so that a model cast to a half type takes the same batches."""
        for parameter in self.backbone.parameters():
            return parameter.dtype
        return images.dtype
