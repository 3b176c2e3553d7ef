"""What the loop asks of a task."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lamina import Tensor, nn
from lamina._cli import pretrained
from lamina._cli.architectures import Architecture
from lamina._cli.data.splits import Provenance
from lamina._cli.inference.predictor import Predictor
from lamina._cli.ranks import Ranks
from lamina._cli.saved_run import SavedRun
from lamina._cli.training.settings import Settings
from lamina._run_format import Description

# Takes a picture's name and its pixels `[H, W, 3]`.
type KeepPicture = Callable[[str, NDArray[np.uint8]], None]


class Task[S: Settings](abc.ABC):
    """A kind of model, with its data and its losses.

    The loop seeds the global generators before each batch and each step. A task that draws from
    those, and keeps no other state than its model's, is resumed exactly.
    """

    settings_type: ClassVar[type[Settings]]
    # The defaults that differ if there are weights to start from, spelled as flags.
    fine_tuning: ClassVar[dict[str, str]] = {}

    # A subclass's constructor sets these. The data sets have indices and a length.
    train_set: Any
    held_out: Any
    provenance: Provenance
    # `build_model` has set this when it returns.
    predictor: Predictor

    def __init__(self, settings: S, ranks: Ranks, resumed: SavedRun | None = None) -> None:
        self.settings = settings
        self.ranks = ranks
        self.resumed = None if resumed is None else resumed.description
        if resumed is not None and resumed.settings["model"] == settings.texts()["model"]:
            self.architecture = resumed.architecture()
        else:
            self.architecture = Architecture(settings.model)
        # A resumed run has its own weights, and those that it began with may be gone.
        self.weights = None
        if settings.weights is not None and resumed is None:
            self.weights = pretrained.read(settings.weights)
        # What the weights mean, such as the classes. A resumed run must find the same.
        self.facts: dict[str, Any] = {}
        # Lines about the classes and the weights, for the user to check.
        self.notes: list[str] = []

    @abc.abstractmethod
    def build_model(self) -> nn.Module:
        """A new model, in float32 on the CPU. Frozen parameters are left out of the optimizer."""

    @abc.abstractmethod
    def losses(self, model: nn.Module, batch: Any) -> dict[str, Tensor]:
        """The terms whose sum is minimized. This is part of the compiled step."""

    @abc.abstractmethod
    def collate(self, samples: Iterable[Any]) -> Any:
        """Makes a training batch, in a worker if there are any. Samples are read as it iterates."""

    def draw(self, model: nn.Module, keep: KeepPicture) -> None:  # noqa: B027
        """Shows what the model makes of some held-out images, if that is more than a name."""

    def order(self, stream: np.random.Generator, group: int) -> Sequence[int]:
        """The indices of one epoch. Each `group` of them in turn is a batch over all ranks."""
        indices: list[int] = stream.permutation(len(self.train_set)).tolist()
        return indices

    @property
    def is_demonstration(self) -> bool:
        """Whether nothing in it is the user's, and there are no pictures, so it needs no folder."""
        settings, model = self.settings, self.architecture
        is_bundled = settings.data is None and settings.train_folder is None
        return (
            is_bundled and model.is_built_in and model.finds == "classes" and not settings.weights
        )

    @property
    def batch_size(self) -> int:
        """The images in a training batch on this rank."""
        settings = self.settings
        return settings.batch_size or max(settings.total_batch_size // self.ranks.count, 1)

    def describe(self, **particulars: Any) -> Description:
        """The run's description, given the fields that depend on the kind of model."""
        settings, is_averaged = self.settings, self.settings.ema_decay is not None
        return Description(
            model=settings.texts()["model"],
            finds=self.architecture.finds,
            weights="ema" if is_averaged else "model",
            amp="O0" if is_averaged else settings.amp,
            amp_dtype=settings.amp_dtype,
            source_digest=self.architecture.source_digest,
            images_digest=self.provenance.digest,
            **particulars,
        )
