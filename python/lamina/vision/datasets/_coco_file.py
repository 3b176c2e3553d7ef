"""Reads a COCO file as labelling tools and scripts write it, and gives it as the format says."""

import contextlib
import json
import math
import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lamina._text import text_of

type Entry = dict[str, Any]
type Id = int | str

_FLAGS = {"0": 0, "false": 0, "none": 0, "": 0, "1": 1, "true": 1}


@contextlib.contextmanager
def blaming(path: str | os.PathLike[str], place: str) -> Iterator[None]:
    """Makes a `ValueError` in the block say where in which file its cause is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"'{os.fspath(path)}', {place}: {error}") from None


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else text[:77] + "..."


def _field(entry: Entry, key: str) -> Any:
    if entry.get(key) is None:
        raise ValueError(f"it has no '{key}'")
    return entry[key]


def _number(value: Any, key: str) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)) and not isinstance(value, bool):
            return value if isinstance(value, int) else number
    raise ValueError(f"'{key}' must hold finite numbers, but has {_shown(value)}")


def _count(value: Any, key: str) -> int:
    if (number := _number(value, key)) < 0 or number != int(number):
        raise ValueError(f"'{key}' must hold whole numbers, but has {_shown(value)}")
    return int(number)


def _id(entry: Entry, key: str) -> Id:
    """7, 7.0 and "7" are one id."""
    value = _field(entry, key)
    if isinstance(value, str):
        return int(value) if value.strip().isdecimal() else value.strip()
    if (number := _number(value, key)) != int(number):
        raise ValueError(f"'{key}' must be a whole number or a name, but is {value}")
    return int(number)


def in_order(key: Id) -> tuple[bool, Id]:
    """Sorts ids, which may be both numbers and names."""
    return isinstance(key, str), key


def _image(entry: Entry) -> None:
    entry["id"] = _id(entry, "id")
    entry["file_name"] = str(_field(entry, "file_name")).replace("\\", "/")
    for side in ("height", "width"):
        entry[side] = _count(entry.get(side) or 0, side)  # 0 if it is unknown


def _category(entry: Entry) -> None:
    entry["id"] = _id(entry, "id")
    name = "" if entry.get("name") is None else str(entry["name"]).strip()
    entry["name"] = unicodedata.normalize("NFC", name) or str(entry["id"])


def _polygons(given: list[Any]) -> list[list[float]]:
    def is_point(value: Any) -> bool:
        return isinstance(value, list) and len(value) == 2 and not isinstance(value[0], list)

    if not isinstance(given[0], list) or all(map(is_point, given)):
        given = [given]  # One polygon, without the list around it.
    polygons = []
    for polygon in given:
        if not isinstance(polygon, list):
            raise ValueError(f"'segmentation' must list polygons, but has {_shown(polygon)}")
        if polygon and all(map(is_point, polygon)):
            polygon = [coordinate for point in polygon for coordinate in point]
        if len(polygon) % 2:
            raise ValueError(f"a polygon needs pairs of x and y, but has {len(polygon)} numbers")
        if len(polygon) >= 6:  # Fewer than three points enclose nothing.
            polygons.append([_number(value, "segmentation") for value in polygon])
    return polygons


def _run_lengths(given: Entry) -> Entry:
    size, counts = given.get("size"), given.get("counts")
    if not isinstance(size, list) or len(size) != 2 or not isinstance(counts, str | list):
        raise ValueError(f"an RLE needs a 'size' of two numbers and 'counts': {_shown(given)}")
    size = [_count(side, "size") for side in size]
    if isinstance(counts, list):
        counts = [_count(count, "counts") for count in counts]
        if sum(counts) != math.prod(size):
            raise ValueError(f"its RLE covers {sum(counts)} pixels, but has the size {size}")
    return {"size": size, "counts": counts}


def _annotation(entry: Entry) -> None:
    entry["image_id"], entry["category_id"] = _id(entry, "image_id"), _id(entry, "category_id")
    if (flag := str(entry.get("iscrowd")).strip().lower().removesuffix(".0")) not in _FLAGS:
        raise ValueError(f"'iscrowd' must be 0 or 1, but is {_shown(entry['iscrowd'])}")
    entry["iscrowd"] = _FLAGS[flag]

    shape = entry.get("segmentation") or []
    if not isinstance(shape, dict | list):
        raise ValueError(f"'segmentation' must be polygons or an RLE, but is {_shown(shape)}")
    if shape:
        shape = _run_lengths(shape) if isinstance(shape, dict) else _polygons(shape)
    entry["segmentation"] = shape

    if box := entry.pop("bbox", None):
        if not isinstance(box, list) or len(box) != 4:
            raise ValueError(f"'bbox' must be [x, y, width, height], but is {_shown(box)}")
        x, y, width, height = (_number(value, "bbox") for value in box)
        if (width and height) or not shape:  # Some tools write zeros, and leave it to the mask.
            # A box that was dragged up or to the left has a negative size.
            entry["bbox"] = [x + min(width, 0), y + min(height, 0), abs(width), abs(height)]
    elif not shape:
        raise ValueError("it has neither a 'bbox' nor a 'segmentation'")
    if area := _number(entry.pop("area", None) or 0, "area"):
        entry["area"] = abs(area)  # The shoelace formula's sign tells only the polygon's direction.


def _load(path: Path) -> Any:
    try:
        return json.loads(text_of(path.read_bytes()))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"'{path}' is not valid JSON: {error}") from None


def _normalize(path: Path, content: Entry, key: str, normalize: Callable[[Entry], None]) -> None:
    entries = content[key] = content.get(key) or []
    if not isinstance(entries, list):
        raise ValueError(f"'{path}': '{key}' must be a list, but is {_shown(entries)}")
    for position, entry in enumerate(entries):
        with blaming(path, f"{key}[{position}]"):
            if not isinstance(entry, dict):
                raise ValueError(f"it must be an object, but is {_shown(entry)}")
            normalize(entry)


def _ids(path: Path, content: Entry, key: str) -> set[Id]:
    ids: set[Id] = set()
    for entry in content[key]:
        if entry["id"] in ids:
            raise ValueError(f"'{path}': two of its {key} have the id {entry['id']!r}")
        ids.add(entry["id"])
    return ids


def read(file: str | os.PathLike[str]) -> Entry:
    """The file's content. An image's unknown size is 0, and "bbox" or "area" may be missing."""
    path = Path(file).expanduser()
    content = _load(path)
    if not isinstance(content, dict) or "images" not in content:
        raise ValueError(
            f"'{path}' is not a COCO data set: it needs 'images', 'annotations' and 'categories'"
        )
    _normalize(path, content, "images", _image)
    _normalize(path, content, "categories", _category)
    _normalize(path, content, "annotations", _annotation)
    annotations = content["annotations"]
    for key, listing in (("image_id", "images"), ("category_id", "categories")):
        known = _ids(path, content, listing)
        for position, entry in enumerate(annotations):
            if entry[key] not in known:
                raise ValueError(
                    f"'{path}', annotations[{position}]: its {key} is {entry[key]!r}, but none of "
                    f"the {listing} has that id"
                )
    ids = {entry["id"] for entry in annotations if isinstance(entry.get("id"), int)}
    if len(ids) < len(annotations):  # Merged files often repeat them.
        for number, entry in enumerate(annotations, 1):
            entry["id"] = number
    boxes = [entry["bbox"] for entry in annotations if "bbox" in entry]
    if boxes and all(0 < max(box) < 1 for box in boxes):
        raise ValueError(f"'{path}': all boxes are fractions below 1, but COCO counts in pixels")
    return content
