"""Writing logs for TensorBoard: curves, histograms, images and text."""

import datetime
import io
import itertools
import os
import socket
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamina._core._functions.conversion import readable_array
from lamina._core._tensor import Tensor
from lamina._extras import needed_for

with needed_for("writing TensorBoard's logs"):
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
    from tensorboard.compat.proto.tensor_pb2 import TensorProto
    from tensorboard.summary.writer.record_writer import RecordWriter

__all__ = ["SummaryWriter"]

_HISTOGRAM_BINS = 64
_file_numbers = itertools.count()


def _array(values: Any) -> NDArray[Any]:
    return readable_array(values) if isinstance(values, Tensor) else np.asarray(values)


class SummaryWriter:
    """Writes events to a new file in `log_dir`, by default `runs/DATE_HOST` and then `comment`.

    Args:
        purge_step: Makes TensorBoard hide what earlier files hold from this step on, for a run
            that is resumed.
        max_queue, flush_secs: An event is written out at once, which is within any such limits.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        now = datetime.datetime.now()
        self.log_dir = log_dir or f"runs/{now:%b%d_%H-%M-%S}_{socket.gethostname()}{comment}"
        self._suffix = filename_suffix
        self._records: Any = None
        self._parts: dict[str, SummaryWriter] = {}
        self._open()
        if purge_step is not None:
            self._write(step=purge_step, session_log=SessionLog(status=SessionLog.START))

    def _open(self) -> None:
        os.makedirs(self.log_dir, exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        unique = f"{time.time():.6f}.{socket.gethostname()}.{os.getpid()}.{next(_file_numbers)}"
        path = os.path.join(self.log_dir, f"events.out.tfevents.{unique}{self._suffix}")
        self._records = RecordWriter(open(path, "wb"))  # noqa: SIM115
        self._write(file_version="brain.Event:2")

    def _write(self, wall_time: float | None = None, **content: Any) -> None:
        if self._records is None:
            self._open()
        event = Event(wall_time=time.time() if wall_time is None else wall_time, **content)
        self._records.write(event.SerializeToString())
        self._records.flush()

    def _add(self, step: int | None, walltime: float | None, **value: Any) -> None:
        summary = Summary(value=[Summary.Value(**value)])
        self._write(walltime, step=0 if step is None else int(step), summary=summary)

    def get_logdir(self) -> str:
        """The folder of the files."""
        return os.fspath(self.log_dir)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Adds a point to a curve."""
        value = _array(scalar_value)
        if value.size != 1:
            raise ValueError(f"'{tag}' must be one number, but has shape {list(value.shape)}")
        self._add(global_step, walltime, tag=tag, simple_value=float(value.item()))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Adds a point to each of several curves in one chart. Each has a subfolder."""
        for tag, value in tag_scalar_dict.items():
            folder = os.path.join(self.log_dir, f"{main_tag.replace('/', '_')}_{tag}")
            if folder not in self._parts:
                self._parts[folder] = SummaryWriter(folder, filename_suffix=self._suffix)
            self._parts[folder].add_scalar(main_tag, value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = _HISTOGRAM_BINS,
        walltime: float | None = None,
    ) -> None:
        """Adds the distribution of `values`. `bins` is what `numpy.histogram` takes."""
        flat = _array(values).astype(np.float64).ravel()
        if flat.size == 0 or not np.isfinite(flat).all():
            raise ValueError(f"the histogram '{tag}' needs some values, all of them finite")
        counts, edges = np.histogram(flat, bins)
        histogram = HistogramProto(
            min=flat.min(),
            max=flat.max(),
            num=flat.size,
            sum=flat.sum(),
            sum_squares=np.square(flat).sum(),
            bucket_limit=edges.tolist(),
            bucket=[0, *counts.tolist()],
        )
        self._add(global_step, walltime, tag=tag, histo=histogram)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Adds an image of bytes, or of floats from 0 to 1. A dimension "N" makes a row of them."""
        with needed_for("logging an image"):
            from PIL import Image

        pixels, letters = _array(img_tensor), dataformats.upper()
        is_known = len(set(letters)) == len(letters) and {*"HW"} <= {*letters} <= {*"NCHW"}
        if not is_known or pixels.ndim != len(letters):
            raise ValueError(f"'{tag}' has shape {list(pixels.shape)}, which is not {dataformats}")
        if pixels.dtype != np.uint8:
            pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
        missing = [letter for letter in "NC" if letter not in letters]
        sizes: list[int] = [*pixels.shape, *[1] * len(missing)]
        order = [[*letters, *missing].index(letter) for letter in "HNWC"]
        height, count, width, channels = (sizes[axis] for axis in order)
        row = pixels.reshape(sizes).transpose(order).reshape(height, count * width, channels)
        encoded = io.BytesIO()
        Image.fromarray(row[..., 0] if channels == 1 else row).save(encoded, "PNG")
        image = Summary.Image(
            height=height,
            width=count * width,
            colorspace=channels,
            encoded_image_string=encoded.getvalue(),
        )
        self._add(global_step, walltime, tag=tag, image=image)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Adds a batch of images, side by side."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Adds text, which is shown as Markdown."""
        self._add(
            global_step,
            walltime,
            tag=f"{tag}/text_summary",
            metadata=SummaryMetadata(plugin_data={"plugin_name": "text"}),
            tensor=TensorProto(
                dtype="DT_STRING",
                string_val=[text_string.encode()],
                tensor_shape={"dim": [{"size": 1}]},
            ),
        )

    def flush(self) -> None:
        """Has nothing to do, since each event is written out at once."""

    def close(self) -> None:
        """Closes the files. A later event starts a new one."""
        for part in self._parts.values():
            part.close()
        if self._records is not None:
            self._records.close()
            self._records = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
