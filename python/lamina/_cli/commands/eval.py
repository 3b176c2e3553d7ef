"""Measure a trained model on labelled images, class by class."""

import argparse
import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import lamina
from lamina._cli import flags, saved_run
from lamina._cli.data.splits import Source
from lamina._cli.inference import confusion, drawing, restore
from lamina._cli.inference.predictor import result_lines
from lamina._cli.progress import Progress
from lamina._cli.ranks import Ranks
from lamina._cli.saved_run import SavedRun
from lamina._cli.text import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    restore.add_arguments(parser)
    parser.add_argument(
        "--data",
        type=flags.path,
        metavar="DIR",
        help="a data set as for lamina train, whose held-out images are measured; of one without "
        "splits that the run has not seen, all (default: the run's)",
    )
    parser.add_argument(
        "--val-folder", type=flags.path, metavar="DIR", help="the images, where DIR leaves a doubt"
    )
    parser.add_argument(
        "--val-annotations", type=flags.path, metavar="FILE", help="the same for a COCO file"
    )
    parser.add_argument(
        "--confusion",
        type=flags.path,
        metavar="FILE",
        help="the picture of the confusion matrix (default: pictures/confusion.png in the run)",
    )


def _source(arguments: argparse.Namespace, saved: SavedRun) -> tuple[Source, bool]:
    """The data to measure on, and whether the run trained there."""
    if arguments.val_annotations and saved.description.finds == "classes":
        raise ValueError("--val-annotations is for detectors; a classifier takes --val-folder")
    own, data = restore.source_of(saved), arguments.data
    is_own = data is None or (
        own.data is not None and os.path.realpath(own.data) == os.path.realpath(data)
    )
    if arguments.val_folder or arguments.val_annotations:
        chosen = {"val_folder": arguments.val_folder, "val_annotations": arguments.val_annotations}
        return Source(data or own.data, **chosen), False
    if is_own:
        return dataclasses.replace(own, data=data or own.data), True
    return Source(data, val_every=own.val_every), False


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.2%}"
    return f"{value:,}" if isinstance(value, int) else printable(value)


def _table(columns: dict[str, list[Any]]) -> str:
    texts = [[title, *map(_cell, values)] for title, values in columns.items()]
    widths = [max(map(len, column)) for column in texts]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in zip(*texts, strict=True)
    )


def run(arguments: argparse.Namespace) -> None:
    """Evaluates. The last lines on standard output are those of `lamina train`."""
    saved = saved_run.read(Path(arguments.checkpoint))
    step, ranks = saved.content["step"], Ranks(arguments.device)
    predictor, model = restore.restored(saved, arguments, ranks.device)
    description = predictor.run
    data, place = predictor.held_out(*_source(arguments, saved))
    batches = predictor.batches(data, ranks, arguments.workers)
    if ranks.is_first:
        kind = "moving average" if description.weights == "ema" else "weights"
        say(printable(f"model: {description.model}, the {kind} of '{saved.path}', step {step:,}"))
        say(printable(f"data: {len(data):,} images, {place}"))
        images = description.batch_size * ranks.count
        batches = Progress(range(len(data))).over(batches, images, "eval")
    with lamina.no_grad():
        evaluation = predictor.evaluate(model, data, batches, ranks)
    ranks.leave()
    if not ranks.is_first:
        return
    say(_table(evaluation.by_class))
    file = Path(arguments.confusion or saved.path.parent / "pictures" / "confusion.png")
    try:
        drawing.save(confusion.draw(evaluation.pairs, description.classes), file)
        say(printable(f"confusion matrix: {file}"))
    finally:  # The figures are worth having even if the picture cannot be written.
        say("\n".join(result_lines(evaluation.metrics)))
