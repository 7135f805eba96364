"""The tiled product, and the threads that run it."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import config_context
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_tame import TameDiffusionMap
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.runtime.threads import blas, thread_count, using_n_jobs
from tests.reference import assert_close, blob, rbf


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


@pytest.mark.parametrize("seed", range(12))
def test_product_equals_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    width, offset = rng.choice([1, 3, 20]), rng.choice([0, 1e6])
    X, Y = (rng.standard_t(3, (n, width)) + offset for n in rng.integers(1, 1500, 2))
    sigma, V = np.sqrt(width) * 10 ** rng.uniform(-2, 1), rng.normal(size=(len(Y), 3))
    got = bind_points(DistanceKernel(bandwidth=sigma), Y).product(X, V)
    assert_close(got, rbf(sigma)(X, Y) @ V, 1e-10)


def test_a_matrix_beyond_working_memory_is_recomputed_and_not_stored():
    X = blob(2500)
    want = TameDiffusionMap(bandwidth=1.0).fit_transform(X)
    tracemalloc.start()
    with config_context(working_memory=4):
        got = TameDiffusionMap(bandwidth=1.0, n_jobs=1).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(got, want, 1e-6)
    assert peak < 4 * 4 * 2**20  # the budget, and the iteration's vectors. K takes 50 MB


@pytest.mark.parametrize("solver", ["exact", "cells", "low_rank"])
def test_the_number_of_threads_does_not_change_the_result(solver):
    one, three = (TameDiffusionMap(solver=solver, n_jobs=n).fit(blob(1500)) for n in (1, 3))
    assert_close(one.embedding_, three.embedding_, 1e-9)


def test_default_threads_follow_the_blas_limit():
    with threadpool_limits(1), using_n_jobs(None):
        assert thread_count() == 1


def test_overlapping_calls_agree_and_restore_blas():
    fitted, before, results = TameDiffusionMap().fit(blob(600)), blas_threads(), {}

    def work(seed):
        results[seed] = fitted.transform(blob(5000, seed))

    threads = [threading.Thread(target=work, args=[seed]) for seed in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert blas_threads() == before
    # Once the first call ends, BLAS has its threads back, and rounds the others differently.
    for seed in range(6):
        np.testing.assert_allclose(results[seed], fitted.transform(blob(5000, seed)), 0, 1e-13)


def test_an_interrupt_stops_the_work_and_restores_blas():
    before, calls = blas_threads(), []

    def kernel(X, Y):
        calls.append(len(X))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return rbf(1.0)(X, Y)

    with pytest.raises(KeyboardInterrupt):
        TameDiffusionMap(kernel=kernel, solver="exact", n_jobs=2).fit(blob(20_000))
    assert blas_threads() == before
    assert sum(calls) < 5 * 20_000  # a full pass makes ten calls for each row


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_bars_appear_only_on_request(verbose, capsys):
    fitted = TameDiffusionMap(solver="cells", verbose=verbose).fit(blob(3000))
    assert ("%|" in capsys.readouterr().err) == bool(verbose)
    fitted.transform(blob(3000))
    assert ("%|" in capsys.readouterr().err) == bool(verbose)


def test_fits_that_overlap_in_either_order_leave_the_users_limits_working():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    X, entered, released = blob(30), threading.Event(), threading.Event()

    def waiting(A, B):
        if len(A) > 1 and blas.allowed_threads() not in counts():  # inside the fit's own limit
            entered.set()
            released.wait(10)
        return rbf(2)(A, B)

    def starting(A, B):
        if other.ident is None and counts() == {1}:
            other.start()
            entered.wait(10)
        return rbf(2)(A, B)

    with threadpool_limits(2, "blas"):
        other = threading.Thread(target=TameDiffusionMap(kernel=waiting, n_jobs=1).fit, args=[X])
        TameDiffusionMap(kernel=starting, n_jobs=1).fit(X)  # it starts first, and ends first
        released.set()
        other.join()
        assert entered.is_set()
        assert counts() == {2}

    def limited():
        with threadpool_limits(1, "blas"):
            return counts()

    TameDiffusionMap().fit(blob(900))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}
