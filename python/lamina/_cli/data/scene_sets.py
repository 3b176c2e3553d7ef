"""The data of a detector: COCO files with their images, or scenes of digits."""

import collections
import copy
import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from lamina._cli.data import splits
from lamina._cli.data.splits import Provenance, Source, Split, subfolders, visible
from lamina._cli.text import listed
from lamina._run_format import Description
from lamina.vision.datasets import CocoInstances, DigitScenes
from lamina.vision.datasets._coco_file import Id
from lamina.vision.datasets.coco import find_image

type Scenes = CocoInstances | DigitScenes
# Given a file's categories, those whose order decides the labels.
type Numbering = Callable[[dict[Id, str]], Mapping[Id, str]]

# COCO's own download has these beside the instances.
_OTHER_TASKS = ("captions", "person_keypoints", "image_info", "panoptic", "stuff")
# Folders of pictures that are named like the photographs, and as large.
_LABEL_MAPS = re.compile(
    r"annotation|panoptic|semantic|stuff|(?<![a-z])(label|mask|gt|depth)s?(?![a-z])|segm"
)
_PHOTOGRAPHS = re.compile(r"image|img|photo|rgb")
_HELD_OUT_EVERY = 5
_IMAGES_TO_PROBE = 20


@dataclasses.dataclass
class SceneSets:
    """Both have the same classes."""

    train: Scenes
    held_out: Scenes
    provenance: Provenance


def _parts(path: Path, folder: Path) -> tuple[str, ...]:
    return path.relative_to(folder).parts if path.is_relative_to(folder) else (path.name,)


def _split(path: Path, folder: Path) -> Split | None:
    return next(filter(None, map(splits.split_of, reversed(_parts(path, folder)))), None)


def _annotation_files(folder: Path) -> list[Path]:
    return [
        path
        for place in (folder, *subfolders(folder))
        for path in visible(place)
        if path.suffix.lower() == ".json" and not path.name.startswith(_OTHER_TASKS)
    ]


def _unwrapped(folder: Path) -> Path:
    """Goes down through folders that only wrap another, such as `archive`."""
    while len(inner := subfolders(folder)) == 1:
        name = inner[0].name
        is_telling = splits.is_only_a_split(name) or name.lower() == "annotations"
        if is_telling or any(file.parent == folder for file in _annotation_files(folder)):
            break
        folder = inner[0]
    return folder


def _only(files: list[Path], folder: Path, flag: str) -> Path:
    if len(files) != 1:
        names = listed([file.relative_to(folder) for file in files])
        found = f"several ({names})" if files else "none"
        raise ValueError(
            f"'{folder}' must hold one COCO file for this purpose, but has {found}; "
            f"name it with {flag}"
        )
    return files[0]


def _choose(folder: Path, source: Source) -> tuple[Path, Path | None]:
    files, held_out = _annotation_files(folder), None
    if source.val_annotations is not None:
        held_out = splits.within(source.data, source.val_annotations)
    if source.train_annotations is not None:
        train = splits.within(source.data, source.train_annotations)
    else:
        named = [file for file in files if _split(file, folder) == "train"]
        others = [file for file in files if held_out is None or not file.samefile(held_out)]
        train = _only(named or others, folder, "--train-annotations")
    for split in ("val", "test") if held_out is None and source.val_every is None else ():
        named = [file for file in files if _split(file, folder) == split]
        if named := [file for file in named if not file.samefile(train)]:
            return train, _only(named, folder, "--val-annotations")
    return train, held_out


def _doubts(image: Path, file: Path, folder: Path) -> tuple[int, ...]:
    """What speaks against an image being the one that a file means, the weightiest first.

    Label maps are named as their photographs are, and two splits may number their images alike.
    """
    names = [name.lower() for name in _parts(image, folder)[:-1]]
    # The innermost name that says anything decides, as in `segmentation/images`.
    telling = [name for name in names if _LABEL_MAPS.search(name) or _PHOTOGRAPHS.search(name)]
    split = _split(image.parent, folder) if names else None
    return (
        any(map(_LABEL_MAPS.search, telling[-1:])),
        0 if split == _split(file, folder) else 1 if split is None else 2,
        not image.is_relative_to(file.parent),
        not telling,
    )


def _image_folder(folder: Path, file: Path, names: list[str], flag: str) -> Path:
    places = [folder, *subfolders(folder)]
    places += [inner for outer in places[1:] for inner in subfolders(outer)]
    ranked: dict[tuple[int, ...], dict[Path, Path]] = collections.defaultdict(dict)
    for place in (*places, file.parent):
        found = (find_image(place, name) for name in names[:_IMAGES_TO_PROBE])
        if (image := next(filter(None, found), None)) is not None:
            ranked[_doubts(image, file, folder)].setdefault(image.resolve(), place)
    if not ranked:
        raise FileNotFoundError(
            f"'{file}' lists images such as '{names[0]}', which '{folder}' lacks"
        )
    doubts = min(ranked)
    best = list(ranked[doubts].values())
    if len(best) > 1:
        best = [each for each in best if all(find_image(each, name) for name in names)] or best[:1]
    if len(best) > 1 or doubts[0]:
        finding = "several folders" if len(best) > 1 else "what may be a folder of label maps"
        raise ValueError(
            f"the images that '{file}' lists are in {finding}: {listed(best)}; name the folder "
            f"of the photographs with {flag}"
        )
    return best[0]


def _open(
    folder: Path, file: Path, masks: bool, numbering: Numbering, images: str | None, flag: str
) -> CocoInstances:
    dataset = CocoInstances(folder, file, masks=masks)
    categories = numbering(dataset.categories)
    if list(categories.items()) != list(dataset.categories.items()):
        dataset = CocoInstances(folder, file, masks=masks, categories=categories)
    if not dataset.coco.anns:
        raise ValueError(f"'{file}' has no annotations")
    names = [dataset.coco.imgs[each]["file_name"] for each in dataset.ids]
    if images is None:
        dataset.root = _image_folder(folder, file, names, flag)
    else:
        dataset.root = splits.given_folder(folder, images, flag)
    # Better now than hours into the run.
    if missing := [name for name in names if not find_image(dataset.root, name)]:
        raise FileNotFoundError(
            f"'{dataset.root}' lacks {len(missing)} of the {len(names)} images that '{file}' "
            f"lists, such as '{missing[0]}'"
        )
    return dataset


def _located(source: Source) -> tuple[Path, Path, Path | None]:
    """The data's folder, the file to train on, and the one to hold out."""
    folder = Path(source.data or "")
    if folder.is_file() and source.train_annotations is None:
        source = dataclasses.replace(source, train_annotations=str(folder.absolute()))
        folder = folder.absolute().parent
        folder = folder.parent if folder.name.lower() == "annotations" else folder
        source = dataclasses.replace(source, data=str(folder))
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder '{folder}'")
    if source.train_annotations is None and _annotation_files(inner := _unwrapped(folder)):
        folder = inner
    return folder, *_choose(folder, source)


def _place(file: Path, dataset: CocoInstances) -> str:
    return f"'{file}' with the images in '{dataset.root}'"


def _divided(dataset: CocoInstances, file: Path, every: int) -> SceneSets:
    train, held_out = copy.copy(dataset), copy.copy(dataset)
    train.ids, held_out.ids = splits.divided(dataset.ids, every)
    images, objects = dataset.coco.imgs, dataset.coco.imgToAnns
    digest = splits.digest((images[i]["file_name"], len(objects.get(i, ()))) for i in dataset.ids)
    provenance = Provenance(_place(file, dataset), splits.one_in(every), digest=digest)
    return SceneSets(train, held_out, provenance)


def load(source: Source, masks: bool, numbering: Numbering = dict) -> SceneSets:
    """The COCO files of `source`, or else scenes of digits. Of a lone file, a fifth is held out."""
    if source.data is None:
        if source != Source():
            raise ValueError("the flags that choose a detector's files and images need --data")
        provenance = Provenance("scenes of digits", "scenes of other digits")
        return SceneSets(DigitScenes(train=True), DigitScenes(train=False), provenance)
    folder, train_file, held_out_file = _located(source)
    train = _open(folder, train_file, masks, numbering, source.train_folder, "--train-folder")
    if held_out_file is None:
        if source.val_folder is not None:
            raise ValueError("--val-folder needs --val-annotations, the COCO file of its images")
        return _divided(train, train_file, source.val_every or _HELD_OUT_EVERY)
    held_out = _open(
        folder, held_out_file, masks, lambda _: train.categories, source.val_folder, "--val-folder"
    )
    is_test_set = _split(held_out_file, folder) == "test"
    provenance = Provenance(_place(train_file, train), _place(held_out_file, held_out), is_test_set)
    return SceneSets(train, held_out, provenance)


def object_counts(dataset: Scenes) -> list[int]:
    """How many objects of each class there are to train on, with 0 for the background."""
    if isinstance(dataset, DigitScenes):
        images = map(dataset.annotations, range(len(dataset)))
        counts = collections.Counter(each["category_id"] for image in images for each in image)
    else:
        counts = collections.Counter(
            dataset._labels[each["category_id"]]
            for image in dataset.ids
            for each in dataset.coco.imgToAnns.get(image, ())
            if not each["iscrowd"]
        )
    return [counts[label] for label in range(len(dataset.classes))]


def categories_of(run: Description) -> dict[Id, str]:
    """A run's categories, in the order of their labels."""
    ids = run.category_ids or range(1, len(run.classes))
    return dict(zip(ids, run.classes[1:], strict=True))


def for_evaluation(source: Source, run: Description, is_own_data: bool) -> tuple[Scenes, str]:
    """What training holds out of this data; or all of a lone file that the run has not seen."""
    masks, categories = run.finds == "masks", categories_of(run)
    if source.data is None:
        sets = load(source, masks)
        if sets.held_out.classes != run.classes:
            raise ValueError(f"scenes of digits lack the run's classes: {listed(run.classes[1:])}")
        return sets.held_out, sets.provenance.held_out
    if source.val_annotations is not None:  # The file that was trained on need not be there.
        source = dataclasses.replace(source, train_annotations=source.val_annotations)
    folder, train_file, held_out_file = _located(source)
    images = source.val_folder or (None if held_out_file else source.train_folder)
    file = held_out_file or train_file
    dataset = _open(folder, file, masks, lambda _: categories, images, "--val-folder")
    if held_out_file is None:
        sets = _divided(dataset, file, source.val_every or _HELD_OUT_EVERY)
        if sets.provenance.was_divided_by(run, is_own_data):
            return sets.held_out, f"{sets.provenance.held_out} of {sets.provenance.training}"
    return dataset, _place(file, dataset)
