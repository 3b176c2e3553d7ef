"""The task of finding the objects in an image, with their boxes and perhaps their masks."""

import copy
import dataclasses
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

import lamina
from lamina import Tensor, nn
from lamina._cli import flags, pretrained, transfer
from lamina._cli.data import scene_sets, splits
from lamina._cli.inference import drawing
from lamina._cli.inference.detector import Detector
from lamina._cli.ranks import Ranks
from lamina._cli.saved_run import SavedRun
from lamina._cli.training.settings import ConflictError, Settings, setting
from lamina._cli.training.task import KeepPicture, Task
from lamina._extras import needed_for
from lamina.vision.datasets._coco_file import Id
from lamina.vision.models.detection.padded import Batch
from lamina.vision.models.detection.transform import GeneralizedRCNNTransform

type _Sample = tuple[Tensor, dict[str, Any]]

_SIDE = flags.integer(32)
_SCENE_SIZES = {"min_size": [128], "max_size": 160}
_TRANSFORM_FIELDS = ("min_size", "max_size", "image_mean", "image_std")
_CLASS_SCORES = "roi_heads.box_predictor.cls_score.weight"
_MASK_LAYERS = ("roi_heads.mask_head.", "roi_heads.mask_predictor.")
# The layers whose sizes depend on the classes.
_CLASS_LAYERS = ("roi_heads.box_predictor.", "roi_heads.mask_predictor.mask_fcn_logits.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectionSettings(Settings):
    """The annotations, the size of the images and the shape of the detector."""

    total_batch_size: ClassVar[int] = 8

    model: str = "mask_rcnn_small"
    epochs: int = 6
    lr: float = 0.003
    clip_norm: float | None = 5.0

    train_annotations: str | None = setting(
        None, flags.path_in_data, "the COCO file to train on; if unset, it is found in the data"
    )
    val_annotations: str | None = setting(
        None, flags.path_in_data, "the same for the held-out images"
    )
    min_size: tuple[int, ...] = setting(
        (), flags.several(_SIDE), "the shorter side of an image, or several to draw from"
    )
    max_size: int | None = setting(None, _SIDE, "the limit of its longer side")
    hflip: float = setting(0.0, flags.number(0, 1), "the probability of a flip from left to right")
    fpn_levels: tuple[int, ...] = setting(
        (), flags.several(flags.integer(2, 6)), "the pyramid's levels, such as 3,4,5", is_fixed=True
    )
    weights_backbone: str | None = setting(
        None, flags.weights, "a ResNet's weights for the backbone, whose first stage is then frozen"
    )
    devices: tuple[lamina.device, ...] = setting(
        (),
        flags.several(flags.device),
        "devices that share each batch in one process, such as cuda:0,cuda:1",
    )
    pictures: int = setting(4, flags.integer(0), "how many held-out images to draw predictions on")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights_backbone and not self.model.endswith("_rcnn_resnet50_fpn"):
            reason = f"weights_backbone needs a model with a ResNet, not {self.model}"
            raise ConflictError(reason, "weights_backbone", "model")
        if self.devices:
            if self.device not in (Settings.device, self.devices[0]):
                reason = f"device is {self.device}, which is not the first of the devices"
                raise ConflictError(reason, "device", "devices")
            object.__setattr__(self, "device", self.devices[0])


def _flipped(image: Tensor, target: dict[str, Any]) -> _Sample:
    x1, y1, x2, y2 = target["boxes"].unbind(1)
    width = image.shape[2]
    changed = {"boxes": lamina.stack((width - x2, y1, width - x1, y2), 1)}
    if "masks" in target:
        changed["masks"] = target["masks"].flip(2)
    return image.flip(2), target | changed


class Detection(Task[DetectionSettings]):
    """The losses of Faster or Mask R-CNN."""

    settings_type = DetectionSettings

    _transform: GeneralizedRCNNTransform

    def __init__(
        self, settings: DetectionSettings, ranks: Ranks, resumed: SavedRun | None = None
    ) -> None:
        with needed_for("measuring a detector"):  # Better to fail now than after training.
            import PIL  # noqa: F401
            import pycocotools  # noqa: F401
        if settings.devices and ranks.count > 1:
            raise ValueError("--devices is for one process; give each rank its own with --device")
        super().__init__(settings, ranks, resumed)
        # The run whose options and sizes are the defaults.
        self._earlier = self.resumed or (None if self.weights is None else self.weights.run)
        if self._earlier is not None and self._earlier.finds == "classes":
            raise ValueError(
                f"{settings.model} needs a detector's weights, but those of {self._earlier.model} "
                "are a classifier's; a ResNet-50's go to --weights-backbone"
            )
        sets = scene_sets.load(settings.source, self.architecture.finds == "masks", self._numbering)
        self.train_set, self.held_out, self.provenance = sets.train, sets.held_out, sets.provenance
        classes, counts = sets.train.classes, scene_sets.object_counts(sets.train)
        if not any(counts):
            raise ValueError(
                f"there is nothing to train on in {sets.provenance.training}: its training images "
                "have no objects, or only crowds"
            )
        self.facts = {"classes": classes}
        used = [label for label, count in enumerate(counts) if count]
        self.notes.append(
            splits.class_counts([classes[i] for i in used], [counts[i] for i in used], "objects")
        )

    def _numbering(self, categories: dict[Id, str]) -> Mapping[Id, str]:
        """Each category keeps the output that the weights have learned for it."""
        if self._earlier is not None:
            known = scene_sets.categories_of(self._earlier)
            if list(known.values()) == list(categories.values()):
                return categories
            return known if set(categories.values()) <= set(known.values()) else categories
        if self.weights is None:
            return categories
        # Without names, outputs go by id, as in torchvision's 91 for COCO's 80 categories. Ids
        # without gaps are the file's own numbering, and say nothing about the weights.
        scores = transfer.unwrapped(self.weights.state, {_CLASS_SCORES})[0].get(_CLASS_SCORES, ())
        ids = range(1, len(scores))
        if list(categories) == list(ids[: len(categories)]) or not categories.keys() <= set(ids):
            return categories
        return {id_: categories.get(id_, f"category {id_}") for id_ in ids}

    def _options(self) -> dict[str, Any]:
        settings, earlier = self.settings, self._earlier
        options: dict[str, Any] = {"num_classes": len(self.train_set.classes)}
        if self.resumed is not None:
            return self.resumed.options | options
        inherited = {} if earlier is None else earlier.options
        if levels := list(settings.fpn_levels) or inherited.get("fpn_levels"):
            options["fpn_levels"] = levels
        if self.architecture.is_built_in and "resnet" in settings.model:
            # Statistics that were never measured must not be frozen.
            has_weights = bool(settings.weights or settings.weights_backbone)
            options["frozen_norm"] = inherited.get("frozen_norm", has_weights)
            options["trainable_backbone_layers"] = 3 if settings.weights_backbone else 5
        return options

    def _sizes(self) -> dict[str, Any]:
        settings = self.settings
        sizes: dict[str, Any] = {} if settings.data else dict(_SCENE_SIZES)
        if self._earlier is not None:
            sizes |= self._earlier.preprocessing
        if settings.min_size:  # The longer side is as 1333 is to 800.
            sizes |= {"min_size": settings.min_size, "max_size": max(settings.min_size) * 5 // 3}
        return sizes | ({"max_size": settings.max_size} if settings.max_size else {})

    def build_model(self) -> nn.Module:
        settings, options, classes = self.settings, self._options(), self.train_set.classes
        backbone = {}
        if settings.weights_backbone is not None and self.resumed is None:
            state = pretrained.read(settings.weights_backbone).state
            backbone["weights_backbone"] = transfer.unwrapped(state, {"layer4.0.conv1.weight"})[0]
        model = self.architecture.build(options | backbone)
        vars(model.transform).update(self._sizes())
        if self.weights is not None:
            head = [key for key in model.state_dict() if key.startswith(_CLASS_LAYERS)]
            self.notes.append(transfer.load(model, self.weights, classes, head, _MASK_LAYERS))
            self.weights = None  # They take as much memory as the model.
        # A copy, which stays in training mode whenever the workers start.
        self._transform = copy.deepcopy(model.transform)
        categories = getattr(self.train_set, "categories", None)
        description = self.describe(
            options=options,
            classes=classes,
            category_ids=categories and list(categories),
            preprocessing={name: getattr(model.transform, name) for name in _TRANSFORM_FIELDS},
            # Padding an image to the size of another changes what is found in it.
            batch_size=1,
        )
        self.predictor = Detector(description, settings.mode, self._transform)
        return model

    def order(self, stream: np.random.Generator, group: int) -> Sequence[int]:
        """Wide images go with wide ones and tall with tall, which saves padding."""
        shuffled = stream.permutation(len(self.train_set))
        shuffled = shuffled[: len(shuffled) - len(shuffled) % group]
        is_wide = [width > height for height, width in map(self.train_set.size, shuffled.tolist())]
        batches = shuffled[np.argsort(is_wide, kind="stable")].reshape(-1, group)
        indices: list[int] = stream.permutation(batches).ravel().tolist()
        return indices

    def collate(self, samples: Iterable[_Sample]) -> Batch:
        hflip = self.settings.hflip
        return self._transform.collate(
            [_flipped(*each) if random.random() < hflip else each for each in samples]
        )

    def losses(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        if self.settings.devices:
            model = nn.DataParallel(model, list(self.settings.devices))
        return {name: loss.mean() for name, loss in model(batch).items()}

    def draw(self, model: nn.Module, keep: KeepPicture) -> None:
        for index in range(min(self.settings.pictures, len(self.held_out))):
            image = self.held_out[index][0]
            batch = self.predictor.collate([image.to(self.ranks.device)])
            (found,) = self.predictor.predict(model, batch)
            keep(f"held_out_{index}", drawing.draw(image, found, self.train_set.classes))
