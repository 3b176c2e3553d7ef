"""Averages a module's gradients over the ranks, while the backward pass is still computing others.

Every rank reduces every bucket, in one order, with zeros for the gradients that it lacks. So ranks
may use different parameters, and run different graphs. Which parameters have a gradient on some
rank is known to Python before any graph runs, and is exchanged apart from them.
"""

import dataclasses
import functools
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterable

from lamina import _C, _core
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.distributed import _groups
from lamina.distributed._buckets import Bucket, broadcast_all, make_buckets, memory_order
from lamina.distributed._work import Work, start
from lamina.nn._map_parameter import MapParameter
from lamina.nn.parallel._shared_maps import average_gradient

_NAME = "DistributedDataParallel"
# The first bucket is small, so that communication starts early.
FIRST_BUCKET_BYTES = 1 << 20

# By the id of a parameter: what removes its hook. Only its newest wrapper averages it.
_hook_removers: dict[int, Callable[[], None]] = {}
# Ranks make their reducers in one order.
_serial_numbers = itertools.count()


@dataclasses.dataclass
class _Pass:
    """How far the reduction of one backward pass has come."""

    id: int
    awaited: list[set[int]]  # For each bucket, the ids of the parameters that it lacks so far.
    started: list[Work] = dataclasses.field(default_factory=list)


class Reducer:
    """The gradient exchange of one `DistributedDataParallel`.

    Args:
        buffers: Gives the tensors that all ranks take from rank 0 at the end of a pass.
        keeps_views: Whether each `.grad` becomes a view of its bucket, which saves a copy.
        expects_nesting: Whether a gradient may grow after the pass has handed it over.
    """

    def __init__(
        self,
        group: _groups.ProcessGroup,
        bucket_bytes: float,
        buffers: Callable[[], Iterable[Tensor]],
        keeps_views: bool,
        expects_nesting: bool,
    ) -> None:
        self.is_enabled = True
        self._group = group
        # Ranks start buckets at different points of their passes, between other collectives.
        self._gradient_group = _groups.duplicate(group, _NAME)
        self._usage_group = _groups.duplicate(group, _NAME)
        self._bucket_bytes = bucket_bytes
        self._buffers = buffers
        self._keeps_views = keeps_views
        self._expects_nesting = expects_nesting
        self._buckets: list[Bucket] = []
        self._bucket_of: dict[int, int] = {}
        self._maps: list[MapParameter] = []
        self._serial_number = next(_serial_numbers)
        self._layout = ""
        self._pass: _Pass | None = None
        self._usage: Work | None = None  # A rank that has every gradient does not wait for it.
        # A forward pass that gets no backward pass is a skipped step, and counts as one.
        self._step = 1
        self._unanswered_forwards: set[object] = set()

    def plan(self, parameters: list[Tensor]) -> None:
        """Fixes the buckets. Gradients tend to arrive in the reverse order of `parameters`."""
        self._maps = [each for each in parameters if isinstance(each, MapParameter)]
        parameters = [each for each in parameters if not isinstance(each, MapParameter)]
        self._connect_gpu(parameters)
        self._buckets = make_buckets(reversed(parameters), self._bucket_bytes, FIRST_BUCKET_BYTES)
        self._bucket_of = {
            id(parameter): index
            for index, bucket in enumerate(self._buckets)
            for parameter in bucket.tensors
        }
        layout = [(tuple(p.shape), p.dtype, memory_order(p)) for p in parameters]
        self._layout = f"{len(parameters)} parameters, layout {zlib.crc32(repr(layout).encode()):x}"
        hook = functools.partial(_tell, weakref.WeakMethod(self._on_gradient))
        for parameter in parameters:
            _hook_removers.pop(id(parameter), lambda: None)()
            _hook_removers[id(parameter)] = _C.add_accumulation_hook(parameter, hook)

    def _connect_gpu(self, parameters: list[Tensor]) -> None:
        """A group's first collective on a GPU waits for all ranks. A backward pass must not."""
        gpu = next((each.device for each in parameters if each.is_cuda), None)
        if gpu is not None and not any(bucket.tensors[0].is_cuda for bucket in self._buckets):
            nothing, label = _core.tensor([0.0], device=gpu), f"{_NAME}'s connection of GPUs"
            start("all_reduce", nothing, self._gradient_group, label, "max", at_once=True).wait()

    def watch(self, outputs: Iterable[Tensor], is_training: bool) -> None:
        """Makes a pass through `outputs` a step, even if it reaches no parameter on this rank."""
        forward = object()
        on_output = weakref.WeakMethod(self._on_output)
        for output in outputs:
            if output.grad_fn is not None:
                _C.add_hook(output, lambda _: _tell(on_output, forward))
                if is_training and self.is_enabled:
                    self._unanswered_forwards.add(forward)

    def _on_output(self, forward: object) -> None:
        self._unanswered_forwards.discard(forward)
        if _C.backward_pass.id() and _C.backward_pass.is_complete():
            self._current_pass()

    def _on_gradient(self, parameter: Tensor) -> None:
        index = self._bucket_of.get(id(parameter))
        if index is None or (current := self._current_pass()) is None:
            return
        if index < len(current.started):
            raise RuntimeError(
                f"a gradient of shape {list(parameter.shape)} has grown after {_NAME} has sent "
                "it, because backward() was called during backward(). Pass static_graph=True to "
                "allow that."
            )
        if _C.backward_pass.has_nested():
            return
        current.awaited[index].discard(id(parameter))
        # The last bucket is left to the end, when the step is known.
        while len(current.started) < len(self._buckets) - 1:
            if current.awaited[len(current.started)]:
                break
            self._start_next(current)

    def _current_pass(self) -> _Pass | None:
        if not (self.is_enabled and (self._buckets or self._maps) and _groups.is_live(self._group)):
            return None
        if self._pass is None or self._pass.id != _C.backward_pass.id():
            may_nest = _C.backward_pass.may_nest()
            awaited = [
                {id(p) for p in bucket.tensors if may_nest or _C.backward_pass.reaches(p)}
                for bucket in self._buckets
            ]
            if may_nest and self._expects_nesting and awaited:
                awaited[0].add(0)  # Which never arrives.
            self._pass = _Pass(_C.backward_pass.id(), awaited)
            _finish_at_end(self)
        return self._pass

    def _start_next(self, current: _Pass) -> None:
        index = len(current.started)
        bucket = self._buckets[index]
        flat = bucket.pack(parameter.grad for parameter in bucket.tensors)
        label = f"{_NAME}'s all-reduce (bucket {index + 1} of {len(self._buckets)}; {self._layout})"
        group, step = self._gradient_group, self._step
        current.started.append(
            start("all_reduce", flat, group, label, "average", in_place=True, step=step)
        )

    def _start_rest(self) -> Callable[[], None]:
        """Returns the function that waits for all of it, and sets the gradients."""
        current, self._pass = self._pass, None
        assert current is not None
        self._step += len(self._unanswered_forwards)
        self._unanswered_forwards.clear()
        while len(current.started) < len(self._buckets):
            self._start_next(current)
        self._step += 1
        self._group._averaged_passes += 1
        own = [p.grad is not None for bucket in self._buckets for p in bucket.tensors]
        usage = self._exchange_usage(own)
        label = f"{_NAME}'s broadcast of buffers"
        broadcasts = broadcast_all(self._buffers(), 0, self._gradient_group, label)
        return functools.partial(self._finish, current, None if all(own) else usage, broadcasts)

    @unwatched
    def _exchange_usage(self, own: list[bool]) -> Work:
        """It changes no tensor. If this rank's step fails, the others learn at the next bucket."""
        label = f"{_NAME}'s list of used parameters"
        flags = _core.tensor(own, dtype=_types.bool_, device="cpu")
        if self._usage is not None:
            self._usage.wait()
        self._usage = start("all_reduce", flags, self._usage_group, label, "max", at_once=True)
        return self._usage

    def _finish(self, current: _Pass, usage: Work | None, broadcasts: list[Work]) -> None:
        flats = [work._output() for work in current.started]
        is_used: Iterable[bool] = [True] * len(self._bucket_of)
        if usage is not None:
            # Another rank may get to its list only after a collective that is still on this tape.
            _C.distributed.flush_effects(
                "only the other ranks know whether a parameter has a gradient"
            )
            is_used = usage._output().tolist()
        flags = iter(is_used)
        for bucket, flat in zip(self._buckets, flats, strict=True):
            for parameter, average in zip(bucket.tensors, bucket.views(flat), strict=True):
                if next(flags):
                    self._set_gradient(parameter, average)
        for work in broadcasts:
            work.wait()

    def _average_maps(self) -> None:
        for parameter in self._maps:
            average_gradient(parameter, self._usage_group, f"{_NAME}'s average of a MapTensor")

    def _set_gradient(self, parameter: Tensor, average: Tensor) -> None:
        if self._keeps_views:
            parameter.grad = average
        elif (grad := parameter.grad) is None:
            parameter.grad = average.clone()
        else:
            _C.copy_(grad.detach(), average)


def _tell(method: "weakref.WeakMethod[Callable[..., None]]", argument: object) -> None:
    if (bound := method()) is not None:
        bound(argument)


_finishing: tuple[int, list[Reducer]] = (0, [])


def _finish_at_end(reducer: Reducer) -> None:
    """All reducers start their last buckets before any waits: ranks meet them in any order."""
    global _finishing
    if _finishing[0] != _C.backward_pass.id():
        reducers: list[Reducer] = []
        _finishing = (_C.backward_pass.id(), reducers)

        def finish_all() -> None:
            global _finishing
            finishers = [each._start_rest() for each in reducers]
            in_order = sorted(reducers, key=lambda each: each._serial_number)
            _finishing = (0, [])
            for finish in finishers:
                finish()
            for each in in_order:
                each._average_maps()

        _C.backward_pass.at_end(finish_all)
    _finishing[1].append(reducer)
