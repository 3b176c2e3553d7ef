"""Reading images on several cores. Pillow releases the GIL while it decodes and resizes."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import lamina


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with as many threads as the model has. Few results wait, since they may be large."""
    if (count := lamina.get_num_threads()) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        pending: collections.deque[Future[R]] = collections.deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
