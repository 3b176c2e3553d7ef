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
from lamina._cli import diagnostics, flags, progress, saved_run
from lamina._cli.data.class_folders import images_in
from lamina._cli.inference import drawing, restore
from lamina._cli.inference.average_precision import LIKELY
from lamina._cli.inference.predictor import Predictor, loaded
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
    files = []
    for path in paths:
        if not os.path.exists(path):
            raise FileNotFoundError(f"there is no file or folder '{path}'")
        found = list(images_in(Path(path))) if os.path.isdir(path) else [path]
        if not found:
            raise FileNotFoundError(f"'{path}' holds no images")
        if drawn is not None and Path(path).resolve().is_relative_to(Path(drawn).resolve()):
            raise ValueError(f"--draw must be another folder than the images', but is '{drawn}'")
        files += found
    if drawn is None:
        return files
    # An earlier call may have drawn into a folder among the images.
    return [
        file for file in files if not Path(file).resolve().is_relative_to(Path(drawn).resolve())
    ]


def _batch(predictor: Predictor, files: Sequence[str]) -> tuple[list[str], list[str], Any]:
    """The files that can be read, what is wrong with the others, and a batch of the former."""
    readable, problems = [], []

    def images() -> Iterator[Any]:
        for file in files:
            try:
                yield default_loader(file)
                readable.append(file)
            except OSError as error:
                problems.append(diagnostics.describe(error))

    first = list(itertools.islice(rest := images(), 1))
    return readable, problems, predictor.collate(itertools.chain(first, rest)) if first else None


def run(arguments: argparse.Namespace) -> None:
    """Prints a line for each image. One that cannot be read fails the command, after the others."""
    files = _files(arguments.paths, arguments.draw)
    saved = saved_run.read(Path(arguments.checkpoint))
    if saved.description.finds == "classes" and (arguments.draw or arguments.min_score is not None):
        raise ValueError(
            f"--draw and --min-score are for detectors, but '{saved.path}' is of a classifier"
        )
    predictor, model = restore.restored(saved, arguments, arguments.device)
    least_score = LIKELY if arguments.min_score is None else arguments.min_score
    # The pictures keep the folders that tell images of one name apart.
    common = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files] or ["/"])
    size, unread = predictor.run.batch_size, 0
    requests = list(itertools.batched(files, size))
    loader = loaded(
        functools.partial(_batch, predictor), requests, arguments.workers, arguments.device
    )
    with lamina.no_grad():
        for names, problems, batch in progress.Progress(range(len(files))).over(
            loader, size, "predict"
        ):
            for problem in problems:
                progress.erase()
                print(f"lamina predict: {printable(problem)}", file=sys.stderr)
            unread += len(problems)
            for file, found in zip(
                names, predictor.predict(model, batch) if names else (), strict=True
            ):
                record = {"file": file} | predictor.as_record(found, least_score)
                if arguments.draw is not None:
                    picture = Path(arguments.draw, f"{os.path.relpath(file, common)}.png")
                    image = to_tensor(default_loader(file))
                    drawing.save(
                        drawing.draw(image, found, predictor.run.classes, least_score), picture
                    )
                    record["picture"] = str(picture)
                if sys.stdout.isatty():
                    progress.erase()
                if arguments.json:
                    say(json.dumps(record, allow_nan=False))
                else:
                    say(f"{printable(file)}\t{predictor.as_text(record)}")
    if unread:
        raise OSError(f"{unread:,} of the {len(files):,} images could not be read")
