import os
import subprocess
import sys

import numpy as np
import pytest

from sklearn_tame import DiffusionLayout, TameDiffusionMap


def test_a_small_fit_does_not_import_the_compiler():
    program = (
        "import sys, numpy, sklearn_tame;"
        "X = numpy.random.default_rng(0).random((1500, 12));"
        "sklearn_tame.TameDiffusionMap().fit(X).transform(X);"
        "sklearn_tame.NormalizedGraphLaplacianEmbedding().fit(X).transform(X);"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_one_seed_gives_one_picture_on_any_number_of_threads():
    X = np.random.default_rng(0).normal(size=(9000, 3))
    one, three = (DiffusionLayout(max_iter=15, n_jobs=n).fit_transform(X) for n in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize("kernel", ["rbf", "nearest_neighbors"])
def test_a_large_fit_without_the_compiler_is_refused_by_name(kernel):
    program = (
        "import numpy, sklearn_tame;"
        # The import must succeed: threads that share a failing one get an error of Python's own.
        "import sklearn_tame._core.runtime.lanes; print('imported');"
        "X = numpy.random.default_rng(0).random((9000, 12));"
        f"sklearn_tame.TameDiffusionMap(kernel={kernel!r}, n_jobs=8).fit(X)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert b"imported" in run.stdout
    assert b"NUMBA_DISABLE_JIT" in run.stderr.splitlines()[-1]


def test_a_processor_with_narrow_registers_gives_the_same_results(tmp_path):
    program = (
        "import numpy, sys, sklearn_tame;"
        "X = numpy.random.default_rng(0).random((20_000, 3));"
        "numpy.save(sys.argv[1], sklearn_tame.TameDiffusionMap().fit(X[:300]).transform(X))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", program, tmp_path / "Z.npy"], env=environment, check=True)
    X = np.random.default_rng(0).random((20_000, 3))
    here = TameDiffusionMap().fit(X[:300]).transform(X)
    np.testing.assert_allclose(np.load(tmp_path / "Z.npy"), here, atol=1e-9)
