"""Keeps the ranks' copies of a `MapTensor` in step.

Each exchange ends the graph of a compiled call, since ranks do not know each other's keys.
"""

from lamina import _C, _core
from lamina._core._functions.support import widened
from lamina.distributed._groups import ProcessGroup
from lamina.distributed._objects import gathered
from lamina.nn._map_parameter import MapParameter


def copy_rank_0(parameter: MapParameter, group: ProcessGroup, label: str) -> None:
    """Gives every rank the keys, rows and seed of rank 0."""
    own = None
    if group.rank() == 0:
        keys = parameter.core.keys()
        own = keys, parameter.rows_of(keys).cpu(), parameter.core.initializer()[2]
    contents = gathered(own, group, label)[0]
    if group.rank() != 0:
        parameter.replace(*contents)


def average_gradient(parameter: MapParameter, group: ProcessGroup, label: str) -> None:
    """A key that has a gradient on some rank gets the average on all, and so is inserted there."""
    if _C.is_tracing():
        arguments = (parameter, group, label)
        _C.call_eagerly(f"{label} exchanges keys", average_gradient, arguments, {})
        return
    own = parameter.keyed_gradient()
    parts = [p for p in gathered(own and [each.cpu() for each in own], group, label) if p]
    if not parts:
        return
    # On the host, which adds in a fixed order, so that all ranks get the same bits.
    all_keys, all_rows = (_core.cat(column) for column in zip(*parts, strict=True))
    keys, positions = all_keys.unique(return_inverse=True)
    terms = widened(all_rows) / group.size()
    average = terms.new_zeros(len(keys), *terms.shape[1:]).index_add_(0, positions, terms)
    parameter.core.clear_gradient()
    parameter.core.add_gradient(keys, average)
