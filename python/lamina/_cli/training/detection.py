"""The task of finding the objects in an image, with their boxes and perhaps their masks."""

import copy
import dataclasses
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import lamina
from lamina import Tensor, nn
from lamina._cli import flags
from lamina._cli.training import average_precision, drawing, scene_sets
from lamina._cli.training.log import Log
from lamina._cli.training.ranks import Ranks
from lamina._cli.training.settings import ConflictError, Settings, setting
from lamina._cli.training.task import Task
from lamina._extras import needed_for
from lamina.vision.models._registry import DETECTORS
from lamina.vision.models.detection._weights import state_of
from lamina.vision.models.detection.padded import Batch, Detections
from lamina.vision.models.detection.transform import GeneralizedRCNNTransform

type _Sample = tuple[Tensor, dict[str, Any]]

_SIDE = flags.integer(32)
_SCENE_SIZES = {"min_size": 128, "max_size": 160}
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
        None, flags.path, "the COCO file to train on; if unset, it is found in the data"
    )
    val_annotations: str | None = setting(None, flags.path, "the same for the held-out images")
    min_size: tuple[int, ...] = setting(
        (), flags.several(_SIDE), "the shorter side of an image, or several to draw from"
    )
    max_size: int | None = setting(None, _SIDE, "the limit of its longer side")
    hflip: float = setting(0.0, flags.number(0, 1), "the probability of a flip from left to right")
    fpn_levels: tuple[int, ...] = setting(
        (), flags.several(flags.integer(2, 6)), "the pyramid's levels, such as 3,4,5", is_fixed=True
    )
    weights: str | None = setting(
        None, flags.path, "a detector's weights to start from; its classes may differ"
    )
    weights_backbone: str | None = setting(
        None, flags.path, "a ResNet's weights for the backbone, whose first stage is then frozen"
    )
    devices: tuple[lamina.device, ...] = setting(
        (),
        flags.several(flags.device),
        "devices that share each batch in one process, such as cuda:0,cuda:1",
    )
    pictures: int = setting(4, flags.integer(0), "how many held-out images to draw predictions on")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights_backbone and "resnet" not in self.model:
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


def _detect(model: nn.Module, batch: Batch) -> Detections:
    detections: Detections = model(batch)
    return detections


class Detection(Task[DetectionSettings]):
    """The losses of Faster or Mask R-CNN, measured by COCO's average precision."""

    settings_type = DetectionSettings
    models = DETECTORS
    # A kernel for fixed sizes may add in another order than one for any size. If a run began with
    # the former, so would its resumption, and the two would differ in their last bits.
    dynamic = True

    _transform: GeneralizedRCNNTransform

    def __init__(self, settings: DetectionSettings, ranks: Ranks) -> None:
        super().__init__(settings, ranks)
        with needed_for("measuring a detector"):  # Better to fail now than after training.
            import PIL  # noqa: F401
            import pycocotools  # noqa: F401
        if settings.devices and ranks.count > 1:
            raise ValueError("--devices is for one process; give each rank its own with --device")
        self._has_masks = settings.model.startswith("mask_")
        self.data_name = settings.data or "scenes of digits"
        self.train_set, self.held_out = scene_sets.load(
            settings.data, settings.train_annotations, settings.val_annotations, self._has_masks
        )
        self.metadata = {"classes": self.train_set.classes}
        self._predict = self.compiled(_detect)

    def build_model(self) -> nn.Module:
        settings = self.settings
        options: dict[str, Any] = {} if settings.data else dict(_SCENE_SIZES)
        for name in ("min_size", "max_size", "fpn_levels", "weights_backbone"):
            if value := getattr(settings, name):
                options[name] = value
        if settings.min_size and not settings.max_size:
            options["max_size"] = max(settings.min_size) * 5 // 3  # As 1333 is to 800.
        model = DETECTORS[settings.model](num_classes=len(self.train_set.classes), **options)
        if settings.weights is not None:
            own, given = model.state_dict(), state_of(settings.weights)
            fresh = {
                key: own[key]
                for key, value in given.items()
                if key.startswith(_CLASS_LAYERS) and key in own and value.shape != own[key].shape
            }
            model.load_state_dict({**given, **fresh})
        # A copy, which stays in training mode whenever the workers start.
        self._transform = copy.deepcopy(model.transform)
        return model

    def order(self, stream: np.random.Generator, group: int) -> Sequence[int]:
        """Wide images go with wide ones and tall with tall, which saves padding."""
        shuffled = stream.permutation(len(self.train_set))
        shuffled = shuffled[: len(shuffled) - len(shuffled) % group]
        is_wide = [width > height for height, width in map(self.train_set.size, shuffled.tolist())]
        batches = shuffled[np.argsort(is_wide, kind="stable")].reshape(-1, group)
        indices: list[int] = stream.permutation(batches).ravel().tolist()
        return indices

    def collate(self, samples: list[_Sample]) -> Batch:
        hflip = self.settings.hflip
        return self._transform.collate(
            [_flipped(*each) if random.random() < hflip else each for each in samples]
        )

    def collate_held_out(self, samples: list[_Sample]) -> Batch:
        return self._transform.batch([image for image, _ in samples])

    def losses(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        if self.settings.devices:
            model = nn.DataParallel(model, list(self.settings.devices))
        return {name: loss.mean() for name, loss in model(batch).items()}

    def _found(self, model: nn.Module, batches: Iterable[Batch]) -> Iterator[dict[str, Tensor]]:
        """One image at a time, since its masks are a hundred times its size."""
        for batch in batches:
            sizes = batch.sizes.tolist(), batch.original_sizes.tolist()
            detections = self._predict(model, batch).unpadded()
            for found, size, original in zip(detections, *sizes, strict=True):
                yield self._transform.postprocess([found], [size], [original])[0]

    def evaluate(self, model: nn.Module, batches: Iterable[Batch], log: Log) -> dict[str, float]:
        ranks, own = self.ranks, []
        for number, found in enumerate(self._found(model, batches)):
            own.append(average_precision.as_annotations(found))
            if ranks.is_first and number < self.settings.pictures:
                self._show(number * ranks.count, found, log)
        # The ranks took the images in turn.
        turns = itertools.zip_longest(*ranks.gather(own))
        everything = [image for turn in turns for image in turn if image is not None]
        results = {}
        if ranks.is_first:
            results = average_precision.measure(self.held_out, everything, self._has_masks)
        return ranks.gather(results)[0]

    def _show(self, index: int, found: dict[str, Tensor], log: Log) -> None:
        pixels = drawing.draw(self.held_out[index][0], found, self.train_set.classes)
        name = f"held_out_{index}"
        if log.keeps_pictures:
            log.picture(name, pixels)
            return
        from PIL import Image

        folder = Path("runs", self.settings.model, "pictures")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{name}.png")
        if index == 0:
            log.say(f"pictures: {folder}")
