"""Images with objects, described by a JSON file in COCO's format."""

import collections
import copy
import math
import os
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import lamina
from lamina import Tensor
from lamina.utils.data import Dataset
from lamina.vision.datasets import _coco_file, _rle
from lamina.vision.datasets._arrays import Transform
from lamina.vision.datasets._coco_file import Entry, Id, blaming, in_order
from lamina.vision.datasets._images import default_loader

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["CocoDetection", "CocoInstances"]

type JointTransform = Callable[[Any, Any], tuple[Any, Any]]

# A thinner box could lose its width to rounding when it is flipped or resized.
_THINNEST = 0.01


def find_image(root: Path, file_name: str) -> Path | None:
    """Allows for the folders of the machine that wrote the name, and for macOS's accents.

    Folders are dropped from the name only until one is left that `root` has. An image that is
    missing from there is missing, though a namesake may lie further up.
    """
    parts = Path(file_name).parts
    for start in range(len(parts)):
        name = os.path.join(*parts[start:])
        composed, apart = unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
        paths = [root / spelling for spelling in (name, composed, apart)]
        if found := next(filter(os.path.isfile, paths), None):
            return found
        is_below_root = not os.path.isabs(name) and ".." not in parts[start:]
        if is_below_root and any(os.path.isdir(path.parent) for path in paths):
            break
    return None


def _composed(path: str | Path) -> Path:
    return Path(unicodedata.normalize("NFC", str(path)))


def _clipped(boxes: list[list[float]], size: tuple[float, float]) -> tuple[NDArray[Any], list[int]]:
    """The corners of `boxes` within an image of that width and height, and which have an area."""
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    inside = corners.clip(0, size * 2).astype(np.float32)
    return inside, np.flatnonzero((inside[:, 2:] - inside[:, :2] > _THINNEST).all(1)).tolist()


class CocoDetection(Dataset[tuple[Any, Any]]):
    """Sample `i` is a PIL image and the list of its annotations, as in torchvision.

    `coco` is pycocotools' index of the file, and `ids` are the images' ids in order. `transforms`
    takes and gives both parts of a sample; `transform` and `target_transform` each take one.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        annFile: str | os.PathLike[str],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        transforms: JointTransform | None = None,
    ) -> None:
        if transforms is not None and (transform, target_transform) != (None, None):
            raise ValueError("pass either transforms, or transform and target_transform")
        self.root = Path(root).expanduser()
        self._file = annFile
        self.transform = transform
        self.target_transform = target_transform
        self.transforms = transforms
        self.coco = _rle.indexed(_coco_file.read(annFile))
        self.ids: list[Id] = sorted(self.coco.imgs, key=in_order)
        self._namesakes = collections.defaultdict[str, list[str]](list)
        for image in self.coco.imgs.values():
            self._namesakes[_composed(image["file_name"]).name].append(image["file_name"])

    def _described(self, image_id: Id) -> tuple[Entry, list[Entry]]:
        """An image's entry and its annotations, with what the file left out filled in."""
        image, annotations = self.coco.imgs[image_id], self.coco.imgToAnns.get(image_id, [])
        if not image["height"] or not image["width"]:
            image["width"], image["height"] = default_loader(self._path(image)).size
        for annotation in annotations:
            if "bbox" not in annotation:
                annotation["bbox"] = _rle.library().toBbox(self._mask(annotation)).tolist()
            if "area" not in annotation:
                annotation["area"] = float(_rle.library().area(self._mask(annotation)))
        return image, annotations

    def _path(self, image: Entry) -> Path:
        name = image["file_name"]
        lacking = f"'{self._file}' lists the image '{name}', which is not in '{self.root}'"
        if (path := find_image(self.root, name)) is None:
            raise FileNotFoundError(lacking)
        if _composed(path) != _composed(self.root / name):
            for other in self._namesakes[_composed(name).name]:
                if _composed(other) != _composed(name) and find_image(self.root, other) == path:
                    raise FileNotFoundError(f"{lacking}; '{path}' may be '{other}', also listed")
        return path

    def _mask(self, annotation: Entry) -> _rle.Rle:
        image = self.coco.imgs[annotation["image_id"]]
        with blaming(self._file, f"the annotation with id {annotation['id']}"):
            return _rle.of_annotation(annotation, image["height"], image["width"])

    def _picture(self, image: Entry) -> "Image":
        """Upright, as labelling tools show it, unless only the stored pixels have that size."""
        path, size = self._path(image), (image["width"], image["height"])
        picture = default_loader(path)
        if picture.size == size:
            return picture
        if (stored := default_loader(path, upright=False)).size == size:
            return stored
        raise ValueError(
            f"the image '{path}' is {picture.width} wide and {picture.height} high, but "
            f"'{self._file}' describes one that is {size[0]} wide and {size[1]} high"
        )

    def _sample(self, picture: "Image", image_id: Id) -> tuple[Any, Any]:
        return picture, copy.deepcopy(self._described(image_id)[1])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image_id = self.ids[index]
        image, target = self._sample(self._picture(self._described(image_id)[0]), image_id)
        if self.transforms is not None:
            return self.transforms(image, target)
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __len__(self) -> int:
        return len(self.ids)


class CocoInstances(CocoDetection):
    """Sample `i` is what a detector takes: an image `[3, H, W]` from 0 to 1, and its target.

    A target has "boxes", "labels", "image_id" and, with `masks`, "masks". It leaves out crowds, and
    boxes that have no area within the image. `categories` maps ids to names; by default they are
    the file's, in the order of their ids. Their labels count from 1, and `classes` names each
    label. Give held-out data the `categories` of the training data, to have the same labels.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        annFile: str | os.PathLike[str],
        transforms: JointTransform | None = None,
        *,
        masks: bool = True,
        categories: Mapping[Id, str] | None = None,
    ) -> None:
        super().__init__(root, annFile, transforms=transforms)
        own = {id_: self.coco.cats[id_]["name"] for id_ in sorted(self.coco.cats, key=in_order)}
        self.categories = own if categories is None else dict(categories)
        self.classes = ["background", *self.categories.values()]
        self._labels = {id_: self._label(id_, own[id_]) for id_ in self.coco.catToImgs}
        self._has_masks = masks
        self._require_objects()
        if masks:
            self._require_masks()

    def _label(self, category_id: Id, name: str) -> int:
        # Files that were exported one by one may number the same names differently.
        if self.categories.get(category_id) == name:
            return list(self.categories).index(category_id) + 1
        if self.classes[1:].count(name) == 1:
            return self.classes.index(name, 1)
        raise ValueError(
            f"'{self._file}' has objects of the category {name!r} with id {category_id!r}, which "
            f"is not one of {self.categories}"
        )

    def _require_objects(self) -> None:
        annotations = self.coco.anns.values()
        objects = [each for each in annotations if not each["iscrowd"]]
        if annotations and not any(map(self._may_have_area, objects)):
            raise ValueError(
                f"'{self._file}' has no object to train on or to find: of its {len(annotations)} "
                f"annotations, {len(annotations) - len(objects)} are crowds ('iscrowd' is 1) and "
                f"{len(objects)} have no area within their image"
            )

    def _may_have_area(self, annotation: Entry) -> bool:
        """As far as that can be told without reading the image."""
        image = self.coco.imgs[annotation["image_id"]]
        if image["width"] and image["height"]:
            self._described(image["id"])
        size = image["width"] or math.inf, image["height"] or math.inf
        return "bbox" not in annotation or bool(_clipped([annotation["bbox"]], size)[1])

    def _require_masks(self) -> None:
        objects = [each for each in self.coco.anns.values() if not each["iscrowd"]]
        lacking = [each["id"] for each in objects if not each["segmentation"]]
        if lacking and len(lacking) == len(objects):
            raise ValueError(
                f"'{self._file}' has boxes but no masks, so it suits only a model without masks, "
                "such as Faster R-CNN (and masks=False)"
            )
        if lacking:
            warnings.warn(
                f"'{self._file}': {len(lacking)} of {len(objects)} objects have no mask, so their "
                f"boxes stand in for it; the first has the id {lacking[0]}",
                stacklevel=3,
            )

    def size(self, index: int) -> tuple[int, int]:
        """The height and width of an image."""
        image, _ = self._described(self.ids[index])
        return image["height"], image["width"]

    def annotations(self, index: int) -> list[Entry]:
        """All of an image's, for COCO's evaluation: categories are labels, and masks are RLE."""
        return [
            each
            | {"category_id": self._labels[each["category_id"]]}
            | ({"segmentation": self._mask(each)} if self._has_masks else {})
            for each in self._described(self.ids[index])[1]
        ]

    def _sample(self, picture: "Image", image_id: Id) -> tuple[Tensor, dict[str, Any]]:
        objects = [each for each in self._described(image_id)[1] if not each["iscrowd"]]
        boxes, kept = _clipped([each["bbox"] for each in objects], picture.size)
        labels = [self._labels[objects[i]["category_id"]] for i in kept]
        target = {
            "boxes": lamina.tensor(boxes[kept]),
            "labels": lamina.tensor(labels, dtype=lamina.int64),
            "image_id": image_id,
        }
        if self._has_masks:
            rles = [self._mask(objects[i]) for i in kept]
            target["masks"] = lamina.from_numpy(_rle.decode(rles, picture.height, picture.width))
        return lamina.tensor(np.asarray(picture)).permute(2, 0, 1) / 255, target
