"""Whole detectors."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from lamina import nn
from lamina.vision.models._registry import detector
from lamina.vision.models.detection._weights import Weights, following_runs, state_of
from lamina.vision.models.detection.backbone_utils import BackboneWithFPN, resnet_fpn_backbone
from lamina.vision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from lamina.vision.models.detection.mask_rcnn import MaskRCNN, MaskRCNNHeads, MaskRCNNPredictor
from lamina.vision.models.resnet import BasicBlock
from lamina.vision.ops import (
    AnchorGenerator,
    Conv2dNormActivation,
    FrozenBatchNorm2d,
    MultiScaleRoIAlign,
)

# The name of each level's feature map. Level k has a stride of 2 ** k.
_MAP_NAMES = {2: "0", 3: "1", 4: "2", 5: "3", 6: "pool"}
_POOLED_MAPS = ("0", "1", "2", "3")
_COCO_CLASSES = 91
_SMALL_CHANNELS = 32


def _pyramid(levels: Sequence[int], strides_per_anchor: int) -> tuple[list[str], AnchorGenerator]:
    """The names of the chosen levels' maps, and their anchors."""
    if not set(levels) <= set(_MAP_NAMES) or not set(levels) - {6}:
        raise ValueError(
            f"fpn_levels must be from 2 to 6, with at least one below 6, but got {list(levels)}"
        )
    ordered = sorted(set(levels))
    anchors = AnchorGenerator([strides_per_anchor << level for level in ordered], (0.5, 1.0, 2.0))
    return [_MAP_NAMES[level] for level in ordered], anchors


def _loaded[Model: nn.Module](model: Model, weights: Weights | None) -> Model:
    if weights is not None:
        model.load_state_dict(state_of(weights))
    return model


def _on_resnet50[Model: FasterRCNN](
    kind: type[Model],
    *,
    weights: Weights | None = None,
    num_classes: int | None = None,
    weights_backbone: Weights | None = None,
    trainable_backbone_layers: int | None = None,
    norm_layer: Callable[..., nn.Module] | None = None,
    fpn_levels: Sequence[int] = (2, 3, 4, 5, 6),
    **options: Any,
) -> Model:
    is_trained = weights is not None or weights_backbone is not None
    if trainable_backbone_layers is None:
        trainable_backbone_layers = 3 if is_trained else 5
    if norm_layer is None:
        norm_layer = FrozenBatchNorm2d if is_trained else nn.BatchNorm2d
    names, anchors = _pyramid(fpn_levels, strides_per_anchor=8)
    backbone = resnet_fpn_backbone(
        "resnet50",
        weights=weights_backbone,
        norm_layer=norm_layer,
        trainable_layers=trainable_backbone_layers,
        levels=names,
    )
    options.setdefault("rpn_anchor_generator", anchors)
    model = kind(backbone, _COCO_CLASSES if num_classes is None else num_classes, **options)
    return _loaded(model, weights)


@detector
@following_runs
def faster_rcnn_resnet50_fpn(**options: Any) -> FasterRCNN:
    """Faster R-CNN on ResNet-50 with a feature pyramid, with 41.8 M parameters by default.

    Args:
        weights: The detector's `state_dict`, or a file that holds it. Nothing is downloaded.
        num_classes: With the background. The default is COCO's 91.
        weights_backbone: The same for a ResNet-50 classifier.
        trainable_backbone_layers: How many stages learn: by default 3 with weights, else all 5.
        norm_layer: What stands for the backbone's batch norms: by default frozen ones with weights,
            else ordinary ones.
        fpn_levels: Which of the levels 2 to 6 to use.
        **options: The other arguments of `FasterRCNN`.
    """
    return _on_resnet50(FasterRCNN, **options)


@detector
@following_runs
def mask_rcnn_resnet50_fpn(**options: Any) -> MaskRCNN:
    """`faster_rcnn_resnet50_fpn` with masks, and with 44.4 M parameters by default."""
    return _on_resnet50(MaskRCNN, **options)


# As torchvision spells them.
fasterrcnn_resnet50_fpn = faster_rcnn_resnet50_fpn
maskrcnn_resnet50_fpn = mask_rcnn_resnet50_fpn


def _small_pool(bins: int) -> MultiScaleRoIAlign:
    return MultiScaleRoIAlign(_POOLED_MAPS, bins, sampling_ratio=2, canonical_scale=96)


def _small[Model: FasterRCNN](
    kind: type[Model],
    num_classes: int,
    *,
    weights: Weights | None = None,
    fpn_levels: Sequence[int] = (2, 3, 4, 5),
    **options: Any,
) -> Model:
    widths = (16, 32, 48, 64, 96)
    body = OrderedDict[str, nn.Module](stem=Conv2dNormActivation(3, widths[0], stride=2))
    for stage in range(1, 5):
        body[f"layer{stage}"] = BasicBlock(widths[stage - 1], widths[stage], stride=2)
    names, anchors = _pyramid(fpn_levels, strides_per_anchor=4)
    backbone = BackboneWithFPN(
        nn.Sequential(body),
        dict(zip(list(body)[1:], _POOLED_MAPS, strict=True)),
        widths[1:],
        _SMALL_CHANNELS,
        levels=names,
    )
    defaults: dict[str, Any] = {
        "min_size": 128,
        "max_size": 160,
        "rpn_anchor_generator": anchors,
        "rpn_pre_nms_top_n_train": 200,
        "rpn_pre_nms_top_n_test": 200,
        "rpn_post_nms_top_n_train": 120,
        "rpn_post_nms_top_n_test": 100,
        "rpn_batch_size_per_image": 128,
        "box_roi_pool": _small_pool(7),
        "box_head": TwoMLPHead(_SMALL_CHANNELS * 7 * 7, 256),
        "box_predictor": FastRCNNPredictor(256, num_classes),
        "box_batch_size_per_image": 48,
        "box_detections_per_img": 30,
    }
    return _loaded(kind(backbone, **defaults | options), weights)


@detector
@following_runs
def faster_rcnn_small(*, num_classes: int = _COCO_CLASSES, **options: Any) -> FasterRCNN:
    """A Faster R-CNN for images of about 128 pixels, which learns from scratch on a CPU.

    It takes `weights`, `fpn_levels` (by default 2 to 5) and the arguments of `FasterRCNN`. Its
    batch norms are not frozen.
    """
    return _small(FasterRCNN, num_classes, **options)


@detector
@following_runs
def mask_rcnn_small(*, num_classes: int = _COCO_CLASSES, **options: Any) -> MaskRCNN:
    """`faster_rcnn_small` with masks."""
    masks: dict[str, Any] = {
        "mask_roi_pool": _small_pool(14),
        "mask_head": MaskRCNNHeads(_SMALL_CHANNELS, [_SMALL_CHANNELS] * 2, dilation=1),
        "mask_predictor": MaskRCNNPredictor(_SMALL_CHANNELS, _SMALL_CHANNELS, num_classes),
    }
    return _small(MaskRCNN, num_classes, **masks | options)
