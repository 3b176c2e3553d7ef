"""What all kinds of data share: the names of splits, and how a choice among them is told."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from lamina._cli.text import listed, printable
from lamina._run_format import LAST, Description
from lamina.vision.datasets.folder import _entries

type Split = Literal["train", "val", "test", "unlabelled"]

_SPLIT_WORDS: dict[Split, str] = {
    "train": "train|training|trainval",
    "val": "val|valid|validate|validation|minival|dev|eval|evaluation|holdout",
    "test": "test|testing",
    "unlabelled": "pred|predict|predictions?|unlabell?ed",
}
_FILLER = "sets?|data|dataset|images?|imgs?|split"
_MOST_CLASSES_SHOWN = 30


@dataclasses.dataclass(frozen=True)
class Source:
    """The settings that say where the data is."""

    data: str | None = None
    train_folder: str | None = None
    val_folder: str | None = None
    val_every: int | None = None
    train_annotations: str | None = None
    val_annotations: str | None = None


@dataclasses.dataclass
class Provenance:
    """Where the images were found."""

    training: str
    held_out: str
    is_test_set: bool = False
    # What else was there, and is not used.
    left_out: list[str] = dataclasses.field(default_factory=list)
    # Identifies all images, if the held-out ones are taken from among the training images.
    digest: str | None = None

    def was_divided_by(self, run: Description, is_own_data: bool) -> bool:
        """Whether these are the very images of which a run held some out."""
        if is_own_data and run.images_digest not in (None, self.digest):
            raise ValueError(
                f"the images in {self.training} have changed since the run, so those that it held "
                "out cannot be told from those that it trained on; name others with --val-folder "
                "or --val-annotations"
            )
        return is_own_data or self.digest == run.images_digest

    def lines(self) -> list[str]:
        """What a training run prints."""
        held_out = f"held out: {self.held_out}"
        if self.is_test_set:
            held_out += (
                ". This is a test set, and best.pt is chosen on it; to keep it unseen, hold out "
                "training images with --val-every 10"
            )
        unused = [f"not used: {listed(self.left_out)}"] if self.left_out else []
        return [printable(f"trained on: {self.training}"), printable(held_out), *unused]


def class_counts(classes: Sequence[str], counts: Sequence[int], unit: str) -> str:
    """The line that names the classes."""
    pairs = [f"{name} {count:,}" for name, count in zip(classes, counts, strict=True)]
    return f"classes: {len(pairs):,}, with their {unit}: {listed(pairs, _MOST_CLASSES_SHOWN)}"


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_of(name: str) -> Split | None:
    """The split that a name mentions, as in `seg_train`, `Training Set` and `val2017`."""
    for words in (_words(name), _words(name.lower())):
        for split, spellings in _SPLIT_WORDS.items():
            if any(re.fullmatch(f"({spellings})({_FILLER})?", word) for word in words):
                return split
    return None


def is_only_a_split(name: str) -> bool:
    """Whether a name says nothing else: `test_set` does not, but `test_tube` does."""
    others = [word for word in _words(name) if not re.fullmatch(_FILLER, word)]
    return len(others) == 1 and split_of(others[0]) is not None


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without those that systems and archivers leave behind."""
    return [folder / entry.name for entry in _entries(folder)]


def subfolders(folder: Path) -> list[Path]:
    """Those of `visible` that are folders, but for runs and links back up the path."""
    inner = [folder / entry.name for entry in _entries(folder, os.DirEntry.is_dir)]
    return [each for each in inner if not (_leads_back(each) or is_output(each))]


def is_output(folder: Path) -> bool:
    """Whether lamina wrote it. With `--data .`, runs and their pictures lie among the data."""
    if folder.name == "pictures" and _is_run(folder.parent):
        return True
    if _is_run(folder):  # `--output` may also name a folder of the data.
        return not subfolders(folder)
    return folder.name == "runs" and all(map(is_output, visible(folder)))


def _is_run(folder: Path) -> bool:
    settings, *others = (folder / name for name in ("config.yaml", "description.json", LAST))
    return os.path.isfile(settings) and any(map(os.path.isfile, others))


def _leads_back(link: Path) -> bool:
    return link.is_symlink() and any(
        parent.resolve().is_relative_to(link.resolve()) for parent in link.absolute().parents
    )


def within(data: str | os.PathLike[str] | None, name: str) -> Path:
    """A path that is given relative to the data's folder, or else to the working directory."""
    return Path(data, name) if data is not None and Path(data, name).exists() else Path(name)


def given_folder(data: str | os.PathLike[str] | None, name: str, flag: str) -> Path:
    """The folder that a flag names."""
    if not (folder := within(data, name)).is_dir():
        raise FileNotFoundError(f"{flag} is '{name}', but there is no such folder")
    return folder


def divided[T](items: Sequence[T], every: int) -> tuple[list[T], list[T]]:
    """The items to train on, and those to hold out."""
    return [item for i, item in enumerate(items) if i % every], list(items[::every])


def one_in(every: int) -> str:
    """Tells what `divided` holds out."""
    return f"one in {every} of the training images"


def digest(parts: Iterable[object]) -> str:
    """Identifies a list of images."""
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()
