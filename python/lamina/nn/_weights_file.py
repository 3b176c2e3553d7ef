"""Finds a model's state dict in a file or folder, which may hold a whole training run."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lamina import _run_format
from lamina._core._tensor import Tensor
from lamina._run_format import Description
from lamina.serialization import _load
from lamina.serialization._memory import placer
from lamina.serialization._source import Source
from lamina.serialization._unpickler import Policy, Unread

# Under which a checkpoint may keep it.
_STATE_KEYS = ("model", "state_dict", "model_state_dict")
# What stands for a folder: a run's checkpoints, or the files of a model on Hugging Face.
_FILE_NAMES = (
    *(_run_format.BEST, _run_format.LAST),
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)


class WeightsFile(NamedTuple):
    """A state dict on the CPU. Of a run of `lamina train`, it is the one that was validated."""

    state: dict[str, Any]
    run: Description | None = None


def file_in(folder: Path) -> Path | None:
    """The file that holds a folder's weights."""
    return next(filter(Path.is_file, map(folder.joinpath, _FILE_NAMES)), None)


def read_weights_file(path: str | os.PathLike[str]) -> WeightsFile:
    """Reads a checkpoint, an index of shards, or a folder with one. No code in it is run."""
    file = file_in(Path(path)) if os.path.isdir(path) else Path(path)
    if file is None:
        raise FileNotFoundError(f"the folder '{path}' has none of {', '.join(_FILE_NAMES)}")
    if file.suffix.lower() == ".json":
        return WeightsFile(_joined_shards(file))
    content = tensors_and_plain_data(file)
    if _run_format.is_run(content):
        run = Description(**_run_format.upgraded(content, file)["description"])
        return WeightsFile(content[run.weights], run)
    return WeightsFile(_state_dict(content, file))


def tensors_and_plain_data(file: Path) -> Any:
    """Loads to the CPU. What would take code to load, such as a Namespace, is `Unread`."""
    policy = Policy(weights_only=True, encoding="latin1", place=placer("cpu"), skips_forbidden=True)
    with file.open("rb") as stream:
        return _load(Source(stream, str(file)), policy)


def _is_state_dict(value: object) -> bool:
    values = value.values() if isinstance(value, Mapping) else ()
    return any(isinstance(each, Tensor) for each in values)


def _state_dict(state: Any, file: Path) -> dict[str, Any]:
    for key in _STATE_KEYS:
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if isinstance(state, Mapping) and not _is_state_dict(state):
        found = [key for key, value in state.items() if _is_state_dict(value)]
        if len(found) == 1:
            state = state[found[0]]
        elif state:
            raise ValueError(
                f"'{file}' must hold one state dict, alone or under {', '.join(_STATE_KEYS)}, but "
                f"has {len(found)} among its keys {list(state)!s:.200}"
            )
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        kind = "pickled object, such as a model" if isinstance(state, Unread) else None
        raise ValueError(
            f"'{file}' must hold a state dict, but holds a {kind or type(state).__name__}"
        )
    # The type and its attributes carry the modules' versions.
    return state if isinstance(state, dict) else dict(state)


def _joined_shards(index: Path) -> dict[str, Any]:
    try:
        places = {
            key: Path(name) for key, name in json.loads(index.read_bytes())["weight_map"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            f"'{index}' is no index of shards: it needs a 'weight_map' from tensors to files"
        ) from None
    shards = {}
    for place in dict.fromkeys(places.values()):
        if place.is_absolute() or ".." in place.parts:
            raise ValueError(f"'{index}' names the shard '{place}', which is outside its folder")
        shards[place] = _state_dict(tensors_and_plain_data(index.parent / place), place)
    for key, place in places.items():
        if key not in shards[place]:
            raise ValueError(
                f"'{index}' says that '{place}' has the tensor '{key}', but it has not"
            )
    return {key: shards[place][key] for key, place in places.items()}
