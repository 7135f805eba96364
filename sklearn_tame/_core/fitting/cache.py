"""The cache behind ``memory``."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import batched
from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.fitting.fit import Fit, Settings, fit
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.threads import Workers
from sklearn_tame._version import __version__

# A callable is known by its values at all pairs, because its name says nothing of its body or its
# closure. On more rows than this, those would cost more than the fit.
_ALL_PAIRS = 8000


def cached_fit(settings: Settings, rows: Rows, memory: joblib.Memory, workers: Workers) -> Fit:
    """Solve the eigenproblem, or read its solution from the cache."""
    kernel = settings.problem.kernel
    has_callable = callable(kernel.function) or callable(kernel.metric.name)
    if getattr(memory, "location", True) is None or (has_callable and rows.n_rows > _ALL_PAIRS):
        return fit(settings, rows, workers)
    parts = rows.reduce(_hash_chunk, list.__add__, workers, "hash")
    if has_callable:
        parts += _hash_values(kernel, rows, workers)
    names = [None if callable(part) else part for part in (kernel.function, kernel.metric.name)]
    bare = replace(
        settings, problem=replace(settings.problem, kernel=kernel.with_callables_of(Kernel()))
    )
    source = (rows.is_lazy, rows.total_weight, str(rows.X.dtype))
    fingerprint = joblib.hash((__version__, bare, names, source, parts))
    stored = memory.cache(_stored_fit, ignore=["solve"])
    found = pickle.loads(stored(fingerprint, partial(fit, settings, rows, workers)))
    return _with_callables(found, kernel)


def _stored_fit(fingerprint: str, solve: Callable[[], Fit]) -> bytes:
    """Return bytes, which a cache cannot map into memory that a model would then share.

    The user's callables are left out, since they may not pickle.
    """
    return pickle.dumps(_with_callables(solve(), Kernel()))


def _with_callables(found: Fit, source: Kernel) -> Fit:
    model = found.solution.model
    model = replace(model, kernel=model.kernel.with_callables_of(source))
    return found._replace(solution=replace(found.solution, model=model, matrix=None))


def _hash_chunk(chunk: Chunk, workers: Workers) -> list[str]:
    X = chunk.X
    contents = (X.shape, X.data, X.indices, X.indptr) if sp.issparse(X) else np.asarray(X)
    return [joblib.hash((contents, chunk.weights), hash_name="sha1")]


def _hash_values(kernel: Kernel, rows: Rows, workers: Workers) -> list[str]:
    X = rows.whole().X
    functions = [kernel.matrix] * callable(kernel.function) + [kernel.metric] * callable(
        kernel.metric.name
    )
    return workers.map(
        lambda part: joblib.hash([f(X[part], X) for f in functions], hash_name="sha1"),
        batched(X.shape[0], 256),
    )
