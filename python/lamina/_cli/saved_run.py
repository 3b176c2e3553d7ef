"""A checkpoint of `lamina train`, and the model that it describes."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import lamina
from lamina import _run_format, amp, nn
from lamina._cli.architectures import Architecture, file_of
from lamina._run_format import BEST, LAST, Description
from lamina.nn import init
from lamina.nn._weights_file import tensors_and_plain_data
from lamina.serialization import _container

# The settings that name files or folders to read.
_INPUTS = (
    *("data", "train_folder", "val_folder", "train_annotations", "val_annotations"),
    *("weights", "weights_backbone"),
)


@dataclasses.dataclass
class SavedRun:
    """The content of a checkpoint, in the present version, and where it came from."""

    path: Path
    content: dict[str, Any]

    def __post_init__(self) -> None:
        self.description = Description(**self.content["description"])
        # Spelled as flags, with the paths where they are now.
        self.settings: dict[str, str] = dict(self.content["settings"])
        for name in _INPUTS:
            if (text := self.settings.get(name, "none")) != "none":
                self.settings[name] = self._found(text)
        if (file := file_of(model := self.settings["model"])) is not None:
            self.settings["model"] = self._found(file) + model.removeprefix(file)

    def _found(self, saved: str) -> str:
        """The run may have moved with its data, and version 1 kept paths as they were typed."""
        folder, output = self.path.absolute().parent, self.content["settings"]["output"]
        places = [saved] if os.path.isabs(saved) else []
        if os.path.isabs(saved) == os.path.isabs(output):
            places.append(os.path.join(folder, os.path.relpath(saved, output)))
        places += [saved, *(os.path.join(parent, saved) for parent in folder.parents)]
        return next(filter(os.path.exists, map(os.path.abspath, places)), saved)

    def setting(self, name: str) -> str | None:
        """The text of a setting, or None if it is unset."""
        return None if (text := self.settings.get(name, "none")) == "none" else text

    def architecture(self) -> Architecture:
        """The run's model, without its weights."""
        moved = dataclasses.replace(self.description, model=self.settings["model"])
        return Architecture.of_run(moved, self.path.parent)

    def model(self, precision: bool = True) -> nn.Module:
        """The model that was validated, in evaluation mode, and in its precision or in float32."""
        run = self.description
        architecture = self.architecture()
        # Another's model may draw more than its state dict holds.
        with init._without_draws() if architecture.is_built_in else contextlib.nullcontext():
            model = architecture.build(run.options)
        if run.finds != "classes":
            vars(model.transform).update(run.preprocessing)
        model.load_state_dict(self.content[run.weights])
        if precision:
            amp.initialize(model, (), run.amp, dtype=getattr(lamina, run.amp_dtype))
        return model.eval()


def is_run(name: str) -> bool:
    """Whether it names a run's folder or a file in lamina's format of checkpoints."""
    if os.path.isfile(name):
        with open(name, "rb") as file:
            return bool(start := file.read(64)) and _container.recognizes(start)
    return any(os.path.isfile(os.path.join(name, each)) for each in (BEST, LAST))


def _file(path: Path, names: tuple[str, ...]) -> Path:
    file = next(filter(Path.exists, map(path.joinpath, names)), None) if path.is_dir() else path
    if file is None:
        raise FileNotFoundError(f"'{path}' is not the folder of a run: it has no {LAST}")
    return file


def read_if_run(path: Path, names: tuple[str, ...] = (BEST, LAST)) -> SavedRun | None:
    """Loads a checkpoint, or the first of `names` that a folder has. None if it holds no run."""
    content = tensors_and_plain_data(file := _file(path, names))
    return (
        SavedRun(file, _run_format.upgraded(content, file)) if _run_format.is_run(content) else None
    )


def read(path: Path, names: tuple[str, ...] = (BEST, LAST)) -> SavedRun:
    """The same, of what must be a run."""
    if (saved := read_if_run(path, names)) is None:
        raise ValueError(
            f"'{_file(path, names)}' was not written by lamina train, so it describes no run"
        )
    return saved
