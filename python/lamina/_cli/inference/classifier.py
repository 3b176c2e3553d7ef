"""Naming the class of an image."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lamina import Tensor, nn
from lamina._cli.data import image_sets
from lamina._cli.data.splits import Source
from lamina._cli.inference.predictor import Evaluation, Predictor, in_order
from lamina._cli.inference.preprocessing import Preprocessing
from lamina._cli.ranks import Ranks
from lamina._cli.text import printable
from lamina._cli.threads import map_in_threads
from lamina._run_format import Description

_RANKED = (1, 5)

# The likeliest labels in order, and the probability of the first.
type _Guess = tuple[list[int], float]


class Classifier(Predictor):
    """Measured by top-1 and top-5 accuracy."""

    def __init__(self, run: Description, mode: str) -> None:
        super().__init__(run, mode)
        self.preprocessing = Preprocessing(**run.preprocessing)
        self._likeliest = self.compiled(self._rank)

    def logits(self, model: nn.Module, images: Tensor) -> Tensor:
        """`[N, classes]`, in float32."""
        logits, count = model(self.preprocessing.model_input(images)), len(self.run.classes)
        if not isinstance(logits, Tensor) or logits.shape[1:] != (count,):
            got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise ValueError(
                f"{self.run.model} must give a tensor [N, {count}], with a score for each class, "
                f"but gave {got}; let it take the argument num_classes"
            )
        return logits.float()

    def _rank(self, model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.logits(model, images)
        labels = logits.topk(min(max(_RANKED), logits.shape[1])).indices
        return labels, logits.softmax(1).amax(1)

    def held_out(self, source: Source, is_own_data: bool) -> tuple[Any, str]:
        return image_sets.for_evaluation(source, self.run, is_own_data)

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        is_of_files = self.preprocessing.stored_size is None  # Arrays need no decoding.
        return map_in_threads(read, items) if is_of_files else map(read, items)

    def prepare(self, image: Any) -> Any:
        return self.preprocessing.cropped(image)

    def collate(self, images: list[Any]) -> Tensor:
        return self.preprocessing.stacked(images)

    def predict(self, model: nn.Module, batch: Tensor) -> Iterator[_Guess]:
        labels, scores = self._likeliest(model, batch)
        return zip(labels.tolist(), scores.tolist(), strict=True)

    def as_record(self, found: _Guess, least_score: float) -> dict[str, Any]:
        labels, score = found
        return {"class": self.run.classes[labels[0]], "score": round(score, 6)}

    def as_text(self, record: dict[str, Any]) -> str:
        return f"{printable(record['class'])} {record['score']:.1%}"

    def evaluate(
        self, model: nn.Module, data: Any, batches: Iterable[Tensor], ranks: Ranks
    ) -> Evaluation:
        # They are read at the end, so that a GPU does not wait for the next batch.
        pending = [self._likeliest(model, batch)[0] for batch in batches]
        own = [labels for batch in pending for labels in batch.tolist()]
        guesses, truth = np.array(in_order(ranks.gather(own))), np.array(data.labels)
        hits = guesses == truth[:, None]
        metrics = {f"top-{rank} accuracy": float(hits[:, :rank].any(1).mean()) for rank in _RANKED}
        images, chosen, right = (
            np.bincount(labels, minlength=len(self.run.classes))
            for labels in (truth, guesses[:, 0], truth[hits[:, 0]])
        )
        with np.errstate(invalid="ignore"):
            recall, precision = right / images, right / chosen
        by_class = {
            "class": self.run.classes,
            "images": images.tolist(),
            "recall": recall.tolist(),
            "precision": precision.tolist(),
        }
        return Evaluation(metrics, by_class, np.stack([truth, guesses[:, 0]], 1))
