"""The two forms of a set of blocks: a bool table, and a list of columns for each row."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _C, _core
from lamina._core import _types
from lamina._core._functions.conversion import readable_array
from lamina._core._tensor import Tensor


def lists_of(table: Tensor) -> tuple[Tensor, Tensor]:
    """The number of blocks in each row, and their columns, followed by the other columns."""
    ones = table.to(_types.int32)
    columns = ones.argsort(dim=-1, descending=True, stable=True)
    return ones.sum(-1).to(_types.int32), columns.to(_types.int32).contiguous()


def table_of(counts: Tensor, columns: Tensor, width: int) -> Tensor:
    """The inverse of `lists_of`, as a table of `width` columns."""
    is_listed = _core.arange(columns.shape[-1], device=columns.device) < counts[..., None]
    table = counts.new_zeros((*counts.shape, width), dtype=_types.int32)
    # What follows a row's list may be anything.
    return table.scatter_add(-1, _core.where(is_listed, columns, 0).long(), is_listed.int()) > 0


def _read(tensor: Tensor) -> NDArray[Any]:
    # Lending memory to NumPy is faster, but would break a graph.
    return np.array(tensor.tolist()) if _C.is_tracing() else readable_array(tensor)


def host_table_of(counts: Tensor, columns: Tensor, width: int) -> NDArray[np.bool_]:
    """As `table_of`, but `[B * H, rows, width]`, and without an op that a graph would record."""
    lists = _read(columns).reshape(-1, *columns.shape[-2:])
    is_listed = np.arange(lists.shape[2]) < _read(counts).reshape(*lists.shape[:2], 1)
    listed = lists[is_listed]
    if (wrong := listed[(listed < 0) | (listed >= width)]).size:
        raise IndexError(f"a BlockMask of {width} columns of blocks lists column {wrong[0]}")
    table = np.zeros((*lists.shape[:2], width), bool)
    table[*is_listed.nonzero()[:2], listed] = True
    return table


def bits_of(table: NDArray[np.bool_]) -> tuple[int, ...]:
    """Each row of a matrix as an integer, whose lowest bit is the first column."""
    rows = np.packbits(table, axis=1, bitorder="little")
    return tuple(int.from_bytes(row.tobytes(), "little") for row in rows)


def picture_of(table: Tensor, most_rows: int, most_columns: int) -> str:
    """Draws a matrix. A cell that stands for several blocks is shaded if it has only some."""
    blocks = table.cpu().numpy()
    height, width = (
        max(1, -(-size // most))
        for size, most in zip(blocks.shape, (most_rows, most_columns), strict=True)
    )
    lines = []
    for top in range(0, blocks.shape[0], height):
        cells = (
            blocks[top : top + height, left : left + width]
            for left in range(0, blocks.shape[1], width)
        )
        lines.append("".join("██" if c.all() else "░░" if c.any() else "  " for c in cells))
    return "\n".join(lines)
