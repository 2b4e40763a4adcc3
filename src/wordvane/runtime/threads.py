"""An order-preserving parallel map with bounded read-ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable

from wordvane.runtime.resources import count_available_cpus

# The default limit on worker threads. One thread consumes all results, so it is the bottleneck
# beyond this many workers.
_DEFAULT_MAX_THREADS = 8


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], max_threads: int = 0
) -> Generator[R, None, None]:
    """Yield `function(item)` for each of `items` in order, computed by a thread pool.

    `items` is consumed in the calling thread, at most one item per thread ahead of the results.
    A `max_threads` below 1 selects the default limit.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    if max_threads < 1:
        max_threads = _DEFAULT_MAX_THREADS
    thread_count = min(count_available_cpus(), max_threads)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(thread_count, "wordvane") as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
