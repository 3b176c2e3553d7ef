"""`BlockMask`."""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any, Self

import numpy as np

from lamina import _C, _core
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.nn.attention._block_lists import bits_of, host_table_of, lists_of, picture_of, table_of
from lamina.nn.attention._mods import MaskMod, noop_mask
from lamina.nn.attention._strips import Rows

DEFAULT_BLOCK_SIZE = 128

_KV_LISTS = ("kv_num_blocks", "kv_indices", "full_kv_num_blocks", "full_kv_indices")
_LISTS = (*_KV_LISTS, "q_num_blocks", "q_indices", "full_q_num_blocks", "full_q_indices")


def block_sizes(size: int | tuple[int, int]) -> tuple[int, int]:
    """The numbers of queries and of keys in a block."""
    sizes = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sizes) != 2 or not all(isinstance(each, int) and each > 0 for each in sizes):
        raise ValueError(f"BLOCK_SIZE must be one or two positive integers, but got {size!r}")
    return sizes[0], sizes[1]


def _check_lists(name: str, counts: Tensor | None, columns: Tensor | None) -> None:
    if counts is None and columns is None:
        return
    if counts is None or columns is None:
        raise AssertionError(f"{name}_num_blocks and {name}_indices must be given together")
    if counts.is_floating_point() or columns.is_floating_point():
        raise TypeError(
            f"{name}_num_blocks and {name}_indices must be integers, "
            f"but got {counts.dtype} and {columns.dtype}"
        )
    if not 2 <= columns.ndim <= 4 or counts.shape != columns.shape[:-1]:
        raise RuntimeError(
            f"{name}_num_blocks and {name}_indices must be [B, H, rows] and [B, H, rows, columns], "
            f"with or without B and H, but got {list(counts.shape)} and {list(columns.shape)}"
        )


@unwatched
def _has_values(tensor: Tensor) -> bool:
    if tensor.is_meta or tensor.numel() == 0:
        return False
    return not _C.staging.is_pending(tensor[(0,) * tensor.ndim])


def _mask_mod_of_a_slice(batch: Tensor, head: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
    raise RuntimeError(
        "a slice of a BlockMask counts its positions from 0, so the original mask_mod does not fit "
        "it; assign one that adds the offsets to the slice's mask_mod"
    )


class BlockMask:
    """Which blocks of the scores `[B, H, queries, keys]` attention has to compute.

    Row `r` of blocks needs the columns `kv_indices[b, h, r, : kv_num_blocks[b, h, r]]`, in which
    `mask_mod` decides about each key. The `full_kv` tensors list the blocks in which every key is
    seen. The `q` tensors list the same by column; attention does not read them.
    """

    def __init__(
        self,
        seq_lengths: tuple[int, int],
        kv_num_blocks: Tensor,
        kv_indices: Tensor,
        full_kv_num_blocks: Tensor | None,
        full_kv_indices: Tensor | None,
        q_num_blocks: Tensor | None,
        q_indices: Tensor | None,
        full_q_num_blocks: Tensor | None,
        full_q_indices: Tensor | None,
        BLOCK_SIZE: int | tuple[int, int] = DEFAULT_BLOCK_SIZE,
        mask_mod: MaskMod = noop_mask,
    ) -> None:
        _check_lists("kv", kv_num_blocks, kv_indices)
        _check_lists("full_kv", full_kv_num_blocks, full_kv_indices)
        self.seq_lengths = seq_lengths
        self.kv_num_blocks = kv_num_blocks
        self.kv_indices = kv_indices
        self.full_kv_num_blocks = full_kv_num_blocks
        self.full_kv_indices = full_kv_indices
        self.q_num_blocks = q_num_blocks
        self.q_indices = q_indices
        self.full_q_num_blocks = full_q_num_blocks
        self.full_q_indices = full_q_indices
        self.BLOCK_SIZE = block_sizes(BLOCK_SIZE)
        self.mask_mod = mask_mod
        # Each of these two holds while `_state()` is what it was then.
        self._host_copy: tuple[Rows, list[Any]] | None = None
        self._made_from: tuple[MaskMod, list[Any]] | None = None
        if not _C.is_tracing():
            self._rows()

    @classmethod
    def from_kv_blocks(
        cls,
        kv_num_blocks: Tensor,
        kv_indices: Tensor,
        full_kv_num_blocks: Tensor | None = None,
        full_kv_indices: Tensor | None = None,
        BLOCK_SIZE: int | tuple[int, int] = DEFAULT_BLOCK_SIZE,
        mask_mod: MaskMod | None = None,
        seq_lengths: tuple[int, int] | None = None,
        compute_q_blocks: bool = True,
    ) -> Self:
        """A mask of the listed blocks. The lengths default to whole blocks."""
        _check_lists("kv", kv_num_blocks, kv_indices)
        height, width = block_sizes(BLOCK_SIZE)
        lengths = seq_lengths or (kv_indices.shape[-2] * height, kv_indices.shape[-1] * width)
        lists = kv_num_blocks, kv_indices, full_kv_num_blocks, full_kv_indices
        mask = cls(lengths, *lists, None, None, None, None, BLOCK_SIZE, mask_mod or noop_mask)
        if compute_q_blocks:
            partial, full = mask._tables()
            mask.q_num_blocks, mask.q_indices = lists_of(partial.mT)
            if full_kv_indices is not None:
                mask.full_q_num_blocks, mask.full_q_indices = lists_of(full.mT)
        return mask

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the scores."""
        return (*self.kv_indices.shape[:-2], *self.seq_lengths)

    def numel(self) -> int:
        """The number of scores, hidden or not."""
        return math.prod(self.shape)

    def sparsity(self) -> float:
        """The percentage of the scores that are in no listed block. Blocks count as whole."""
        return 100 * (1 - int(self.to_dense().sum()) * math.prod(self.BLOCK_SIZE) / self.numel())

    def to_dense(self) -> Tensor:
        """An int32 table `[B, H, rows, columns]` that is 1 for each listed block."""
        partial, full = self._tables()
        return (partial | full).int()

    def to_string(self, grid_size: int | tuple[int, int] = (20, 20), limit: int = 4) -> str:
        """Draws the blocks of `limit` batches and heads, each in at most `grid_size` cells."""
        table = self.to_dense()
        rows, columns = (grid_size, grid_size) if isinstance(grid_size, int) else grid_size
        if grid_size == -1:
            rows, columns = table.shape[-2:]
        places = list(itertools.product(*map(range, table.shape[:-2])))
        pictures = [f"{at}\n{picture_of(table[at], rows, columns)}\n" for at in places[:limit]]
        return "\n".join(pictures + ["..."] * (len(places) > limit))

    def as_tuple(self, flatten: bool = True) -> tuple[Any, ...]:
        """The constructor's arguments. With `flatten`, each pair of sizes is two items."""
        lists = [getattr(self, name) for name in _LISTS]
        if flatten:
            return (*self.seq_lengths, *lists, *self.BLOCK_SIZE, self.mask_mod)
        return (self.seq_lengths, *lists, self.BLOCK_SIZE, self.mask_mod)

    def to(self, device: _types.DeviceLike) -> Self:
        """A mask with its tensors on `device`. Those that `mask_mod` reads stay where they are."""
        moved = copy.copy(self)
        for name in _LISTS:
            if (tensor := getattr(self, name)) is not None:
                setattr(moved, name, tensor.to(device))
        if self._follows_from_mask_mod():
            moved._made_from = self.mask_mod, moved._state()
        return moved

    def __getitem__(self, index: int | slice | Tensor | tuple[int | slice | Tensor, ...]) -> Self:
        """Picks batches, heads and rows of blocks. An integer keeps its dimension.

        The result needs a new `mask_mod`, and new `seq_lengths` if it has fewer rows.
        """
        items = index if isinstance(index, tuple) else (index,)
        sizes = self.kv_num_blocks.shape
        if len(items) > len(sizes):
            raise IndexError(f"a BlockMask takes {len(sizes)} indices, but got {len(items)}")
        for item, size in zip(items, sizes, strict=False):
            if isinstance(item, int) and not -size <= item < size:
                raise IndexError(f"index {item} is out of range for a dimension of size {size}")
        at = tuple(slice(i, i + 1 or None) if isinstance(i, int) else i for i in items)
        lists: list[Any] = [getattr(self, name) for name in _KV_LISTS]
        lists = [None if each is None else each[at] for each in lists]
        counts, columns, full_counts, full_columns = lists
        rest = self.BLOCK_SIZE, _mask_mod_of_a_slice, self.seq_lengths, self.q_indices is not None
        return self.from_kv_blocks(counts, columns, full_counts, full_columns, *rest)

    def _adjust(self, new_q_len: int, new_kv_len: int) -> Self:
        """The upper left corner, under the name that PyTorch's error message recommends."""
        height, width = self.BLOCK_SIZE
        corner = ..., slice(-(-new_q_len // height)), slice(-(-new_kv_len // width))
        partial, full = (lists_of(table[corner]) for table in self._tables())
        lengths = new_q_len, new_kv_len
        return self.from_kv_blocks(*partial, *full, self.BLOCK_SIZE, self.mask_mod, lengths)

    def __repr__(self) -> str:
        return f"BlockMask(shape={self.shape}, BLOCK_SIZE={self.BLOCK_SIZE})"

    def __str__(self) -> str:
        return (
            f"BlockMask(shape={self.shape}, sparsity={self.sparsity():.2f}%,\n{self.to_string()})"
        )

    # What `flex_attention` reads.

    def _columns(self) -> int:
        return max(self.kv_indices.shape[-1], -(-self.seq_lengths[1] // self.BLOCK_SIZE[1]))

    def _tables(self) -> tuple[Tensor, Tensor]:
        """The partial blocks and the full ones, each as bools `[B, H, rows, columns]`."""
        width = self._columns()
        partial = table_of(self.kv_num_blocks, self.kv_indices, width)
        if self.full_kv_num_blocks is None or self.full_kv_indices is None:
            return partial, _core.zeros_like(partial)
        return partial, table_of(self.full_kv_num_blocks, self.full_kv_indices, width)

    def _state(self) -> list[Any]:
        """The lists' tensors, with the number of writes to each."""
        tensors = [getattr(self, name) for name in _KV_LISTS]
        return [(tensor, None if tensor is None else tensor._version) for tensor in tensors]

    def _is_in(self, state: list[Any]) -> bool:
        return all(a is b and i == j for (a, i), (b, j) in zip(state, self._state(), strict=True))

    def _follows_from_mask_mod(self) -> bool:
        """Whether the lists hide and show nothing that `mask_mod` does not."""
        made = self._made_from
        return made is not None and made[0] is self.mask_mod and self._is_in(made[1])

    def _rows(self) -> Rows:
        """The lists on the host, so that a compiled call reads no tensor to plan its strips."""
        if self._host_copy is not None and self._is_in(self._host_copy[1]):
            return self._host_copy[0]
        tensors = [getattr(self, name) for name in _KV_LISTS]
        if all(tensor is None or _has_values(tensor) for tensor in tensors):
            return self._copy_to_host()
        # The graph has yet to compute the lists, so any block may be needed.
        rows = self.kv_indices.shape[-2]
        return Rows(self.BLOCK_SIZE, (-1,) * rows, (0,) * rows)

    @unwatched
    def _copy_to_host(self) -> Rows:
        partial = host_table_of(self.kv_num_blocks, self.kv_indices, self._columns())
        full = np.zeros_like(partial)
        if self.full_kv_num_blocks is not None and self.full_kv_indices is not None:
            full = host_table_of(self.full_kv_num_blocks, self.full_kv_indices, self._columns())
        rows = Rows(self.BLOCK_SIZE, bits_of((partial | full).any(0)), bits_of(full.all(0)))
        self._host_copy = rows, self._state()
        return rows
