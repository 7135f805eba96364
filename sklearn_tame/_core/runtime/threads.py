"""Our own threads, with BLAS held to one thread while they run."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn import get_config, set_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from sklearn_tame._core.runtime.parameters import require_number

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Blas:
    """BLAS's thread count, which is mostly one setting for the whole process.

    One of our threads at a time may change it, and that same thread changes it back: threadpoolctl
    ignores every other thread until then. The others run under the owner's limit.
    """

    def __init__(self) -> None:
        self._owner, self._reading = threading.RLock(), threading.Lock()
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


@dataclass(frozen=True)
class Workers:
    """How many threads a computation may use, and whether it reports progress."""

    n_threads: int = 1
    verbose: bool = False
    pool: ThreadPoolExecutor | None = None  # its tasks must not use these same workers

    @classmethod
    def from_n_jobs(cls, n_jobs: int | None, verbose: int = 0) -> "Workers":
        require_number("n_jobs", n_jobs, -float("inf"), integer=True, otherwise=[None])
        if not isinstance(verbose, bool):
            require_number("verbose", verbose, 0, integer=True)
        n_threads = blas.allowed_threads() if n_jobs is None else effective_n_jobs(n_jobs)
        return cls(n_threads, verbose > 0)

    def say(self, message: str) -> None:
        if self.verbose:
            print(f"[sklearn_tame] {message}")

    def progress(self, items: Iterable[Item], label: str | None, total: int) -> Iterable[Item]:
        if not (self.verbose and label and total > 1 and sys.stderr):
            return items
        return tqdm(items, desc=label, total=total, leave=False)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
    ) -> list[Result]:
        """Return ``function`` of each item, in order."""
        return self._run(function, items, label, list)

    def reduce(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        combine: Callable[[Result, Result], Result],
        label: str | None = None,
    ) -> Result:
        """Combine results as they arrive, in order, so that timing cannot change rounding."""
        return self._run(function, items, label, partial(reduce, combine))

    def _run(
        self, function: Callable, items: Sequence, label: str | None, consume: Callable
    ) -> Any:
        if len(items) <= 1:
            return consume(map(function, items))
        with blas.limit(1):
            # Python refuses a pool once the main thread has ended.
            if self.n_threads == 1 or not threading.main_thread().is_alive():
                return consume(self.progress(map(function, items), label, len(items)))
            with self.lasting() as workers:
                assert workers.pool is not None
                return consume(self.progress(workers.pool.map(function, items), label, len(items)))

    @contextmanager
    def lasting(self) -> Iterator["Workers"]:
        """Keep the threads between calls that are too short to repay starting them."""
        if self.pool is not None:
            yield self
            return
        # joblib polls every 10 ms, which is longer than most of our products take.
        pool = ThreadPoolExecutor(self.n_threads, "", blas.start_worker, (get_config(),))
        try:
            yield replace(self, pool=pool)
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits for one item at most


SERIAL = Workers()
