"""The task of naming the class of an image."""

import argparse
import collections
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import lamina
import lamina.nn.functional as F
from lamina import Tensor, nn
from lamina._cli import flags, transfer
from lamina._cli.data import image_sets, splits
from lamina._cli.inference.classifier import Classifier
from lamina._cli.inference.preprocessing import Preprocessing
from lamina._cli.inference.restore import SIZE_MULTIPLE, rounded_up
from lamina._cli.ranks import Ranks
from lamina._cli.saved_run import SavedRun
from lamina._cli.text import listed
from lamina._cli.training.settings import Settings, setting
from lamina._cli.training.task import Task
from lamina.vision import transforms

# Filters that were learned on photographs find little in smaller images.
_LEAST_SIDE_TO_FINE_TUNE = 96
_FRACTION = flags.number(0, 1)


def _rand_augment(text: str) -> str:
    try:
        transforms.RandAugment.from_config(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _side(text: str) -> int:
    if (side := flags.integer(SIZE_MULTIPLE)(text)) % SIZE_MULTIPLE:
        raise argparse.ArgumentTypeError(f"must be a multiple of {SIZE_MULTIPLE}, but got {side}")
    return side


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassificationSettings(Settings):
    """The size of the images, the augmentations and the loss."""

    # Batch norm needs two values for each channel, and the coarsest features may be one pixel.
    batch_size: int | None = setting(None, flags.integer(2), "images in a batch on each rank")
    image_size: int | None = setting(
        None, _side, "the side of the model's images; if unset, the data's, up to 224"
    )
    crop_scale: float | None = setting(
        None, _FRACTION, "crop at random, keeping at least this part of the area"
    )
    center_crop: float = setting(
        1.0, flags.number(0.1, 1), "the part of the shorter side that is kept of other images"
    )
    interpolation: str = setting(
        "bilinear", flags.one_of(("bilinear", "bicubic")), "bilinear or bicubic"
    )
    hflip: float = setting(0.0, _FRACTION, "the probability of a flip from left to right")
    color_jitter: float = setting(
        0.0, _FRACTION, "how far brightness, contrast and saturation vary"
    )
    auto_augment: str | None = setting(
        None, _rand_augment, "a RandAugment, such as randaug-m7-mstd0.5"
    )
    random_erasing: float = setting(0.0, _FRACTION, "the probability of erasing a rectangle")
    mixup: float = setting(0.0, flags.number(0), "MixUp's alpha, or 0 for none")
    cutmix: float = setting(0.0, flags.number(0), "CutMix's alpha; with both, a coin picks one")
    label_smoothing: float = setting(0.1, _FRACTION, "the part of a label spread over all classes")
    zero_init_residual: bool = setting(
        True, flags.boolean, "whether residual blocks start as their shortcuts"
    )


class Classification(Task[ClassificationSettings]):
    """Cross entropy on augmented images."""

    settings_type = ClassificationSettings
    fine_tuning: ClassVar[dict[str, str]] = {"lr": "0.001"}

    predictor: Classifier

    def __init__(
        self, settings: ClassificationSettings, ranks: Ranks, resumed: SavedRun | None = None
    ) -> None:
        super().__init__(settings, ranks, resumed)
        known = () if self.resumed is None else self.resumed.classes
        sets = image_sets.load(settings.source, known)
        self.train_set, self.held_out, self.provenance = sets.train, sets.held_out, sets.provenance
        counts = collections.Counter(sets.train.labels)
        if len(sets.classes) < 2:
            raise ValueError(
                f"a classifier needs two classes or more, but {sets.provenance.training} has only "
                f"'{listed(sets.classes)}'; name the folder that has a subfolder for each class "
                "with --data or --train-folder"
            )
        labels = range(len(sets.classes))
        self.notes.append(splits.class_counts(sets.classes, [counts[i] for i in labels], "images"))

        self._images = images = self._preprocessing(sets)
        self.facts = {"classes": sets.classes, "mean": images.mean, "std": images.std}
        options: dict[str, Any] = {"num_classes": len(labels), "in_channels": len(images.mean)}
        if self.architecture.is_built_in:
            options["zero_init_residual"] = settings.zero_init_residual
        elif self.architecture.fixed_size is not None:
            options["img_size"] = images.size
        description = self.describe(
            options=options,
            classes=sets.classes,
            preprocessing=dataclasses.asdict(images),
            batch_size=self.batch_size,
        )
        self.predictor = Classifier(description, settings.mode)
        self._augment = transforms.Compose(self._augmentations())
        self._mixers = [
            kind(alpha=alpha, num_classes=len(labels))
            for kind, alpha in (
                (transforms.MixUp, settings.mixup),
                (transforms.CutMix, settings.cutmix),
            )
            if alpha > 0
        ]

    def _preprocessing(self, sets: image_sets.ImageSets) -> Preprocessing:
        """It suits the data, unless weights have to be shown what they are used to."""
        settings, weights = self.settings, self.weights
        mean, std = sets.mean_and_std()
        chosen = [settings.image_size] * 2 if settings.image_size else None
        size = chosen or rounded_up(sets.size())
        if weights is not None:
            if weights.mean and weights.std:
                mean, std = weights.mean, weights.std
            elif len(mean) != (channels := _channels(weights.state, len(mean))):
                mean, std = image_sets.IMAGENET_MEAN[:channels], image_sets.IMAGENET_STD[:channels]
            if weights.run is not None and weights.size:
                size = weights.size
            elif weights.size:
                size = [max(side, min(_LEAST_SIDE_TO_FINE_TUNE, *weights.size)) for side in size]
        size = self.architecture.fixed_size or size
        if self.resumed is not None and settings.weights is not None:
            mean, std, size = (self.resumed.preprocessing[key] for key in ("mean", "std", "size"))
        return Preprocessing(
            size=chosen or size,
            center_crop=settings.center_crop,
            interpolation=settings.interpolation,
            mean=mean,
            std=std,
            stored_size=sets.train.stored_size,
        )

    def _augmentations(self) -> list[Callable[..., Any]]:
        settings, images = self.settings, self._images
        interpolation = transforms.InterpolationMode(settings.interpolation)
        steps: list[Callable[..., Any]] = []
        if settings.crop_scale is not None:
            scale = (settings.crop_scale, 1.0)
            steps.append(
                transforms.RandomResizedCrop(images.size, scale, interpolation=interpolation)
            )
        if settings.hflip:
            steps.append(transforms.RandomHorizontalFlip(settings.hflip))
        if settings.auto_augment is not None:
            fill = [round(255 * mean) for mean in images.mean]
            steps.append(
                transforms.RandAugment.from_config(settings.auto_augment, interpolation, fill)
            )
        if jitter := settings.color_jitter:
            steps.append(transforms.ColorJitter(jitter, jitter, jitter))
        crop = [images.cropped] if settings.crop_scale is None else []
        return [*crop, images.picture, *steps] if steps else [*crop]

    def collate(self, samples: Iterable[Any]) -> Any:
        augmented = [(self._augment(image), label) for image, label in samples]
        images = self._images.stacked([image for image, _ in augmented])
        labels = lamina.tensor([label for _, label in augmented])
        if self.settings.random_erasing or self._mixers:
            images = self._images.standardized(images)
        if self.settings.random_erasing:
            erase = transforms.RandomErasing(self.settings.random_erasing, inplace=True)
            for image in images:
                erase(image)
        return (
            transforms.RandomChoice(self._mixers)(images, labels)
            if self._mixers
            else (images, labels)
        )

    def build_model(self) -> nn.Module:
        run = self.predictor.run
        model = self.architecture.build(run.options)
        if self.weights is not None:
            head = _head(model.state_dict(), len(run.classes))
            self.notes.append(transfer.load(model, self.weights, run.classes, head))
            self.weights = None  # They take as much memory as the model.
        return model

    def losses(self, model: nn.Module, batch: Any) -> dict[str, Tensor]:
        images, labels = batch
        logits, smoothing = self.predictor.logits(model, images), self.settings.label_smoothing
        return {"loss": F.cross_entropy(logits, labels, label_smoothing=smoothing)}


def _channels(state: dict[str, Any], usual: int) -> int:
    """Those that the first convolution takes, if they are grey or RGB."""
    filters = [each.shape[1] for each in state.values() if getattr(each, "ndim", 0) == 4]
    return filters[0] if filters[:1] in ([1], [3]) else usual


def _head(state: dict[str, Tensor], classes: int) -> list[str]:
    """The keys of the last layer that has a matrix with a row for each class."""
    fitting = [key for key, each in state.items() if getattr(each, "shape", ())[:1] == (classes,)]
    layers = [key.rpartition(".")[0] for key in fitting if state[key].ndim > 1]
    return [key for key in fitting if [key.rpartition(".")[0]] == layers[-1:]]
