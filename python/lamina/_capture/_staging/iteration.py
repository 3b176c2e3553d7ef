"""The iterations that are left of a `for` loop, for an arm that may leave the loop.

A speculative trace never steps the loop's iterator. It reads on in the containers that the iterator
draws from, which is right only if that runs no code and nothing but the loop can see how far it is.
"""

import gc
import itertools
import operator
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any

from lamina._C import monitor
from lamina._C import staging as core
from lamina._capture._staging.merge import keep_fresh, refuse
from lamina._core._marks import hook, unwatched
from lamina._core._undo.log import thread

_SEQUENCES: list[Any] = [[], (), "", "ā", b"", range(0), range(2**64)]
# They keep a position in a sequence, and say which.
_BY_POSITION = frozenset(type(way(each)) for each in _SEQUENCES for way in (iter, reversed))
_DICT_VIEWS = {type(iter(getattr({}, view)())): view for view in ("keys", "values", "items")}
_OF_ORDERED_DICT = type(iter(OrderedDict[Any, Any]()))
_OF_DEQUE = type(iter(deque[Any]()))


@hook
def iterator(items: Any) -> Iterator[Any]:
    """That of a loop with an exit. One that others can see is wrapped, so that it is not read."""
    own = iter(items)
    # `own` and the argument. One that came as an iterator is also `items`.
    count = 2 + (own is items) + _count_makers(own)
    return own if sys.getrefcount(own) == count else itertools.chain(own)


@unwatched
def _count_makers(value: object) -> int:
    """The references that say that it is fresh. Outside an arm, these are simply dropped."""
    if thread.undo_log is None and core.is_speculating():
        monitor.forget_fresh()
    undo_log, count = thread.undo_log, 0
    while undo_log is not None:
        count += id(value) in undo_log.fresh
        undo_log = undo_log.outer
    return count


@unwatched
def remaining(own: Any) -> Iterator[Any]:
    """What `own` has yet to give."""
    rest = _rest_of(own)
    keep_fresh([rest])
    return rest


def _rest_of(own: Any) -> Iterator[Any]:
    kind = type(own)
    if kind in _BY_POSITION or kind is _OF_DEQUE:
        make, parts, *position = own.__reduce__()
        rest = make(*parts)
        if position and position[0] is not None:
            rest.__setstate__(*position)
        return rest  # type: ignore[no-any-return]
    if kind in _DICT_VIEWS or kind is _OF_ORDERED_DICT:
        return _rest_of_dict(own)
    if kind is _Entries:
        return _Entries(own.mapping, own.view, own.keys[own.position :])
    if kind not in (enumerate, map, zip) or not _has_own_sources(own):
        refuse("it leaves a loop over an iterator that runs code, or that other code can see")
    make, parts, *is_strict = own.__reduce__()
    sources = [remaining(part) if isinstance(part, Iterator) else part for part in parts]
    return make(*sources, strict=True) if is_strict else make(*sources)  # type: ignore[no-any-return]


def _has_own_sources(adapter: Any) -> bool:
    sources = [part for part in adapter.__reduce__()[1] if isinstance(part, Iterator)]
    # The adapter, the list, `each` and the argument, besides the arms that have made it.
    return all(sys.getrefcount(each) == 4 + _count_makers(each) for each in sources)


def _rest_of_dict(own: Any) -> Iterator[Any]:
    mappings = [part for part in gc.get_referents(own) if isinstance(part, dict)]
    rest = own.__reduce__()[1][0]
    if not mappings or not rest:
        return iter(rest)
    mapping = mappings[0]
    base: Any = OrderedDict if type(own) is _OF_ORDERED_DICT else dict
    for view in ("keys", "values", "items"):
        tail = list(getattr(base, view)(mapping))[-len(rest) :]
        pairs = zip(tail, rest, strict=False)
        if _DICT_VIEWS.get(type(own), view) == view and all(_is_same(*pair) for pair in pairs):
            return _Entries(mapping, view, list(base.keys(mapping))[-len(rest) :])
    refuse("it leaves a loop that goes through a dict backwards")


def _is_same(a: Any, b: Any) -> bool:
    are_pairs = type(a) is type(b) is tuple and len(a) == len(b)
    return a is b or (are_pairs and all(map(operator.is_, a, b)))


class _Entries:
    """Reads each value when it gets there, as a dict's own iterators do."""

    def __init__(self, mapping: dict[Any, Any], view: str, keys: list[Any]) -> None:
        self.mapping, self.view, self.keys = mapping, view, keys
        self.position, self._size = 0, dict.__len__(mapping)

    @hook
    def __iter__(self) -> "_Entries":
        return self

    @hook
    def __next__(self) -> Any:
        if dict.__len__(self.mapping) != self._size:
            refuse("it changes the keys of a dict in a loop over that dict")
        if self.position == len(self.keys):
            raise StopIteration
        key = self.keys[self.position]
        self.position += 1
        if self.view == "keys":
            return key
        value = dict.get(self.mapping, key)
        return value if self.view == "values" else (key, value)
