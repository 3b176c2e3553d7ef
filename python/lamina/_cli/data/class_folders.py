"""Finding the folders of classes and splits in a tree of image files.

Whatever could be read in two ways is an error, since a wrong guess would train without complaint.
"""

import dataclasses
import functools
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NoReturn

from lamina._cli.data.splits import (
    Source,
    given_folder,
    is_only_a_split,
    is_output,
    split_of,
    subfolders,
)
from lamina._cli.text import listed
from lamina.vision.datasets.folder import IMG_EXTENSIONS, _composed, _files, _is_data

# Of several folders for one split, these come first.
_PLAIN_NAMES = ("train", "training", "val", "valid", "validation", "test")
# They name a kind of file, and so the folders beside them are no classes either.
_NO_CLASSES = ("image", "images", "img", "imgs", "jpegimages", "annotations", "segmentationclass")
# Pictures from phones, cameras and scanners that Pillow is not asked to decode.
_UNREAD_EXTENSIONS = (
    *(".heic", ".heif", ".jxl", ".jp2", ".dcm", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)
# Tiny ImageNet labels its flat folder of held-out images in this file.
_LABEL_LIST = "val_annotations.txt"


@dataclasses.dataclass
class Labelled:
    """The image files of each class, and the folder that they were found in."""

    folder: Path
    files: dict[str, list[str]]
    unread: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Layout:
    """The folders of a data set. Without `held_out`, some training images have to serve."""

    train: Labelled
    held_out: Labelled | None
    is_test_set: bool
    left_out: list[str]


def images_in(folder: Path) -> tuple[list[str], list[str]]:
    """The image files in a folder and below it, in order: those that are read, and the others."""
    above = frozenset([os.path.realpath(folder.absolute().parent)]) - {os.path.realpath(folder)}
    is_drawn = functools.cache(lambda inner: Path(inner) != folder and is_output(Path(inner)))
    paths = [path for path in _files(str(folder), above) if not is_drawn(os.path.dirname(path))]
    readable, unread = (
        [path for path in paths if path.lower().endswith(extensions)]
        for extensions in (IMG_EXTENSIONS, _UNREAD_EXTENSIONS)
    )
    return readable, unread


def about_unread(paths: Collection[str]) -> str:
    """Tells of the second result of `images_in`."""
    formats = sorted({os.path.splitext(path)[1].lower() for path in paths})
    return f"{len(paths):,} images in formats that are not read ({listed(formats)})"


def _own_images(folder: Path) -> Iterator[str]:
    """Unsorted, so that a look at a large folder can end at its first image."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if (
                entry.name.lower().endswith(IMG_EXTENSIONS)
                and _is_data(entry)
                and not entry.is_dir()
            ):
                yield entry.name


def _has_images(folder: Path) -> bool:
    return any(_own_images(folder)) or any(map(_has_images, subfolders(folder)))


def _parts(folder: Path) -> list[Path]:
    """The subfolders that hold images."""
    return list(filter(_has_images, subfolders(folder)))


def _names(folders: Collection[Path]) -> list[str]:
    return [_composed(folder.name) for folder in folders]


def _unwrapped(folder: Path, classes: Collection[str] = ()) -> Path:
    """Goes down through folders that only wrap another, as `archive` and `train/train` do."""
    while len(parts := _parts(folder)) == 1 and _names(parts)[0] not in classes:
        # A few previews may lie beside the classes. With many images, it is a class itself.
        inner = _parts(parts[0])
        if not inner or len(list(_own_images(parts[0]))) > len(inner):
            break
        folder = parts[0]
    return folder


def _labelled(folder: Path, class_folders: list[Path]) -> Labelled:
    found = Labelled(folder, {})
    for name, each in zip(_names(class_folders), class_folders, strict=True):
        readable, unread = images_in(each)
        found.files.setdefault(name, []).extend(readable)
        found.unread += unread
    return found


def _from_label_list(file: Path) -> Labelled:
    paths = {os.path.basename(path): path for path in images_in(file.parent)[0]}
    files: dict[str, list[str]] = {}
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        if words := line.split():
            if len(words) < 2 or words[0] not in paths:
                raise ValueError(f"'{file}', line {number}: expected an image and its class")
            files.setdefault(words[1], []).append(paths[words[0]])
    return Labelled(file.parent, files)


def _held_out_in(folder: Path, classes: Collection[str]) -> Labelled | None:
    """The images of a folder of held-out classes, or None if they have no labels."""
    if (folder / _LABEL_LIST).is_file() and not set(_names(_parts(folder))) & set(classes):
        return _from_label_list(folder / _LABEL_LIST)
    folder = _unwrapped(folder, classes)
    parts = _parts(folder)
    # Loaders that insist on classes have made `test/unknown` and `test/test` common.
    is_unlabelled = not parts or (len(parts) == 1 and _names(parts)[0] not in classes)
    return None if is_unlabelled else _labelled(folder, parts)


def _ambiguous(folder: Path, finding: str, advice: str = "") -> NoReturn:
    raise ValueError(
        f"it is not clear what the classes in '{folder}' are: {finding}. Name the folder that has "
        "a subfolder for each class with --train-folder, and any held-out one with --val-folder"
        f"{advice}"
    )


def _check_classes(folder: Path, parts: list[Path]) -> None:
    names, found = _names(parts), f"it has {listed(_names(parts))}"
    for name in names:
        # A folder of trains is a class, unless all of its neighbours are splits too.
        is_split = is_only_a_split(name) and split_of(name) in ("val", "test", "unlabelled")
        if is_split or name.lower() in _NO_CLASSES or all(map(split_of, names)):
            _ambiguous(folder, f"{found}, and '{listed([name])}' does not sound like a class")
    for part in parts:
        content = _unwrapped(part)
        inner = _names(_parts(content))
        # Its subfolders may be the classes, as Places365 has `a/abbey`, or only parts of one class.
        is_group = len(inner) > 1 and not any(_own_images(part)) and not any(_own_images(content))
        if is_group or len(set(inner) & set(names)) > 1:
            _ambiguous(
                folder,
                f"{found}, and '{listed([content.relative_to(folder)])}' has {listed(inner)}",
                f". If the classes are {listed(names, 2)}, that folder is '{folder}' itself",
            )


def _one(folders: list[Path], purpose: str, flag: str) -> Path:
    plain = [each for name in _PLAIN_NAMES for each in folders if each.name.lower() == name]
    if len(folders) > 1 and not plain:
        raise ValueError(
            f"'{folders[0].parent}' has several folders {purpose}: {listed(_names(folders))}; "
            f"choose one with {flag}"
        )
    return (plain or folders)[0]


def named_held_out(folder: Path, classes: Collection[str]) -> Labelled:
    """The images of the folder that `--val-folder` names."""
    if (found := _held_out_in(folder, classes)) is None:
        raise ValueError(f"--val-folder '{folder}' needs a subfolder of images for each class")
    return found


def _training_split(top: Path, has_val_folder: bool) -> Path:
    parts = _parts(top)
    named = [each for each in parts if split_of(each.name) == "train" and _parts(each)]
    if not named:
        return top
    chosen = _one(named, "to train on", "--train-folder")
    others = [each for each in parts if each not in named]
    has_splits = any(is_only_a_split(each.name) for each in others)
    if not (has_val_folder or has_splits or all(split_of(each.name) for each in others)):
        _ambiguous(
            top, f"'{listed([chosen.name])}' is a split, or a class like {listed(_names(others))}"
        )
    return chosen


def find(root: Path, source: Source, known: Collection[str] = ()) -> Layout:
    """The layout of `root`. `known` has the classes, if a trained model has settled them."""
    top = _unwrapped(root, known)
    given = None
    if source.val_folder is not None:
        given = given_folder(root, source.val_folder, "--val-folder")
    if source.train_folder is not None:
        split = given_folder(root, source.train_folder, "--train-folder")
    else:
        split = _training_split(top, given is not None)
    folder = _unwrapped(split, known)
    parts = [each for each in _parts(folder) if given is None or not each.samefile(given)]
    if not parts:
        unread = images_in(folder)[1]
        raise FileNotFoundError(
            f"'{folder}' holds no data set: neither a subfolder of images for each class, nor "
            "CIFAR, nor IDX files such as train-images-idx3-ubyte"
            + f"; it has {about_unread(unread)}"
            * bool(unread)
        )
    if source.train_folder is None and len(parts) > 1 and not set(_names(parts)) <= set(known):
        _check_classes(folder, parts)
    train = _labelled(folder, parts)

    # Other splits lie beside the training one.
    is_split = not split.samefile(top) and (source.train_folder is None or split_of(split.name))
    beside = [each for each in _parts(split.parent) if each != split] if is_split else []
    left_out = {each: f"'{each}'" for each in beside}
    held_out, chosen = None if given is None else named_held_out(given, train.files), given
    for kind in ("val", "test") if source.val_every is None else ():
        named = [each for each in beside if split_of(each.name) == kind and held_out is None]
        found = {each: _held_out_in(each, train.files) for each in named}
        left_out |= {each: f"'{each}' (no labels)" for each in named if found[each] is None}
        if labelled := [each for each in named if found[each] is not None]:
            held_out = found[chosen := _one(labelled, "to hold out", "--val-folder")]

    notes = [note for each, note in left_out.items() if not (chosen and each.samefile(chosen))]
    notes += [f"'{each}' (no images)" for each in subfolders(folder) if not _has_images(each)]
    for each in filter(None, (train, held_out)):
        if count := len(list(_own_images(each.folder))):
            notes.append(f"{count:,} images directly in '{each.folder}'")
        if each.unread:
            notes.append(f"{about_unread(each.unread)} in '{each.folder}'")
    return Layout(train, held_out, bool(chosen and split_of(chosen.name) == "test"), notes)
