"""A picture of which classes a model takes for which."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lamina._cli.text import printable
from lamina._extras import needed_for

_MOST_CLASSES = 40
_LONGEST_NAME = 28
_FONT_SIZE = 14
_MARGIN = 8
_RIGHT, _WRONG = np.array([22, 84, 160]), np.array([190, 40, 30])


def matrix(pairs: NDArray[np.int64]) -> tuple[list[int], NDArray[np.int64]]:
    """Labels, and how often each (a row) was taken for each (a column).

    Of too many to read, those with the most mistakes are kept.
    """
    labels, pairs = np.unique(pairs, return_inverse=True)
    pairs = pairs.reshape(-1, 2)
    mistakes = np.bincount(pairs[pairs[:, 0] != pairs[:, 1]].ravel(), minlength=len(labels))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    rows, columns = np.searchsorted(shown, pairs[np.isin(pairs, shown).all(1)]).T
    counts = np.zeros((len(shown), len(shown)), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return labels[shown].tolist(), counts


def draw(pairs: NDArray[np.int64], classes: Sequence[str]) -> NDArray[np.uint8]:
    """`[H, W, 3]`. A cell is as dark as its share of its true class: blue if right, else red."""
    with needed_for("drawing a picture"):
        from PIL import Image, ImageDraw, ImageFont

    labels, counts = matrix(pairs)
    totals = np.bincount(pairs[:, 0], minlength=len(classes))[labels]
    names = [_shortened(printable(classes[label])) for label in labels]
    title = "Rows: the true class. Columns: the predicted class."
    if len(labels) < (present := len(np.unique(pairs))):
        title += f" These are the {len(labels)} of {present:,} classes with the most mistakes."
    font = ImageFont.load_default(_FONT_SIZE)
    cell = max(36, round(font.getlength(str(counts.max(initial=0)))) + _MARGIN)
    name_width = round(max(map(font.getlength, names), default=0)) + 2 * _MARGIN
    side, top = cell * len(labels), _FONT_SIZE + 2 * _MARGIN
    width = max(name_width + side, round(font.getlength(title)) + _MARGIN) + _MARGIN

    # The rows' names, which are turned to serve for the columns too.
    names_image = Image.new("RGB", (name_width, side), "white")
    for row, name in enumerate(names):
        end = name_width - _MARGIN, (row + 0.5) * cell
        ImageDraw.Draw(names_image).text(end, name, "black", font, "rm")
    picture = Image.new("RGB", (width, top + side + name_width), "white")
    picture.paste(names_image, (0, top))
    picture.paste(names_image.transpose(Image.Transpose.ROTATE_90), (name_width, top + side))
    pen = ImageDraw.Draw(picture)
    pen.text((_MARGIN, _MARGIN), title, "black", font)
    for (row, column), count in np.ndenumerate(counts):
        # The root makes rare mistakes visible.
        depth = (int(count) / max(int(totals[row]), 1)) ** 0.5
        color = 255 + depth * ((_RIGHT if row == column else _WRONG) - 255)
        x, y = name_width + column * cell, top + row * cell
        pen.rectangle((x, y, x + cell, y + cell), tuple(map(int, color)), "lightgrey")
        if count:
            ink = "white" if depth > 0.6 else "black"
            pen.text((x + cell / 2, y + cell / 2), str(count), ink, font, "mm")
    return np.asarray(picture)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
