"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from lamina import _core
from lamina._core import _types
from lamina._core._tensor import Tensor
from lamina.nn import functional as F

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """The steps of a batch without padding: `batch_sizes[t]` rows of `data` for each time `t`.

    Sequences go from the longest to the shortest. `sorted_indices` gives their places in the batch.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the data as `Tensor.to` does. `batch_sizes` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        orders = (None if each is None else each.to(data.device) for each in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """The same sequences on the CPU."""
        return self.to("cpu")

    def cuda(self, device: _types.DeviceLike | None = None) -> Self:
        """The same sequences on a GPU."""
        return self.to("cuda" if device is None else device)


def _integers(values: Sequence[int], device: _types.DeviceLike) -> Tensor:
    return _core.tensor(values, dtype=_types.int64, device=device)


def _conjugate(counts: Sequence[int]) -> list[int]:
    """Turns descending lengths into the batch size at each time, and back."""
    return [sum(count > i for count in counts) for i in range(counts[0])]


def _places(batch_sizes: Sequence[int], order: Sequence[int], device: _types.device) -> Tensor:
    """The place of each packed row in a flat [time, batch]."""
    places = [t * len(order) + i for t, count in enumerate(batch_sizes) for i in order[:count]]
    return _integers(places, device)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Packs [time, batch, ...]. With `enforce_sorted`, `lengths` must be in descending order."""
    x = input.transpose(0, 1) if batch_first else input
    given = [int(each) for each in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]
    if not given or len(given) != x.size(1) or not 0 < min(given) <= max(given) <= len(x):
        raise RuntimeError(
            f"each of {x.size(1)} sequences needs a length from 1 to {len(x)}, but got {given}"
        )
    order = sorted(range(len(given)), key=lambda i: -given[i])
    if enforce_sorted and order != sorted(order):
        raise RuntimeError(f"lengths must descend unless enforce_sorted=False, but got {given}")
    batch_sizes = _conjugate([given[i] for i in order])
    return PackedSequence(
        x.flatten(0, 1)[_places(batch_sizes, order, x.device)],
        _integers(batch_sizes, "cpu"),
        None if enforce_sorted else _integers(order, x.device),
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undoes `pack_padded_sequence`. Returns [time, batch, ...] and the lengths."""
    data = sequence.data
    batch_sizes = sequence.batch_sizes.tolist()
    steps = len(batch_sizes) if total_length is None else total_length
    if steps < len(batch_sizes):
        raise ValueError(f"total_length ({steps}) is less than the longest ({len(batch_sizes)})")
    batch = batch_sizes[0]
    rows = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    rows[_places(batch_sizes, range(batch), data.device)] = data
    padded, lengths = rows.unflatten(0, (steps, batch)), _integers(_conjugate(batch_sizes), "cpu")
    if (order := sequence.unsorted_indices) is not None:
        padded, lengths = padded[:, order], lengths[order.cpu()]
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks tensors [length, ...] into [longest, batch, ...], padded on the "right" or "left"."""
    sequences = list(sequences)
    if not sequences or padding_side not in ("left", "right"):
        raise RuntimeError(
            "pad_sequence takes one or more sequences and pads on the 'left' or 'right', "
            f"but got {len(sequences)} and {padding_side!r}"
        )
    longest = max(map(len, sequences))

    def padded(x: Tensor) -> Tensor:
        sides = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        return F.pad(x, (0, 0) * (x.ndim - 1) + sides, value=padding_value)

    return _core.stack([padded(x) for x in sequences], dim=0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undoes `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [x[:length] for x, length in zip(sequences, lengths.tolist(), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs tensors [length, ...]."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
