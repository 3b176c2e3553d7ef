"""Finding the objects in an image, with their boxes and perhaps their masks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lamina import Tensor, nn
from lamina._cli.data import scene_sets
from lamina._cli.data.splits import Source
from lamina._cli.inference import average_precision
from lamina._cli.inference.predictor import Evaluation, Predictor, in_order
from lamina._cli.ranks import Ranks
from lamina._cli.text import listed
from lamina._run_format import Description
from lamina.vision.models.detection.padded import Batch, Detections
from lamina.vision.models.detection.transform import GeneralizedRCNNTransform
from lamina.vision.transforms.functional import to_tensor

type _Found = dict[str, Tensor]


def _detect(model: nn.Module, batch: Batch) -> Detections:
    detections: Detections = model(batch)
    return detections


class Detector(Predictor):
    """Measured by COCO's average precision."""

    # A kernel for fixed sizes may add in another order than one for any size. If a run began with
    # the former, so would its resumption, and the two would differ in their last bits.
    dynamic = True

    def __init__(self, run: Description, mode: str, transform: GeneralizedRCNNTransform) -> None:
        super().__init__(run, mode)
        self._transform = transform
        self._detect = self.compiled(_detect)

    def held_out(self, source: Source, is_own_data: bool) -> tuple[Any, str]:
        return scene_sets.for_evaluation(source, self.run, is_own_data)

    def prepare(self, image: Any) -> Tensor:
        return image if isinstance(image, Tensor) else to_tensor(image)

    def collate(self, images: list[Tensor]) -> Batch:
        return self._transform.batch(images)

    def predict(self, model: nn.Module, batch: Batch) -> Iterator[_Found]:
        sizes = batch.sizes.tolist(), batch.original_sizes.tolist()
        # One image at a time, since its masks are a hundred times its size.
        for found, size, original in zip(
            self._detect(model, batch).unpadded(), *sizes, strict=True
        ):
            yield self._transform.postprocess([found], [size], [original])[0]

    def as_record(self, found: _Found, least_score: float) -> dict[str, Any]:
        is_likely, ids = found["scores"] >= least_score, self.run.category_ids
        likely = {name: values[is_likely] for name, values in found.items()}
        objects = []
        for each in average_precision.as_annotations(likely):
            label, (x, y, width, height) = each["category_id"], each["bbox"]
            described = {
                "class": self.run.classes[label],
                "category_id": ids[label - 1] if ids else None,
                "score": round(each["score"], 6),
                "box": [round(side, 2) for side in (x, y, x + width, y + height)],
            }
            if rle := each.get("segmentation"):
                described["mask"] = {
                    "size": list(map(int, rle["size"])),
                    "counts": rle["counts"].decode(),
                }
            objects.append(described)
        return {"objects": objects}

    def as_text(self, record: dict[str, Any]) -> str:
        objects = [
            f"{each['class']} {each['score']:.1%} at {list(map(round, each['box']))}"
            for each in record["objects"]
        ]
        return listed(objects, len(objects)) or "nothing"

    def evaluate(
        self, model: nn.Module, data: Any, batches: Iterable[Batch], ranks: Ranks
    ) -> Evaluation:
        own = [
            average_precision.as_annotations(found)
            for batch in batches
            for found in self.predict(model, batch)
        ]
        everything = in_order(ranks.gather(own))
        evaluation = ranks.gather(self._measure(data, everything) if ranks.is_first else None)[0]
        assert evaluation is not None
        return evaluation

    def _measure(self, data: Any, found: list[list[average_precision.Annotation]]) -> Evaluation:
        truth = list(map(data.annotations, range(len(data))))
        measures = average_precision.by_class(data, truth, found, self.run.finds == "masks")
        matches = map(average_precision.matched_labels, truth, found)
        pairs = np.array([pair for image in matches for pair in image], np.int64).reshape(-1, 2)
        counts = np.bincount(pairs[:, 0], minlength=len(self.run.classes))
        by_class: dict[str, list[Any]] = {
            "class": self.run.classes[1:],
            "objects": counts[1:].tolist(),
        }
        by_class |= {name: values.tolist() for name, values in reversed(measures.items())}
        return Evaluation(average_precision.means(measures), by_class, pairs)
