"""Delivering batches on a device."""

from collections.abc import Iterator
from typing import Any

from lamina import _core, cuda
from lamina._core import _types
from lamina.utils.data._collate import map_leaves
from lamina.utils.data._passes import Pass


class OnDevice(Iterator[Any]):
    """Moves each batch to a device. For a GPU, it copies one ahead, in a stream of its own."""

    def __init__(self, batches: Pass, device: _types.device) -> None:
        self._batches = batches
        self._stream = cuda.Stream(device) if device.type == "cuda" else None
        self._device = device if self._stream is None else self._stream.device
        # The batch that is on its way, or what reading it raised.
        self._ahead: tuple[Any, Exception | None] | None = None

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        if self._stream is None:
            return self._moved(next(self._batches))
        (batch, error), self._ahead = self._ahead or self._start_copy(), None
        self._batches.progress.catch_up()
        if error is not None:
            raise error
        consumer = cuda.current_stream(self._device)
        consumer.wait_stream(self._stream)
        map_leaves(
            lambda leaf: leaf.record_stream(consumer) if _core.is_tensor(leaf) else None, batch
        )
        self._batches.progress.look_ahead()
        self._ahead = self._start_copy()
        return batch

    def _start_copy(self) -> tuple[Any, Exception | None]:
        assert self._stream is not None
        try:
            batch = next(self._batches)
        except Exception as error:  # It is raised in its turn, as is the end of the pass.
            return None, error
        # Tensors inside other objects have no recorded stream, so the copy may reuse memory that
        # earlier steps read. The step on the batch just before it comes later, and runs beside it.
        self._stream.wait_stream(cuda.current_stream(self._device))
        with cuda.stream(self._stream):
            return self._moved(batch), None

    def _moved(self, batch: Any) -> Any:
        def move(leaf: Any) -> Any:
            return leaf.to(self._device) if hasattr(leaf, "to") else leaf

        return map_leaves(move, batch, keep_tuples=True)
