"""The cache behind ``memory``. It may miss, and is never wrong."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._core.solvers.fitting.fit import Fit, Settings, fit
from sklearn_tame._version import __version__


def cached_fit(settings: Settings, rows: Rows, memory: joblib.Memory, workers: Workers) -> Fit:
    """Solve the eigenproblem, or read its solution from the cache."""
    kernel = settings.problem.kernel
    # A callable can read anything, so only all its values could show that it has not changed.
    is_callable = callable(kernel.function) or callable(kernel.metric.name)
    if is_callable or getattr(memory, "location", True) is None:
        return fit(settings, rows, workers)
    parts = rows.reduce(_hash_chunk, list.__add__, workers, "hash")
    source = (rows.is_lazy, rows.total_weight, str(rows.X.dtype))
    fingerprint = joblib.hash((__version__, settings, source, parts))
    stored = memory.cache(_stored_fit, ignore=["solve"])
    return pickle.loads(stored(fingerprint, partial(fit, settings, rows, workers)))


def _stored_fit(fingerprint: str, solve: Callable[[], Fit]) -> bytes:
    """Return bytes, which a cache cannot map into memory that a model would then share."""
    found = solve()
    return pickle.dumps(found._replace(solution=replace(found.solution, matrix=None)))


def _hash_chunk(chunk: Chunk, workers: Workers) -> list[str]:
    X = chunk.X
    contents = (X.shape, X.data, X.indices, X.indptr) if sp.issparse(X) else np.asarray(X)
    return [joblib.hash((contents, chunk.weights), hash_name="sha1")]
