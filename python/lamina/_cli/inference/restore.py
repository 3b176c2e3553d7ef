"""Bringing a saved run back to work, for the commands that take one."""

import argparse
import dataclasses

import lamina
from lamina import nn
from lamina._cli import flags
from lamina._cli.data import image_sets
from lamina._cli.data.splits import Source
from lamina._cli.inference.classifier import Classifier
from lamina._cli.inference.detector import Detector
from lamina._cli.inference.predictor import Predictor
from lamina._cli.saved_run import SavedRun
from lamina._run_format import Description

SIZE_MULTIPLE = 32  # The models halve an image five times.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the run, and the flags that say how its model is run."""
    parser.add_argument(
        "checkpoint",
        metavar="RUN",
        type=flags.path,
        help="a checkpoint of lamina train, or a run's folder, which stands for its best.pt",
    )
    parser.add_argument(
        "--device", type=flags.device, default="cpu", help="such as cuda:1 (default: cpu)"
    )
    parser.add_argument(
        "--mode", choices=("graph", "eager"), default="graph", help="graph (default) compiles"
    )
    parser.add_argument(
        "--batch-size", type=flags.integer(1), help="images in a batch (default: as validated)"
    )
    parser.add_argument(
        "--workers",
        type=flags.integer(0),
        default=0,
        help="processes that read images (default: 0)",
    )
    parser.add_argument(
        "--image-size",
        type=flags.integer(1),
        help="the side of a classifier's images (default: as validated)",
    )


def rounded_up(size: list[int]) -> list[int]:
    """The smallest size that the models can halve all the way."""
    return [side + -side % SIZE_MULTIPLE for side in size]


def source_of(saved: SavedRun) -> Source:
    """Where a run's data is."""
    every = saved.setting("val_every")
    names = [field.name for field in dataclasses.fields(Source) if field.name != "val_every"]
    paths = {name: saved.setting(name) for name in names}
    return Source(**paths, val_every=None if every is None else int(every))


def described(saved: SavedRun, image_size: int | None = None) -> Description:
    """The run's description. Version 1 did not keep the sizes that came from its data."""
    run = saved.description
    if run.finds != "classes":
        if image_size is not None:
            raise ValueError(f"--image-size is for classifiers, but {run.model} is a detector")
        return run
    preprocessing = run.preprocessing | ({"size": [image_size] * 2} if image_size else {})
    is_of_files = preprocessing["mean"] == image_sets.IMAGENET_MEAN
    if not preprocessing["size"] or not ("stored_size" in preprocessing or is_of_files):
        try:
            sets = image_sets.load(source_of(saved), run.classes)
        except (OSError, ValueError) as error:
            if not preprocessing["size"]:
                raise ValueError(
                    f"'{saved.path}' is of version 1, which took the size of its images from its "
                    f"data, and {error}; give the size with --image-size "
                    "(to compile, with --input)"
                ) from None
        else:
            size = preprocessing["size"] or rounded_up(sets.size())
            preprocessing |= {"size": size, "stored_size": sets.train.stored_size}
    return dataclasses.replace(run, preprocessing=preprocessing)


def restored(
    saved: SavedRun, arguments: argparse.Namespace, device: lamina.device
) -> tuple[Predictor, nn.Module]:
    """The predictor and the model that the flags of `add_arguments` ask for."""
    run = described(saved, arguments.image_size)
    run = dataclasses.replace(run, batch_size=arguments.batch_size or run.batch_size)
    model = saved.model().to(device)
    saved.content.clear()  # With the optimizer's state, it is several times the model.
    lamina.set_mode(arguments.mode)
    if run.finds == "classes":
        return Classifier(run, arguments.mode), model
    return Detector(run, arguments.mode, model.transform), model
