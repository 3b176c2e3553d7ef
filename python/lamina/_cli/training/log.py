"""What a run tells its user: on the terminal, in TensorBoard and in pictures."""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lamina._cli import progress, text
from lamina._cli.inference import drawing


class Log:
    """Only the first rank's log says or writes anything."""

    def __init__(self, is_first: bool, folder: Path | None, steps: range, images: int) -> None:
        self._is_first = is_first
        self._folder = folder
        self._progress = progress.Progress(steps, "step", images)
        self._board = None
        # The steps done so far, under which values are filed.
        self.step = steps.start
        if is_first and folder is not None:
            try:
                from lamina.utils.tensorboard import SummaryWriter
            except ModuleNotFoundError as error:
                self.warn(f"this run writes no logs, since {error}")
            else:
                # What a killed run logged after its checkpoint is about to be done again.
                self._board = SummaryWriter(folder, purge_step=steps.start + 1)

    def say(self, *lines: str) -> None:
        """Prints on standard output."""
        if self._is_first:
            progress.erase()
            text.say("\n".join(lines))

    def warn(self, warning: str) -> None:
        """Prints on standard error."""
        if self._is_first:
            progress.erase()
            print(f"lamina train: warning: {warning}", file=sys.stderr)

    def show_progress(self, title: str, remark: str) -> None:
        """Updates the line of progress."""
        if self._is_first:
            self._progress.show(self.step, title, remark)

    def scalars(self, section: str, values: Mapping[str, float]) -> None:
        """Adds a point to each of the curves `section/name`."""
        if self._board is not None:
            for name, value in values.items():
                self._board.add_scalar(f"{section}/{name}", value, self.step)

    def picture(self, name: str, pixels: NDArray[np.uint8]) -> None:
        """Keeps an image `[H, W, 3]` as `pictures/name.png`, and in TensorBoard."""
        if self._folder is not None:
            drawing.save(pixels, self._folder / "pictures" / f"{name}.png")
        if self._board is not None:
            self._board.add_image(f"pictures/{name}", pixels, self.step, dataformats="HWC")

    def close(self) -> None:
        """Finishes the files and the line of progress."""
        progress.erase()
        if self._board is not None:
            self._board.close()
