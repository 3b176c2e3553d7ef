"""Pictures of what a detector found."""

import colorsys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lamina import Tensor
from lamina._cli.inference.average_precision import LIKELY, MASK_THRESHOLD
from lamina._cli.text import printable
from lamina._extras import needed_for

_SHORTEST_SIDE = 400  # Smaller images are enlarged, so that the labels fit.
_GOLDEN_RATIO = 0.618034


def _color(label: int) -> tuple[int, ...]:
    return tuple(int(255 * x) for x in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.75, 1))


def draw(
    image: Tensor, found: Mapping[str, Tensor], classes: Sequence[str], least_score: float = LIKELY
) -> NDArray[np.uint8]:
    """An image `[3, H, W]` with the boxes, names and masks of its likely objects: `[H', W', 3]`."""
    with needed_for("drawing a picture"):
        from PIL import Image, ImageDraw, ImageFont

    pixels = image.permute(1, 2, 0).cpu().numpy() * 255
    labels, scores = found["labels"].tolist(), found["scores"].tolist()
    shown = [i for i, score in enumerate(scores) if score >= least_score][::-1]
    for i in shown if "masks" in found else ():
        inside = found["masks"][i, 0].cpu().numpy() > MASK_THRESHOLD
        pixels[inside] = 0.35 * pixels[inside] + 0.65 * np.array(_color(labels[i]))

    zoom = -(-_SHORTEST_SIDE // min(pixels.shape[:2]))
    picture = Image.fromarray(pixels.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(14, picture.height // 50))
    for i in shown:
        box, color = (found["boxes"][i] * zoom).tolist(), _color(labels[i])
        text = f"{printable(classes[labels[i]])}: {scores[i]:.0%}"
        corner = box[0] + 1, max(box[1] - font.getbbox(text)[3] - 2, 0)
        left, top, right, bottom = pen.textbbox(corner, text, font)
        pen.rectangle(box, outline=color, width=2)
        pen.rectangle((left - 1, top - 2, right + 1, bottom + 2), fill=color)
        pen.text(corner, text, "black", font)
    return np.asarray(picture)


def save(pixels: NDArray[np.uint8], file: Path) -> None:
    """Writes an image `[H, W, 3]`, in the format of the file's suffix."""
    with needed_for("saving a picture"):
        from PIL import Image

    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)
