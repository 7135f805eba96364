"""The cache behind ``memory``."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cloudpickle
import joblib
import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.fitting.fit import Fit, Settings, fit
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.threads import Workers
from sklearn_tame._version import __version__

# An imported callable is pickled by its name alone, so its values at these many rows count too.
_PROBES = 64


def cached_fit(settings: Settings, rows: Rows, memory: joblib.Memory, workers: Workers) -> Fit:
    """Solve the eigenproblem, or read its solution from the cache."""
    kernel = settings.problem.kernel
    if getattr(memory, "location", True) is None:
        return fit(settings, rows, workers)
    parts = rows.reduce(_hash_chunk, list.__add__, workers, "hash")
    names = (kernel.function, kernel.metric.name)
    if any(map(callable, names)):
        X = rows.sample(_PROBES, 0, workers).X
        values = kernel.metric(X, X) if callable(kernel.metric.name) else None
        parts.append(joblib.hash((kernel.matrix(X, X), values)))
    bare = replace(
        settings,
        problem=replace(settings.problem, kernel=kernel.with_callables_of(DistanceKernel())),
    )
    source = (rows.is_lazy, rows.total_weight, str(rows.X.dtype))
    fingerprint = joblib.hash((__version__, bare, cloudpickle.dumps(names), source, parts))
    stored = memory.cache(_stored_fit, ignore=["solve"])
    found = pickle.loads(stored(fingerprint, partial(fit, settings, rows, workers)))
    return _with_callables(found, kernel)


def _stored_fit(fingerprint: str, solve: Callable[[], Fit]) -> bytes:
    """Return bytes, which a cache cannot map into memory that a model would then share.

    The user's callables are left out, since they may not pickle.
    """
    return pickle.dumps(_with_callables(solve(), DistanceKernel()))


def _with_callables(found: Fit, source: Kernel) -> Fit:
    model = found.solution.model
    model = replace(model, kernel=model.kernel.with_callables_of(source))
    return found._replace(solution=replace(found.solution, model=model, matrix=None))


def _hash_chunk(chunk: Chunk, workers: Workers) -> list[str]:
    X = chunk.X
    contents = (X.shape, X.data, X.indices, X.indptr) if sp.issparse(X) else np.asarray(X)
    return [joblib.hash((contents, chunk.weights), hash_name="sha1")]
