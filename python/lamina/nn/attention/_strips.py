"""Cuts the queries into strips, and finds the keys that each needs. It runs on the host."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from lamina._core._marks import unwatched

# The height of a strip is a multiple of this.
_STEP = 128
# Each range of keys adds slices to the graph.
_MOST_RANGES = 8


class Rows(NamedTuple):
    """For each row of blocks, sets of its columns, as the bits of an integer."""

    block_size: tuple[int, int]
    needed: tuple[int, ...]  # by some batch and head
    full: tuple[int, ...]  # for every batch and head


class Strip(NamedTuple):
    """The queries from `start` to `stop`, which see no keys outside the ranges `keys`."""

    start: int
    stop: int
    keys: tuple[tuple[int, int], ...]
    is_masked: bool  # Whether some of those keys may be hidden.


class Limits(NamedTuple):
    """How tall strips are."""

    # Taller strips make a smaller graph, but have more hidden keys. This many are aimed for.
    strips: int
    least_height: int
    # No strip has more scores than this many queries with all keys, which keeps memory linear.
    most_full_rows: int


def _ranges(columns: int, block: int, length: int) -> list[tuple[int, int]]:
    """Few ranges of keys that cover the blocks in `columns`."""
    runs = [match.span() for match in re.finditer("1+", f"{columns:b}"[::-1])]
    if not runs:
        return []
    gaps = [(before[1], after[0]) for before, after in itertools.pairwise(runs)]
    skipped = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: _MOST_RANGES - 1])
    # Joining ranges copies them, which pays only if it leaves out a good part.
    if 4 * sum(stop - start for start, stop in skipped) < runs[-1][1] - runs[0][0]:
        skipped = []
    edges = [runs[0][0], *itertools.chain(*skipped), runs[-1][1]]
    return [(a * block, min(b * block, length)) for a, b in itertools.batched(edges, 2)]


def _strip(rows: Rows, start: int, stop: int, keys: int) -> Strip:
    height, width = rows.block_size
    needed, full = 0, -1
    for row in range(start // height, -(-stop // height)):
        needed |= rows.needed[row]
        full &= rows.full[row]
    ranges = _ranges(needed & ((1 << -(-keys // width)) - 1), width, keys)
    covered = sum((1 << -(-b // width)) - (1 << a // width) for a, b in ranges)
    return Strip(start, stop, tuple(ranges), covered & ~full != 0)


@unwatched
def plan_strips(rows: Rows, queries: int, keys: int, limits: Limits) -> list[Strip]:
    """Strips that cover the queries in order."""
    height = max(limits.least_height, -(-queries // limits.strips))
    strips: list[Strip] = []
    for start in range(0, queries, _STEP):
        stop = min(start + _STEP, queries)
        if strips and start - strips[-1].start < height:
            taller = _strip(rows, strips[-1].start, stop, keys)
            scores = (stop - taller.start) * sum(b - a for a, b in taller.keys)
            if scores <= limits.most_full_rows * keys:
                strips[-1] = taller
                continue
        strips.append(_strip(rows, start, stop, keys))
    return strips
