"""Results that fits share: within a search, and through ``memory``. A cache may miss, never err."""

import pickle
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, TypeVar, cast

import joblib

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.runtime.memory import working_bytes
from sklearn_tame._core.runtime.records import record
from sklearn_tame._version import __version__

Result = TypeVar("Result")


class SharedResults:
    """The results of the clones of one clone, which is what a search fits. It dies with them."""

    def __init__(self) -> None:
        self.n_clones = 0
        self._results: dict[str, bytes] = {}

    def once(self, key: str, compute: Callable[[], bytes]) -> bytes:
        if (result := self._results.get(key)) is None:
            result = compute()
            # What came first stays: a search goes round its folds, and would evict each in turn.
            if len(result) + sum(map(len, list(self._results.values()))) <= working_bytes():
                self._results[key] = result
        return result


@record
class Cache:
    """Results are kept as bytes, so no two models share an array."""

    shared: SharedResults | None = None
    memory: Any = None

    def __call__(self, settings: Any, rows: Rows, compute: Callable[[], Result]) -> Result:
        """Return a result that depends on some settings and the rows alone."""
        is_on_disk = getattr(self.memory, "location", self.memory) is not None
        is_shared = self.shared is not None and self.shared.n_clones > 1
        if not (is_on_disk or is_shared):
            return compute()
        parts = rows.once("hash", partial(rows.reduce, _hash_chunk, add, "hash"))
        source = rows.is_lazy, rows.total_weight, str(rows.X.dtype), parts
        key = joblib.hash((__version__, settings, source))

        def as_bytes() -> bytes:
            return pickle.dumps(compute())

        if is_on_disk:
            return pickle.loads(self.memory.cache(_stored, ignore=["compute"])(key, as_bytes))
        return pickle.loads(cast(SharedResults, self.shared).once(key, as_bytes))


def _stored(key: str, compute: Callable[[], bytes]) -> bytes:
    return compute()


def _hash_chunk(chunk: Chunk) -> list[str]:
    return [joblib.hash((chunk.X, chunk.weights), "sha1", coerce_mmap=True)]
