"""Estimators that were saved by a release load, whole, in every later one.

`python -m tests.test_stored_pickles` stores the cases that have no file yet. A stored file is
never rewritten.
"""

import io
import pickle
from dataclasses import replace
from datetime import date
from pathlib import Path
from unittest.mock import patch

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
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.interface import Probing
from sklearn_tame._core.storage.persistence import FORMAT_VERSION
from sklearn_tame._shape.voronoi import volumes
from sklearn_tame.datasets import make_sphere
from tests.reference import SOLVERS, TRANSFORMERS, assert_close, blob

FOLDER = Path(__file__).with_name("pickles")
# These formats hold no cells, so heat measures them again.
WITHOUT_CELLS = ["v3-voronoi", "v3-surface", "v4-voronoi", "v4-surface", "v4-noisy-surface"]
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
    "weak-form": PointCloudLaplacian(),
    "probed-layout": DiffusionLayout(max_iter=20),
    "table": SupervisedDiffusionMap(),
    "table-regressor": ManifoldRegressor(),
    "surface": PointCloudLaplacian(),
    "text": SupervisedDiffusionMap(),
    "named": DiffusionTrajectory(0, terminals={"up": 1, "down": [2, 3]}),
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
    if path.stem.endswith("named"):
        assert got["predict"].tolist() == expected.pop("predict").tolist()
    for name, want in expected.items():
        assert_close(got[name], want, 1e-6)
    if hasattr(fitted, "score_samples"):  # a method that came later works too
        assert np.isfinite(fitted.score_samples(X)).all()
    assert clone(fitted).get_params().keys() == fitted.get_params().keys()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("stem", WITHOUT_CELLS)
def test_heat_agrees_with_a_stored_models_own_spectrum(stem):
    fitted = pickle.loads((FOLDER / f"{stem}.pkl").read_bytes())[0]
    columns, start = fitted.embedding_, np.cos(np.arange(len(fitted.embedding_)))
    is_placed = fitted.measure_ > 0
    want = columns * np.exp(-0.5 * fitted.eigenvalues_)
    assert_close(fitted.heat(columns, 0.5)[is_placed], want[is_placed], 1e-6)
    assert_close(fitted.measure_ @ fitted.heat(start, 0.5), fitted.measure_ @ start)
    if stem == "v4-surface":  # on a sphere, a coordinate decays at the rate 2
        height = make_sphere(200, random_state=0)[:, 2]
        assert_close(fitted.heat(height, 0.5), np.exp(-1) * height, 0.03)


def test_rounding_does_not_choose_the_weak_forms_basis():
    fitted, _ = fit_case("weak-form")
    rough = np.cos(np.outer(np.arange(200), np.arange(1, 21)))
    assert_close(fitted.heat(3 * rough + 1, 0.5), 3 * fitted.heat(rough, 0.5) + 1)


def test_later_rules_cannot_move_stored_cells(monkeypatch):
    fitted, _ = fit_case("surface")
    stored, want = pickle.dumps(fitted), fitted.stiffness_and_mass()[0].toarray()
    monkeypatch.delattr(volumes, "voronoi_cells")
    assert_close(pickle.loads(stored).stiffness_and_mass()[0].toarray(), want, 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("stem", ["v4-probed", "v4-probed-layout", "v6-probed-layout"])
def test_the_probed_models_do_probe(stem):
    assert pickle.loads((FOLDER / f"{stem}.pkl").read_bytes())[0]._fitted_kernel.probing.count == 2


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


def table(n, seed=0):
    """A number with gaps, a word, a boolean and a date."""
    rows = [
        [None if a > 4 else a, ["low", "Low", "mid", None][int(b) % 4], c > 1, date(2020, 1, day)]
        for a, b, c in blob(n, seed).tolist()
        for day in [1 + int(9 * c)]
    ]
    return np.array(rows, dtype=object)


def text(n, seed=0):
    """Many levels, sentences, amounts with units, times of day and dates, and their target."""
    levels, y = np.arange(n) % 40, blob(n, seed)[:, 0]
    rows = [
        [
            f"k{k}x{k}",
            f"{'up' if a > 2 else 'down'} at {i} now",
            f"{'<' * (i % 9 == 0)}{i} kg",
            f"{i % 24}:30",
            f"{1 + k % 28}/3/2021",
            "same",
        ]
        for i, (k, a) in enumerate(zip(levels, y, strict=True))
    ]
    return np.array(rows, dtype=object), (y > 2) + np.cos(levels)


def fit_case(name):
    X, new, estimator = blob(40), blob(5, seed=1), clone(CASES[name])
    if name == "graph":
        X = kneighbors_graph(X, 8, mode="distance")
        new = X[:5]
    elif name.startswith("table"):
        X, new = table(40), table(12, seed=1)
    elif name == "text":
        return estimator.fit(*text(160)), text(12, seed=1)[0]
    elif name == "surface":
        X, new = make_sphere(200, random_state=0), make_sphere(5, random_state=1)
    elif name == "weak-form":
        X, new = np.split(np.random.default_rng(0).normal(size=(205, 6)), [200])
    elif name.startswith("probed"):  # a fit probes among far more rows than a file should hold
        X, new = np.split(np.random.default_rng(0).normal(size=(125, 10)), [120])
        probing = Probing(X[:8], 2, 0.9)
        with patch.object(Kernel, "for_sample", lambda self, *_: replace(self, probing=probing)):
            return estimator.fit(X), new
    return estimator.fit(X, np.arange(X.shape[0]) % 3), new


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
