"""The models that `lamina train` can name: its own, timm's, and those in the user's files."""

import argparse
import ast
import functools
import hashlib
import importlib
import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import lamina
from lamina import nn
from lamina._cli import diagnostics, model_file
from lamina._run_format import Description, Finds
from lamina.compiler._module import CompiledModule
from lamina.vision.models._registry import CLASSIFIERS, DETECTORS
from lamina.vision.models.detection._weights import builder_arguments
from lamina.vision.models.detection.generalized_rcnn import GeneralizedRCNN

TIMM = "timm/"
# The copy of the user's file in a run's folder.
SOURCE_COPY = "model_source.py"
_NEED_TORCH = {"torch", "torchvision", "timm"}


def parse(text: str) -> str:
    """Parses the value of `--model`."""
    if text.lower() in CLASSIFIERS | DETECTORS:
        return text.lower()
    if file_of(text) is not None and "\0" not in text:
        return os.path.expanduser(text)
    if text.startswith(TIMM) and text != TIMM and ":" not in text:
        return text
    raise argparse.ArgumentTypeError(
        f"must be FILE.py:NAME, timm/NAME or one of {', '.join(CLASSIFIERS | DETECTORS)}, "
        f"but got {text!r}"
    )


def file_of(name: str) -> str | None:
    """The FILE.py of `FILE.py:NAME`."""
    file, _, attribute = name.rpartition(":")
    return file if file.endswith(".py") and attribute else None


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Architecture:
    """A model without its weights."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.file = None if (file := file_of(name)) is None else Path(file)
        # lamina's classifiers have the keys and the arithmetic of timm's of the same name.
        plain = name.removeprefix(TIMM).partition(".")[0]
        self._builder = None if self.file else CLASSIFIERS.get(plain) or DETECTORS.get(name)
        self.is_built_in = self._builder is not None

    @classmethod
    def of_run(cls, run: Description, folder: Path) -> "Architecture":
        """A run's model, from the very source that it was trained with."""
        architecture = cls(run.model)
        if architecture.file is not None:
            files = (architecture.file, folder / SOURCE_COPY)
            same = [file for file in files if file.is_file() and _digest(file) == run.source_digest]
            if not same:
                raise FileNotFoundError(
                    f"the run's model is {run.model}, but neither '{files[0]}' nor '{files[1]}' is "
                    "the file that it was trained with"
                )
            architecture.file = same[0]
        architecture.finds = run.finds
        return architecture

    @functools.cached_property
    def finds(self) -> Finds:
        """What the model finds in an image. For the user's, it takes building one to tell."""
        if self.name in DETECTORS:
            return "masks" if self.name.startswith("mask_") else "boxes"
        model = self.build({"num_classes": 2, "in_channels": 3}) if self.file else None
        if not isinstance(model, GeneralizedRCNN):
            return "classes"
        return "boxes" if model.roi_heads.mask_head is None else "masks"

    @property
    def source_digest(self) -> str | None:
        """Identifies the text of the user's file."""
        return None if self.file is None else _digest(self.file)

    @property
    def fixed_size(self) -> list[int] | None:
        """The usual height and width, for a model that is built for one size of image."""
        if self.is_built_in or self.file:
            return None
        config = self._timm().get_pretrained_cfg(self.name.removeprefix(TIMM))
        return list(config.input_size[1:]) if config and config.fixed_input_size else None

    def build(self, options: Mapping[str, Any]) -> nn.Module:
        """A new model. One that is not lamina's gets those of the options that it takes."""
        if self._builder is not None:
            return self._builder(**builder_arguments(options))
        if self.file is not None:
            with diagnostics.pointing_at_source():
                return self._from_file(self.file, options)
        model: nn.Module = self._timm().create_model(
            self.name.removeprefix(TIMM),
            num_classes=options["num_classes"],
            in_chans=options["in_channels"],
            img_size=options.get("img_size"),
        )
        return model

    def _from_file(self, file: Path, options: Mapping[str, Any]) -> nn.Module:
        if _needs_torch(file):
            lamina.install_as_torch()
        home, _, name = self.name.rpartition(":")
        _, value = model_file.find(str(file), name, Path(home))
        if callable(value) and not isinstance(value, nn.Module):
            signature = inspect.signature(value)
            arguments = {key: each for key, each in options.items() if key in signature.parameters}
            if any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
                arguments["num_classes"] = options["num_classes"]
            try:
                signature.bind(**arguments)
            except TypeError as error:
                raise ValueError(
                    f"{name} may need only num_classes and in_channels ({error}); add a function "
                    "that gives it the rest, and name that"
                ) from None
            value = value(**arguments)
        if not isinstance(value, nn.Module):
            raise ValueError(f"{name} must be or give a module, but gave a {type(value).__name__}")
        return value._orig_mod if isinstance(value, CompiledModule) else value

    def _timm(self) -> ModuleType:
        parse(self.name)  # With a colon, timm would take it for a place to fetch a model from.
        lamina.install_as_torch()
        try:
            return importlib.import_module("timm")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"the model {self.name} needs the module {error.name}: "
                "pip install 'lamina[vision]' safetensors; pip install --no-deps timm"
            ) from None


def _needs_torch(file: Path) -> bool:
    """A file that does not import lamina may get its layers from a neighbour that imports torch."""
    imported = set()
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        if isinstance(node, ast.Import):
            imported |= {each.name.partition(".")[0] for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add((node.module or "").partition(".")[0])
    return "lamina" not in imported or bool(imported & _NEED_TORCH)
