"""The data of a classifier: the digits, CIFAR, IDX files, or a folder for each class."""

import dataclasses
import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina._cli.data import class_folders, splits
from lamina._cli.data.class_folders import Labelled
from lamina._cli.data.splits import Provenance, Source
from lamina._cli.text import listed
from lamina._run_format import Description
from lamina.vision import datasets
from lamina.vision.datasets import LabelledImages

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_STD = [0.229, 0.224, 0.225]
_HELD_OUT_EVERY = 10
_MEASURED_IMAGES = 9
_LARGEST_USUAL_SIDE = 224
_IDX_NAME = re.compile(r"(.*[-_.])?(train|t10k|test)[-_.](images|labels)([-_.]idx.*)?(\.gz)?", re.I)


@dataclasses.dataclass
class Images:
    """Images with their labels: the paths of files, or one array `[N, H, W]` or `[N, H, W, C]`."""

    sources: Any
    labels: list[int]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        source = self.sources[index]
        image = datasets.default_loader(source) if isinstance(source, str) else source
        return image, self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored_size(self) -> list[int] | None:
        """The height and width of images in an array."""
        return list(self.sources.shape[1:3]) if isinstance(self.sources, np.ndarray) else None

    def subset(self, indices: list[int]) -> "Images":
        """Those with these indices."""
        sources = self.sources[indices] if self.stored_size else [self.sources[i] for i in indices]
        return Images(sources, [self.labels[i] for i in indices])


@dataclasses.dataclass
class ImageSets:
    """Training and held-out images."""

    train: Images
    held_out: Images
    classes: list[str]
    provenance: Provenance

    def size(self) -> list[int]:
        """The height and width that suit the images."""
        if (stored := self.train.stored_size) is not None:
            return stored
        measured = range(0, len(self.held_out), max(len(self.held_out) // _MEASURED_IMAGES, 1))
        side = statistics.median_low(min(self.held_out[i][0].size) for i in measured)
        return [min(side, _LARGEST_USUAL_SIDE)] * 2

    def mean_and_std(self) -> tuple[list[float], list[float]]:
        """Of each channel, where white is 1. For files they are ImageNet's."""
        if self.train.stored_size is None:
            return IMAGENET_MEAN, IMAGENET_STD
        levels, means, deviations = np.arange(256) / 255, [], []
        pixels = self.train.sources
        for channel in np.moveaxis(pixels if pixels.ndim == 4 else pixels[..., None], -1, 0):
            # From a histogram, since the images as floats would take eight times the memory.
            counts = sum(np.bincount(image.ravel(), minlength=256) for image in channel)
            mean = np.average(levels, weights=counts)
            deviation = np.sqrt(np.average((levels - mean) ** 2, weights=counts))
            # Rounded, so that a run that is resumed on another machine finds the same.
            means.append(round(float(mean), 4))
            deviations.append(round(float(deviation), 4) or 1.0)
        return means, deviations


def load(source: Source, known: Sequence[str] = ()) -> ImageSets:
    """The data to train on. `known` has the classes, if a trained model has settled them."""
    if source.data is None and source.train_folder is None:
        if source.val_folder is not None:
            raise ValueError("--val-folder needs --data, the folder with the training images")
        train, test = datasets.Digits(train=True), datasets.Digits(train=False)
        return _in_memory(train, test, "the bundled digits", source)
    root = Path(source.data or "")
    if not root.exists():
        raise FileNotFoundError(f"the folder '{root}' does not exist")
    if not root.is_dir():
        raise NotADirectoryError(f"'{root}' is a file; give the folder that holds the data")
    folder, is_of_files = root, source.train_folder or source.val_folder
    while not is_of_files:
        if (sets := _arrays_in(folder, source)) is not None:
            return sets
        if len(inner := splits.subfolders(folder)) != 1:
            break
        (folder,) = inner
    return _in_folders(root, source, known)


def _arrays_in(root: Path, source: Source) -> ImageSets | None:
    for kind in (datasets.CIFAR10, datasets.CIFAR100):
        if kind._locate(root) is not None:
            train, test = kind(root, train=True), kind(root, train=False)
            arrays = [LabelledImages(x.data, np.array(x.targets, np.uint8)) for x in (train, test)]
            sets = _in_memory(arrays[0], arrays[1], f"{kind.__name__} in '{root}'", source)
            return dataclasses.replace(sets, classes=train.classes)
    entries = [*root.iterdir(), *root.glob("raw/*")]
    if not any(_IDX_NAME.fullmatch(path.name) and path.is_file() for path in entries):
        return None
    train_set, test_set = datasets.IDX(root, train=True), datasets.IDX(root, train=False)
    sizes = [list(each.data.shape[1:]) for each in (train_set, test_set)]
    if sizes[0] != sizes[1]:
        raise ValueError(
            f"'{root}' has training images of {sizes[0]} but test images of {sizes[1]}"
        )
    return _in_memory(train_set, test_set, f"the IDX files in '{root}'", source)


def _in_memory(train: LabelledImages, test: LabelledImages, name: str, source: Source) -> ImageSets:
    classes = list(map(str, range(int(train.targets.max()) + 1)))
    images, held_out = (Images(each.data, each.targets.tolist()) for each in (train, test))
    if source.val_every is not None:
        provenance = Provenance(name, splits.one_in(source.val_every))
        return ImageSets(*_divided(images, source.val_every), classes, provenance)
    return ImageSets(
        images, held_out, classes, Provenance(name, f"the test images of {name}", True)
    )


def _divided(images: Images, every: int) -> tuple[Images, Images]:
    kept, held_out = splits.divided(range(len(images)), every)
    return images.subset(kept), images.subset(held_out)


def _in_folders(root: Path, source: Source, known: Sequence[str]) -> ImageSets:
    layout = class_folders.find(root, source, known)
    classes, folder = sorted(layout.train.files), layout.train.folder
    train = _numbered(layout.train, classes, f"'{folder}'")
    provenance = Provenance(f"'{folder}'", "", layout.is_test_set, layout.left_out)
    if layout.held_out is not None:
        provenance.held_out = f"'{layout.held_out.folder}'"
        held_out = _numbered(layout.held_out, classes, f"'{folder}'")
        if shared := set(map(os.path.abspath, held_out.sources)) & set(
            map(os.path.abspath, train.sources)
        ):
            raise ValueError(
                f"{len(shared):,} images are both trained on and held out, such as "
                f"'{min(shared)}'; --train-folder and --val-folder must not overlap"
            )
        return ImageSets(train, held_out, classes, provenance)
    every = source.val_every or _HELD_OUT_EVERY
    provenance.held_out = splits.one_in(every)
    # A test set may well have the same file names, but hardly the same lengths.
    lengths = map(os.path.getsize, train.sources)
    provenance.digest = splits.digest(zip(train.labels, lengths, strict=True))
    return ImageSets(*_divided(train, every), classes, provenance)


def _labels(names: Sequence[str], classes: Sequence[str], place: str, owner: str) -> list[int]:
    """Labels go by name, since a class that has no folder would shift all later numbers."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := sorted(set(names) - numbers.keys()):
        raise ValueError(f"{place} has classes that {owner} lacks: {listed(unknown)}")
    return [numbers[name] for name in names]


def _numbered(found: Labelled, classes: Sequence[str], owner: str) -> Images:
    names = [name for name, paths in found.files.items() for _ in paths]
    files = [path for paths in found.files.values() for path in paths]
    return Images(files, _labels(names, classes, f"'{found.folder}'", owner))


def for_evaluation(source: Source, run: Description, is_own_data: bool) -> tuple[Images, str]:
    """What training holds out of this data; or all of it, if it is no data that a run has seen."""
    if source.val_folder is not None:
        folder = splits.given_folder(source.data, source.val_folder, "--val-folder")
        found = class_folders.named_held_out(folder, run.classes)
        return _numbered(found, run.classes, "the run"), f"'{found.folder}'"
    sets = load(source, run.classes)
    images, place = sets.held_out, sets.provenance.held_out
    if sets.provenance.digest is not None:
        if sets.provenance.was_divided_by(run, is_own_data):
            place += f" in {sets.provenance.training}"
        else:
            images = Images(images.sources + sets.train.sources, images.labels + sets.train.labels)
            place = f"all of {sets.provenance.training}"
    names = [
        sets.classes[label] if label < len(sets.classes) else str(label) for label in images.labels
    ]
    return Images(images.sources, _labels(names, run.classes, place, "the run")), place
