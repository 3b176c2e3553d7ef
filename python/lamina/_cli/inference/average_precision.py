"""COCO's measure of a detector, as pycocotools computes it."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import Tensor
from lamina.vision.datasets import CocoInstances, DigitScenes, _rle

type Annotation = dict[str, Any]

MASK_THRESHOLD = 0.5
# The score from which an object is drawn and counted.
LIKELY = 0.5
_LEAST_OVERLAP = 0.5
_MOST_DETECTIONS = 100


def as_annotations(found: Mapping[str, Tensor]) -> list[Annotation]:
    """What a detector gives for one image, in a form that is small enough to keep."""
    annotations = [
        {
            "category_id": label,
            "score": score,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
        }
        for label, score, (x1, y1, x2, y2) in zip(
            *(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True
        )
    ]
    if "masks" in found and annotations:
        rles = _rle.encode((found["masks"][:, 0] > MASK_THRESHOLD).cpu().numpy())
        for annotation, rle in zip(annotations, rles, strict=True):
            annotation["segmentation"] = rle
    return annotations


def _indexed(images: Sequence[Sequence[Annotation]], dataset: CocoInstances | DigitScenes) -> Any:
    listed = [each | {"image_id": i} for i, image in enumerate(images) for each in image]
    sizes = map(dataset.size, range(len(images)))
    return _rle.indexed(
        {
            "images": [{"id": i, "height": h, "width": w} for i, (h, w) in enumerate(sizes)],
            # pycocotools takes an id of 0 for "unmatched".
            "annotations": [each | {"id": number} for number, each in enumerate(listed, 1)],
            "categories": [{"id": label} for label in range(1, len(dataset.classes))],
        }
    )


def by_class(
    dataset: CocoInstances | DigitScenes,
    truth: Sequence[Sequence[Annotation]],
    found: Sequence[Sequence[Annotation]],
    masks: bool,
) -> dict[str, NDArray[np.float64]]:
    """Each measure for the classes after the background; NaN for one that has no objects.

    AP is the mean over IoU thresholds from 0.5 to 0.95, and AP50 that at 0.5 alone.
    """
    indexed = _indexed(truth, dataset), _indexed(found, dataset)
    from pycocotools.cocoeval import COCOeval

    results: dict[str, NDArray[np.float64]] = {}
    for name, kind in [("mask", "segm"), ("box", "bbox")][not masks :]:
        evaluation = COCOeval(*indexed, kind)
        evaluation.params.areaRng = evaluation.params.areaRng[:1]  # Objects of all sizes together.
        evaluation.params.maxDets = [_MOST_DETECTIONS]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"][..., 0, 0]  # [thresholds, recalls, classes]
        precision = np.where(precision < 0, np.nan, precision)
        results |= {f"{name} AP": precision.mean((0, 1)), f"{name} AP50": precision[0].mean(0)}
    return results


def means(measures: Mapping[str, NDArray[np.float64]]) -> dict[str, float]:
    """Over the classes that have objects."""
    return {
        name: 0.0 if np.isnan(values).all() else float(np.nanmean(values))
        for name, values in measures.items()
    }


def matched_labels(truth: Sequence[Annotation], found: Sequence[Annotation]) -> list[list[int]]:
    """The true and the predicted label of one image's objects, by their boxes. 0 stands for none.

    Unlike AP, this matches across classes, so that it shows which are mistaken for which.
    """
    likely = [each for each in found if each["score"] >= LIKELY]
    likely.sort(key=lambda each: -each["score"])
    is_crowd = np.array([each["iscrowd"] for each in truth], bool)
    is_free, pairs = ~is_crowd, []
    overlaps = np.zeros((len(likely), len(truth)))
    if overlaps.size:
        boxes = ([each["bbox"] for each in side] for side in (likely, truth))
        overlaps = _rle.library().iou(*(np.array(each, float) for each in boxes), is_crowd.tolist())
    for guess, overlap in zip(likely, overlaps, strict=True):
        is_near = overlap >= _LEAST_OVERLAP
        if (is_near & is_free).any():
            nearest = int(np.argmax(overlap * is_free))
            is_free[nearest] = False
            pairs.append([truth[nearest]["category_id"], guess["category_id"]])
        elif not (is_near & is_crowd).any():
            pairs.append([0, guess["category_id"]])
    return pairs + [[truth[i]["category_id"], 0] for i in np.flatnonzero(is_free).tolist()]
