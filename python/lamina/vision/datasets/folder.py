"""Data sets with a folder for each class."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lamina.utils.data import Dataset
from lamina.vision.datasets._arrays import Transform, transformed
from lamina.vision.datasets._images import IMG_EXTENSIONS, default_loader

__all__ = ["IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader"]

# Systems and archivers leave these beside the data, as they do names that start with a dot.
_STRAYS = (
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
)


def _composed(name: str) -> str:
    """macOS spells an accented letter in two parts, and other systems in one."""
    return unicodedata.normalize("NFC", name)


def _is_data(entry: os.DirEntry[str]) -> bool:
    return entry.name[0] != "." and entry.name.lower() not in _STRAYS


def _entries(
    folder: str | os.PathLike[str], is_wanted: Callable[[os.DirEntry[str]], bool] = bool
) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [each for each in entries if is_wanted(each) and _is_data(each)]
    return sorted(kept, key=lambda entry: (_composed(entry.name), entry.name))


def _files(folder: str, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """A folder's own files, and then those of its subfolders."""
    if (real := os.path.realpath(folder)) in ancestors:  # A link leads back up.
        return
    entries = _entries(folder)
    yield from (entry.path for entry in entries if not entry.is_dir())
    for entry in entries:
        if entry.is_dir():
            yield from _files(entry.path, ancestors | {real})


class DatasetFolder(Dataset[tuple[Any, Any]]):
    """The files `root/CLASS/**/NAME`, each as what `loader` makes of it and its class's index.

    Files are chosen by `extensions`, in any case, or else by `is_valid_file`. Hidden files and
    folders are passed over. A class with no file is an error, unless `allow_empty` is set.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any],
        extensions: str | Sequence[str] | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root)
        self.loader = loader
        self.extensions = extensions
        self.transform = transform
        self.target_transform = target_transform
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions, is_valid_file, allow_empty
        )
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: str | os.PathLike[str]) -> tuple[list[str], dict[str, int]]:
        """The names of the subfolders in order, and the index of each."""
        classes = sorted({_composed(entry.name) for entry in _entries(directory) if entry.is_dir()})
        if not classes:
            raise FileNotFoundError(f"'{directory}' has no subfolders; it needs one for each class")
        return classes, {name: index for index, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: str | os.PathLike[str],
        class_to_idx: dict[str, int],
        extensions: str | Sequence[str] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """Each file's path, and its class's index."""
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give either extensions or is_valid_file, but not both")
        listed = [extensions] if isinstance(extensions, str) else extensions or ()
        endings = tuple(ending.lower() for ending in listed)
        is_chosen = is_valid_file or (lambda path: path.lower().endswith(endings))
        indices = {_composed(name): index for name, index in class_to_idx.items()}
        samples, empty = [], set(indices)
        for entry in _entries(directory):
            if (name := _composed(entry.name)) in indices and entry.is_dir():
                paths = _files(entry.path, frozenset([os.path.realpath(directory)]))
                found = [(path, indices[name]) for path in paths if is_chosen(path)]
                samples += found
                empty -= {name} if found else set()
        if empty and not allow_empty:
            kinds = f"; the extensions are {', '.join(endings)}" if endings else ""
            raise FileNotFoundError(
                f"'{directory}' has no valid file for the classes {', '.join(sorted(empty))}{kinds}"
            )
        return samples

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return transformed(self, self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The images `root/CLASS/**/NAME`, each as an RGB image of Pillow and its class's index."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
