"""Our own threads, with BLAS held to one thread while they run."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cached_property, partial, reduce, wraps
from typing import Any, NamedTuple, TypeVar

from joblib import effective_n_jobs
from sklearn import get_config, set_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.parameters import require_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Blas:
    """BLAS's thread count, which is mostly one setting for the whole process.

    One of our threads at a time may change it, and that same thread changes it back: threadpoolctl
    ignores every other thread until then. The others run under the owner's limit.
    """

    def __init__(self) -> None:
        self._owner = threading.RLock()
        self._reading = threading.Lock()
        self._allowed = 0  # the user's count, while there is an owner

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    @cached_property
    def _thread_local(self) -> ThreadpoolController:
        return self._libraries.select(threading_layer="openmp", internal_api="mkl")

    def allowed_threads(self) -> int:
        """Return how many threads BLAS may use when we are not holding it back."""
        with self._reading:
            counts = (library["num_threads"] for library in self._libraries.info())
            return self._allowed or min(counts, default=0) or effective_n_jobs(-1)

    @contextmanager
    def limit(self, n_threads: int) -> Iterator[None]:
        if not self._owner.acquire(blocking=False):
            yield
            return
        outer = self._allowed
        try:
            self._allowed = self.allowed_threads()
            with self._libraries.limit(limits=n_threads):
                yield
        finally:
            self._allowed = outer
            self._owner.release()

    def start_worker(self, config: dict[str, Any]) -> None:
        """Give a new thread the settings that are kept for each thread apart."""
        set_config(**config)
        self._thread_local.limit(limits=1)


blas = _Blas()


class Workers(NamedTuple):
    """How many threads a computation may use, and whether it reports progress."""

    n_threads: int = 1
    verbose: bool = False
    pool: ThreadPoolExecutor | None = None


# An estimator's method sets this. A task on one of our threads has the default, and so starts none.
workers = ContextVar("workers", default=Workers())  # noqa: B039


@contextmanager
def using(setting: Workers) -> Iterator[None]:
    token = workers.set(setting)
    try:
        yield
    finally:
        workers.reset(token)


def using_n_jobs(n_jobs: int | None, verbose: int = 0) -> AbstractContextManager:
    require_count("n_jobs", n_jobs, -float("inf"), None)
    if not isinstance(verbose, bool):
        require_count("verbose", verbose, 0)
    n_threads = blas.allowed_threads() if n_jobs is None else effective_n_jobs(n_jobs)
    return using(Workers(n_threads, verbose > 0))


def threads_of(estimator: Any) -> AbstractContextManager:
    """Work on an estimator's threads, or else on those of its basis."""
    n_jobs = getattr(estimator, "n_jobs", None)
    if n_jobs is None:
        n_jobs = getattr(getattr(estimator, "basis", None), "n_jobs", None)
    return using_n_jobs(n_jobs, getattr(estimator, "verbose", 0))


def on_own_threads(method: Callable) -> Any:
    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        with threads_of(self):
            return method(self, *args, **kwargs)

    return call


def thread_count() -> int:
    return workers.get().n_threads


def say(message: str) -> None:
    if workers.get().verbose:
        print(f"[sklearn_tame] {message}")


def progress(items: Iterable[Item], label: str | None, total: int) -> Iterable[Item]:
    if not (workers.get().verbose and label and total > 1 and sys.stderr):
        return items
    return tqdm(items, desc=label, total=total, leave=False)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item] | Array, label: str | None = None
) -> list[Result]:
    """Return ``function`` of each item, in order."""
    return _run(function, items, label, list)


def thread_reduce(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    combine: Callable[[Result, Result], Result],
    label: str | None = None,
) -> Result:
    """Combine results as they arrive, in order, so that timing cannot change rounding."""
    return _run(function, items, label, partial(reduce, combine))


def _run(function: Callable, items: Any, label: str | None, consume: Callable) -> Any:
    if len(items) <= 1:
        return consume(map(function, items))
    with blas.limit(1), lasting_threads() as pool:
        # Python refuses a pool once the main thread has ended.
        is_serial = thread_count() == 1 or not threading.main_thread().is_alive()
        results = progress((map if is_serial else pool.map)(function, items), label, len(items))
        with using(Workers()):
            return consume(results)


@contextmanager
def lasting_threads() -> Iterator[ThreadPoolExecutor]:
    """Keep the threads between calls that are too short to repay starting them."""
    if (pool := workers.get().pool) is not None:
        yield pool
        return
    # joblib polls every 10 ms, which is longer than most of our products take.
    pool = ThreadPoolExecutor(thread_count(), "", blas.start_worker, (get_config(),))
    try:
        with using(workers.get()._replace(pool=pool)):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C waits for one item at most
