"""One parallel level at a time: a pool of threads, with BLAS held to one thread inside it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from eigenlens.core.memory import keep_freed_tiles
from eigenlens.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# What limits a BLAS that threadpoolctl cannot see, such as Apple's Accelerate.
_LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


def ordered_map(
    work: Callable[[Item], Result], items: Collection[Item], description: str | None = None
) -> list[Result]:
    """``work`` on each item, run in the pool. A ``description`` shows the progress."""
    with parallel(work, items, description) as results:
        return list(results)


def ordered_reduce(
    work: Callable[[Item], Result],
    items: Collection[Item],
    merge: Callable[[Result, Result], Result],
) -> Result:
    """The same results merged in order, so that only a few exist at a time."""
    with parallel(work, items) as results:
        return reduce(merge, results)


def run_all(work: Callable[[Item], object], items: Collection[Item]) -> None:
    with parallel(work, items) as results:
        deque(results, maxlen=0)


@contextmanager
def parallel(
    work: Callable[[Item], Result], items: Collection[Item], description: str | None = None
) -> Iterator[Iterable[Result]]:
    """``read_ahead`` for numerical work: BLAS is held to one thread until the block ends."""
    hold = nullcontext() if _is_serial(items) else single_blas()
    with hold, closing(read_ahead(work, items)) as results:
        yield results if description is None else track(results, description, len(items))


def read_ahead(
    work: Callable[[Item], Result], items: Collection[Item]
) -> Generator[Result, None, None]:
    """Yield ``work(item)`` in order, while the pool works on the next few items.

    BLAS is left alone, so the results may be handed to a user's loop. Calls made from inside the
    pool run serially. Floating-point warnings are off in ``work``: callers check its results.
    """
    keep_freed_tiles()
    workers = 1 if _is_serial(items) else _allowed_threads()
    if workers == 1:
        yield from (_quietly(work, item) for item in items)
        return
    pending: deque[Future[Result]] = deque()
    try:
        if len(items) <= workers:
            # Waking a thread takes a good part of a short job, so this one does not just wait.
            first, *others = items
            pending.extend(_pool(workers).submit(_quietly, work, item) for item in others)
            yield _as_worker(work, first)
            items = ()
        for item in items:
            pending.append(_pool(workers).submit(_quietly, work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


@contextmanager
def single_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that the caller allowed.

    Hold it around a loop that alternates pooled work with small matrix algebra: BLAS threads
    spin after each call, and would take cores from the pool.

    The thread that lowers the limit is the one that restores it, even if others still work under
    it. From version 3.8, threadpoolctl ignores a change that any other thread makes.
    """
    hold = _hold
    with hold.lock:
        workers = _allowed_threads()
        owner = hold.allowed is None and workers > 1
        if owner:
            hold.limit.enter_context(_libraries("blas").limit(limits=1))
            hold.allowed = workers
    try:
        yield workers
    finally:
        if owner:
            hold.release()


class _Hold:
    """The process's BLAS limit while it is lowered, and what the caller had ``allowed``."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.limit = ExitStack()
        self.allowed: int | None = None

    def release(self) -> None:
        with self.lock:
            self.limit.close()
            self.allowed = None


_hold = _Hold()
_worker = threading.local()


def _is_serial(items: Collection[Any]) -> bool:
    return len(items) <= 1 or getattr(_worker, "inside", False)


def _allowed_threads() -> int:
    """The caller's limit on BLAS; without a BLAS to ask, any other limit that is in force."""
    with _hold.lock:
        if _hold.allowed is not None:
            return _hold.allowed
        if libraries := _libraries("blas").lib_controllers:
            return int(min(library.num_threads for library in libraries))
    limits = [library.num_threads for library in _libraries("openmp").lib_controllers]
    values = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    limits += [int(value) for value in values if value.isdecimal()]
    return int(max(min([os.cpu_count() or 1, *limits]), 1))


def _quietly(work: Callable[[Item], Result], item: Item) -> Result:
    with np.errstate(all="ignore"):
        return work(item)


def _as_worker(work: Callable[[Item], Result], item: Item) -> Result:
    _worker.inside = True
    try:
        return _quietly(work, item)
    finally:
        _worker.inside = False


@cache
def _libraries(user_api: str) -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)

    return ThreadpoolController().select(user_api=user_api)


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "eigenlens", initializer=_enter_worker)


def _enter_worker() -> None:
    _worker.inside = True
    # A BLAS built on OpenMP has a limit per thread. Only Microsoft's OpenMP shares one among all.
    for library in _libraries("openmp").lib_controllers:
        if library.prefix != "vcomp":
            library.set_num_threads(1)


def _forget_threads() -> None:
    """A forked child inherits the pool and the hold, but none of the threads behind them."""
    global _hold
    _hold.limit.close()
    _hold = _Hold()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
