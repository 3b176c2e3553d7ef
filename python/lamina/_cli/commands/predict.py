"""Name the class of each image, or the objects in it, with a trained model."""

import argparse
import functools
import itertools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lamina
from lamina import nn
from lamina._cli import diagnostics, flags, saved_run
from lamina._cli.data.class_folders import about_unread, images_in
from lamina._cli.inference import drawing, restore
from lamina._cli.inference.average_precision import LIKELY
from lamina._cli.inference.predictor import Predictor, loaded
from lamina._cli.progress import Progress, erase
from lamina._cli.text import printable, say
from lamina.vision.datasets import default_loader
from lamina.vision.transforms.functional import to_tensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    restore.add_arguments(parser)
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", type=flags.path, help="an image, or a folder of them"
    )
    parser.add_argument("--json", action="store_true", help="print an object for each image")
    parser.add_argument(
        "--draw", type=flags.path, metavar="DIR", help="draw a detector's results into this folder"
    )
    parser.add_argument(
        "--min-score",
        type=flags.number(0, 1),
        metavar="SCORE",
        help=f"the least score of a detector's objects (default: {LIKELY})",
    )


def _files(paths: Sequence[str], drawn: str | None) -> list[str]:
    def is_drawn(path: str) -> bool:
        return drawn is not None and Path(path).resolve().is_relative_to(Path(drawn).resolve())

    files = []
    for path in paths:
        if not os.path.exists(path):
            raise FileNotFoundError(f"there is no file or folder '{path}'")
        if is_drawn(path):
            raise ValueError(f"--draw needs a folder of its own, but '{drawn}' holds '{path}'")
        found, unread = images_in(Path(path)) if os.path.isdir(path) else ([path], [])
        if unread:
            note = printable(f"'{path}' has {about_unread(unread)}")
            print(f"lamina predict: note: {note}", file=sys.stderr)
        # An earlier call may have drawn into a folder among the images.
        if not (own := list(itertools.filterfalse(is_drawn, found))):
            raise FileNotFoundError(f"'{path}' holds no images")
        files += own
    return files


def _batch(predictor: Predictor, files: Sequence[str]) -> tuple[list[str], list[str], Any]:
    """The files that can be read, what is wrong with the others, and a batch of the former."""

    def read(file: str) -> Any:
        try:
            return predictor.prepare(default_loader(file))
        except OSError as error:
            return error

    names, problems, images = [], [], []
    for file, image in zip(files, predictor.map(read, files), strict=True):
        if isinstance(image, OSError):
            problems.append(diagnostics.describe(image))
        else:
            names.append(file)
            images.append(image)
    return names, problems, predictor.collate(images) if images else None


def _results(
    predictor: Predictor, model: nn.Module, files: list[str], arguments: argparse.Namespace
) -> Iterator[tuple[str, Any]]:
    """Each file with what is found in it. One that cannot be read is an error, after the others."""
    size, unread = predictor.run.batch_size, 0
    requests, make = list(itertools.batched(files, size)), functools.partial(_batch, predictor)
    batches = loaded(make, requests, arguments.workers, arguments.device)
    for names, problems, batch in Progress(range(len(files))).over(batches, size, "predict"):
        for problem in problems:
            erase()
            print(f"lamina predict: {printable(problem)}", file=sys.stderr)
        unread += len(problems)
        if names:
            yield from zip(names, predictor.predict(model, batch), strict=True)
    if unread:
        raise OSError(f"{unread:,} of the {len(files):,} images could not be read")


def run(arguments: argparse.Namespace) -> None:
    """Prints a line for each image."""
    files = _files(arguments.paths, arguments.draw)
    saved = saved_run.read(Path(arguments.checkpoint))
    classes = saved.description.classes
    if saved.description.finds == "classes" and (arguments.draw or arguments.min_score is not None):
        raise ValueError(
            f"--draw and --min-score are for detectors, but '{saved.path}' is of a classifier"
        )
    predictor, model = restore.restored(saved, arguments, arguments.device)
    least_score = LIKELY if arguments.min_score is None else arguments.min_score
    # The pictures keep the folders that tell images of one name apart.
    common = os.path.commonpath({os.path.dirname(os.path.abspath(file)) for file in files})
    with lamina.no_grad():
        for file, found in _results(predictor, model, files, arguments):
            record = {"file": file} | predictor.as_record(found, least_score)
            if arguments.draw is not None:
                pixels = drawing.draw(to_tensor(default_loader(file)), found, classes, least_score)
                record["picture"] = os.path.join(
                    arguments.draw, f"{os.path.relpath(file, common)}.png"
                )
                drawing.save(pixels, Path(record["picture"]))
            if sys.stdout.isatty():
                erase()
            if arguments.json:
                say(json.dumps(record, allow_nan=False))
            else:
                say(f"{printable(file)}\t{predictor.as_text(record)}")
