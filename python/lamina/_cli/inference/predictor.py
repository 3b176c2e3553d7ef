"""What validation, `lamina eval` and `lamina predict` ask of a kind of model."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import lamina
from lamina import nn
from lamina._cli.architectures import Architecture
from lamina._cli.data.splits import Source
from lamina._cli.ranks import Ranks
from lamina._run_format import Description
from lamina.utils.data import DataLoader, Dataset


@dataclasses.dataclass
class Evaluation:
    """How well a model does. Measures are fractions."""

    # The first decides which checkpoint is best.
    metrics: dict[str, float]
    # The columns of a table with a row for each class. NaN marks what cannot be measured.
    by_class: dict[str, list[Any]]
    # The true label and the predicted one of each image or object: `[N, 2]`.
    pairs: NDArray[np.int64]


def result_lines(metrics: dict[str, float]) -> list[str]:
    """How a command ends: with the main result."""
    return [f"{name}: {value:.2%}" for name, value in reversed(metrics.items())]


class Predictor(abc.ABC):
    """Takes images through the preprocessing and the model of a run."""

    # The argument of `lamina.compile`.
    dynamic: ClassVar[bool | None] = None

    def __init__(self, run: Description, mode: str) -> None:
        self.run = run
        self._mode = mode

    def compiled[F: Callable[..., Any]](self, function: F) -> F:
        """`function`, in the chosen mode. Only lamina's own models are known to be one graph."""
        return lamina.compile(
            function,
            fullgraph=Architecture(self.run.model).is_built_in,
            dynamic=self.dynamic,
            disable=self._mode == "eager",
        )

    @abc.abstractmethod
    def held_out(self, source: Source, is_own_data: bool) -> tuple[Any, str]:
        """The data set to evaluate on, and where it is. `is_own_data` if the run trained there."""

    @abc.abstractmethod
    def prepare(self, image: Any) -> Any:
        """Takes an image of a data set or of Pillow as far as it can go alone."""

    @abc.abstractmethod
    def collate(self, images: list[Any]) -> Any:
        """Makes a batch of prepared images."""

    @abc.abstractmethod
    def predict(self, model: nn.Module, batch: Any) -> Iterator[Any]:
        """What the model finds in each image of a batch."""

    @abc.abstractmethod
    def as_record(self, found: Any, least_score: float) -> dict[str, Any]:
        """What `predict` gave for one image, as plain data."""

    @abc.abstractmethod
    def as_text(self, record: dict[str, Any]) -> str:
        """A record in one line."""

    @abc.abstractmethod
    def evaluate(
        self, model: nn.Module, data: Any, batches: Iterable[Any], ranks: Ranks
    ) -> Evaluation:
        """Measures on `data`, of which `batches` is this rank's share. All ranks must call it."""

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Reads the images of a batch, in order."""
        return map(read, items)

    def batches(self, data: Any, ranks: Ranks, workers: int) -> Iterable[Any]:
        """This rank's share of a data set: the ranks take the images in turn."""
        share = range(ranks.index, len(data), ranks.count)

        def batch(indices: Iterable[int]) -> Any:
            return self.collate(list(self.map(lambda i: self.prepare(data[i][0]), indices)))

        requests = list(itertools.batched(share, self.run.batch_size))
        return loaded(batch, requests, workers, ranks.device)


def in_order[T](shares: Sequence[Sequence[T]]) -> list[T]:
    """Puts what the ranks found in their shares back into the order of the data set."""
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]


class _Answers(Dataset[Any]):
    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self._answer = answer

    def __getitem__(self, request: Any) -> Any:
        return self._answer(request)


def loaded(
    make: Callable[[Any], Any], requests: Iterable[Any], workers: int, device: lamina.device
) -> DataLoader[Any]:
    """A loader that makes a whole batch of each request."""
    return DataLoader(
        _Answers(make),
        batch_size=None,
        sampler=requests,
        num_workers=workers,
        collate_fn=lambda batch: batch,
        device=device,
    )
