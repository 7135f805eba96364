"""Estimators that were saved by a release load, whole, in every later one.

`python -m tests.test_stored_pickles` stores the cases that have no file yet. A stored file is
never rewritten.
"""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

from sklearn_tame import (
    AlignedEmbedding,
    DiffusionClustering,
    DiffusionLayout,
    DiffusionTrajectory,
    ManifoldClassifier,
    ManifoldRegressor,
    PointCloudLaplacian,
    SupervisedDiffusionMap,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from sklearn_tame._core.persistence import FORMAT_VERSION
from tests.reference import SOLVERS, TRANSFORMERS, assert_close, blob

FOLDER = Path(__file__).with_name("pickles")
CASES = {
    f"{cls.__name__}-{solver}": cls(solver=solver) for cls in TRANSFORMERS for solver in SOLVERS
}
CASES |= {
    "adaptive-neighbors": TameDiffusionMap(bandwidth="adaptive", n_neighbors=10, drop_first=False),
    "graph": TameDiffusionMap(metric="precomputed", normalization="random_walk"),
    "linked": TameDiffusionMap(kernel="nearest_neighbors", t="multiscale", select="independent"),
    "search": TameDiffusionMapCV(),
    "clustering": DiffusionClustering(3),
    "regressor": ManifoldRegressor(PointCloudLaplacian(5)),
    "classifier": ManifoldClassifier(PointCloudLaplacian(5)),
    "default-classifier": ManifoldClassifier(),
    "layout": DiffusionLayout(max_iter=20),
    "supervised": SupervisedDiffusionMap(3),
    "voronoi": PointCloudLaplacian(operator="voronoi", intrinsic_dim=2),
    "trajectory": DiffusionTrajectory(0, terminals=[1, 2]),
    "supervised-basis": SupervisedDiffusionMap(basis=TameDiffusionMap(8)),
    "aligned": AlignedEmbedding(TameDiffusionMap(), blob(40)[:, :2]),
}


def outputs(fitted, X):
    """Return results that between them read all of an estimator's state."""
    if hasattr(fitted, "predict"):
        methods = [
            name for name in ("predict", "predict_proba", "pseudotime") if hasattr(fitted, name)
        ]
        return {name: getattr(fitted, name)(X) for name in methods} | {
            "basis": fitted.basis_.embedding_
        }
    fitted = getattr(fitted, "best_estimator_", fitted)
    if not hasattr(fitted, "heat"):
        return {"transform": fitted.transform(X), "embedding": fitted.embedding_}
    return {
        "transform": fitted.transform(X),
        "embedding": fitted.embedding_,
        "eigenvalues": fitted.eigenvalues_,
        "heat": fitted.heat(np.cos(np.arange(len(fitted.embedding_))), 0.5),
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_a_stored_estimator_gives_its_stored_output(path):
    if path.suffix == ".joblib":
        fitted, X, expected = joblib.load(path)
    else:
        fitted, X, expected = pickle.loads(path.read_bytes())
    got = outputs(fitted, X)
    if path.name == "v3-voronoi.pkl":  # its rows are no surface, and heat measures the cells again
        assert np.isfinite(got["heat"]).all()
        del expected["heat"]
    for name, want in expected.items():
        assert_close(got[name], want, 1e-6)
    if hasattr(fitted, "score_samples"):  # a method that came later works too
        assert np.isfinite(fitted.score_samples(X)).all()
    assert clone(fitted).get_params().keys() == fitted.get_params().keys()


def test_every_case_is_stored_in_the_current_format():
    assert {f"v{FORMAT_VERSION}-{name}" for name in CASES} <= {
        path.stem for path in FOLDER.iterdir()
    }


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_names_only_public_classes_and_numpy(name):
    modules = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, attribute):
            modules.add(module)
            return super().find_class(module, attribute)

    Reader(io.BytesIO(pickle.dumps(fit_case(name)[0]))).load()
    assert {module for module in modules if not module.startswith("numpy")} == {"sklearn_tame"}


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_from_a_later_format_is_refused(name):
    state = CASES[name].__getstate__() | {"_format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match=r"later sklearn_tame.*Upgrade"):
        clone(CASES[name]).__setstate__(state)


def fit_case(name):
    X = kneighbors_graph(blob(40), 8, mode="distance") if name == "graph" else blob(40)
    return clone(CASES[name]).fit(X, np.arange(40) % 3), X[:5] if name == "graph" else blob(
        5, seed=1
    )


if __name__ == "__main__":
    for name in CASES:
        stem = f"v{FORMAT_VERSION}-{name}"
        if not any(FOLDER.glob(f"{stem}.*")):
            fitted, new = fit_case(name)
            stored = (fitted, new, outputs(fitted, new))
            if name.endswith("exact"):
                joblib.dump(stored, FOLDER / f"{stem}.joblib")
            else:
                (FOLDER / f"{stem}.pkl").write_bytes(pickle.dumps(stored, protocol=4))
