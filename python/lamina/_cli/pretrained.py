"""The weights that `--weights` names, and what their source says about them."""

import dataclasses
import json
import os
import re
from pathlib import Path
from typing import Any

from lamina._cli.architectures import TIMM
from lamina._extras import needed_for
from lamina._run_format import Description
from lamina.nn._weights_file import file_in, read_weights_file

_HUB_PREFIX = "hf_hub:"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".json", ".tar")
_CONFIG = "config.json"
# A repository often has both, and only the first that it has is fetched.
_HUB_FILES = ("model*.safetensors*", "pytorch_model*.bin*")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A state dict. The other fields are None where the source does not tell."""

    name: str
    state: dict[str, Any]
    # As `--model` spells it.
    model: str | None = None
    classes: list[str] | None = None
    # Of the images that a classifier was trained on.
    mean: list[float] | None = None
    std: list[float] | None = None
    size: list[int] | None = None
    run: Description | None = None


def is_on_hub(name: str) -> bool:
    """Whether it names a model on Hugging Face. A mistyped path is not sent there."""
    looks_so = _HUB_NAME.fullmatch(name) and not name.lower().endswith(_FILE_SUFFIXES)
    return name.startswith(_HUB_PREFIX) or bool(looks_so and not Path(name).parent.exists())


def read(name: str) -> Pretrained:
    """Reads a file, a run, a model's folder, or a model on Hugging Face."""
    path = _download(name.removeprefix(_HUB_PREFIX)) if is_on_hub(name) else Path(name)
    if not os.path.exists(path):
        raise FileNotFoundError(f"there is no file of weights '{name}'")
    state, run = read_weights_file(path)
    if run is None:
        config = (path if path.is_dir() else path.parent) / _CONFIG
        return Pretrained(name, state, **_from_timm_config(config))
    images = {key: run.preprocessing.get(key) or None for key in ("mean", "std", "size")}
    return Pretrained(name, state, run.model, run.classes, run=run, **images)


def _download(name: str) -> Path:
    with needed_for("fetching weights from Hugging Face"):
        from huggingface_hub import snapshot_download

    for pattern in _HUB_FILES:
        try:
            folder = Path(snapshot_download(name, allow_patterns=[_CONFIG, pattern]))
        except Exception as error:  # The client raises those of its HTTP library, too.
            cause = str(error).strip().partition("\n")[0]
            raise OSError(
                f"'{name}' is no file, and Hugging Face did not give it: {cause}"
            ) from error
        if file_in(folder) is not None:
            return folder
    raise FileNotFoundError(f"'{name}' on Hugging Face has no {' and no '.join(_HUB_FILES)}")


def _from_timm_config(file: Path) -> dict[str, Any]:
    """Nothing, if there is no such file or it is another library's."""
    try:
        config = json.loads(file.read_bytes())
        images, names = config["pretrained_cfg"], config.get("label_names")
        return {
            "model": TIMM + config["architecture"],
            "classes": list(map(str, names)) if isinstance(names, list) else None,
            "mean": list(map(float, images["mean"])),
            "std": list(map(float, images["std"])),
            "size": list(map(int, images["input_size"][1:])),
        }
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}
