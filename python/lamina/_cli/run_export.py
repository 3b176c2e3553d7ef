"""A run's model in the form that `lamina compile` and `lamina explain` trace."""

import argparse
import sys
from pathlib import Path

import lamina
from lamina import Tensor, nn
from lamina._cli import progress, saved_run
from lamina._cli.inference import restore
from lamina._cli.saved_run import SavedRun
from lamina.program._call import FunctionModule
from lamina.vision.models._registry import CLASSIFIERS, DETECTORS
from lamina.vision.models.detection.padded import Batch

type Ranges = dict[str, tuple[int, int]]


def run_named(arguments: argparse.Namespace) -> SavedRun | None:
    """The run that MODEL is; or that of `--weights`, if MODEL is its detector."""
    model, weights = arguments.model, arguments.weights
    if model in DETECTORS and weights and saved_run.is_run(weights):
        saved = saved_run.read_if_run(Path(weights))
        return saved if saved and saved.description.model == model else None
    if not (saved_run.is_run(model) or Path(model).is_dir()) or model in CLASSIFIERS | DETECTORS:
        return None
    if weights:
        raise ValueError(f"--weights is for a model without any, but '{model}' is a run")
    return saved_run.read(Path(model))


def prepare(saved: SavedRun, arguments: argparse.Namespace) -> tuple[nn.Module, list[str], Ranges]:
    """The validated model, the types of its arguments and their ranges. The flags override them."""
    model, inputs = saved.model(precision=arguments.amp is None), arguments.input
    ranges: Ranges = {}
    if not inputs:
        inputs, ranges, meaning = _inputs_of(saved, model)
        progress.erase()
        note = f"it takes {' and '.join(inputs)}, where {meaning}"
        print(f"lamina {arguments.command}: note: {note}", file=sys.stderr)
    if saved.description.finds == "classes":
        return model, inputs, ranges
    if arguments.train:
        raise ValueError("--train needs a model that trains on its inputs alone, not a detector")
    return _padded_detector(model), inputs, ranges


def _inputs_of(saved: SavedRun, model: nn.Module) -> tuple[list[str], Ranges, str]:
    """The types of the arguments, as `--input` spells them, their ranges, and what they hold."""
    if saved.description.finds == "classes":
        images = restore.described(saved).preprocessing
        shape = ",".join(map(str, [len(images["mean"]), *images["size"]]))
        return [f"f32[N,{shape}]"], {}, _standardized(images["mean"], images["std"])
    transform, step = model.transform, model.transform.size_divisible
    meaning = (
        f"{_standardized(transform.image_mean, transform.image_std)}, resized to a shorter side of "
        f"{transform.min_size[-1]} and a longer one of at most {transform.max_size}, and padded "
        "with zeros; sizes has their height and width before the padding"
    )
    most = -(-transform.max_size // step)  # Any resized image fits.
    if most < 2 or not saved.architecture().is_built_in:  # Another's may need plain sizes.
        return [f"f32[1,3,{most * step},{most * step}]", "i64[1,2]"], {}, meaning
    # More padding than in validation would change what is found.
    return [f"f32[1,3,{step}*H,{step}*W]", "i64[1,2]"], dict.fromkeys("HW", (1, most)), meaning


def _standardized(mean: list[float], std: list[float]) -> str:
    return f"images are (pixels / 255 - {list(mean)}) / {list(std)}"


def _padded_detector(model: nn.Module) -> nn.Module:
    """A detector without its transform, whose lists of any length a program cannot hold."""

    def detect(images: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        with lamina.no_grad():
            found = model(Batch(images, sizes, sizes, None))
        return {name: value for name, value in found._asdict().items() if value is not None}

    return FunctionModule(detect, dict(model.named_children()))
