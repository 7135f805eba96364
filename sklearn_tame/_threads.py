"""Our own threads, with BLAS held to one thread while they run."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn import get_config, set_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


class _BlasLimit:
    """A counted limit. BLAS settings are process-wide, so overlapping users share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._allowed = 1
        self._limiter: Any = None

    @cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def _current(self) -> int:
        counts = [library["num_threads"] for library in self._blas.info()]
        return min(counts) if counts else effective_n_jobs(-1)

    def allowed_threads(self) -> int:
        """Return how many threads BLAS may use when we are not holding it back."""
        with self._lock:
            return self._allowed if self._holders else self._current()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._allowed = self._current()
                self._limiter = self._blas.limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limiter.restore_original_limits()


single_threaded_blas = _BlasLimit()


@dataclass(frozen=True)
class Workers:
    """How many threads a computation may use, and whether it reports progress."""

    n_threads: int = 1
    verbose: bool = False

    @classmethod
    def from_n_jobs(cls, n_jobs: int | None, verbose: int = 0) -> "Workers":
        if n_jobs is None:
            return cls(single_threaded_blas.allowed_threads(), verbose > 0)
        return cls(effective_n_jobs(n_jobs), verbose > 0)

    def say(self, message: str) -> None:
        if self.verbose:
            print(f"[sklearn_tame] {message}")

    def progress(self, items: Iterable[Item], label: str | None, total: int) -> Iterable[Item]:
        if not (self.verbose and label and total > 1):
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
        with single_threaded_blas:
            if self.n_threads == 1:
                return consume(self.progress(map(function, items), label, len(items)))
            # joblib polls every 10 ms, which is longer than most of our products take.
            # scikit-learn's settings are thread-local, so each thread is given a copy.
            pool = ThreadPoolExecutor(
                self.n_threads, initializer=partial(set_config, **get_config())
            )
            try:
                return consume(self.progress(pool.map(function, items), label, len(items)))
            finally:
                pool.shutdown(cancel_futures=True)  # Ctrl-C waits for one item at most


SERIAL = Workers()
