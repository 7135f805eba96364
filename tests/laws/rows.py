"""Laws of every estimator on rows of numbers."""

import io

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import ndtr
from scipy.stats import rankdata
from sklearn.datasets import make_blobs, make_s_curve, make_swiss_roll
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import sklearn_tame as st
from sklearn_tame.datasets import make_lineage, make_sphere
from tests.laws.registry import law
from tests.reference import Reference, explained, neighbor_kernel, rbf, relative_error


def turned(X, generator):
    """Put the rows in some more features, in any units."""
    width = X.shape[1] + generator.choice([0, 5, 30])
    axes = np.linalg.qr(generator.normal(size=(width, X.shape[1])))[0]
    return X @ axes.T * 10 ** generator.uniform(-3, 3)


def sheet(seed, n=1500, height=1.0):
    X, along = (make_swiss_roll, make_s_curve)[seed % 2](n, random_state=seed)
    return turned(X * [1, height, 1], np.random.default_rng(seed)), along


def groups(seed):
    centers = 8 * np.eye(4, 6) * [1, 1.3, 1.6, 2, 1, 1]
    X, y = make_blobs(400, centers=centers, random_state=seed)
    return turned(X, np.random.default_rng(seed)), y


def amounts(seed):
    X, y = groups(seed)
    return X, y + 0.5


def sphere(seed):
    X = make_sphere(800, random_state=seed) * [1, 1.3, 1.7]
    return turned(X, np.random.default_rng(seed)), X[:, 0]


def lineage(seed):
    X, time, branch = make_lineage(600, random_state=seed)
    return X[np.argsort(time)], branch[np.argsort(time)]


CASES = {
    "map": (st.TameDiffusionMap, groups),
    "sheet": (st.TameDiffusionMap, sheet),
    "graph": (lambda: st.NormalizedGraphLaplacianEmbedding(3, kernel="nearest_neighbors"), groups),
    "shape": (st.PointCloudLaplacian, sphere),
    "search": (lambda: st.TameDiffusionMapCV(3), groups),
    "layout": (lambda: st.DiffusionLayout(max_iter=100), groups),
    "clusters": (lambda: st.DiffusionClustering("auto"), groups),
    "fates": (lambda: st.DiffusionTrajectory(0), lineage),
    "supervised": (st.SupervisedDiffusionMap, groups),
    "classifier": (st.ManifoldClassifier, groups),
    "regressor": (st.ManifoldRegressor, amounts),
}


def answers(fitted, X):
    method = next(
        name for name in ("predict_proba", "transform", "predict") if hasattr(fitted, name)
    )
    return getattr(fitted, method)(X).reshape(len(X), -1)


def assert_alike(case, got, want, y):
    if case == "clusters":
        assert adjusted_rand_score(got[:, 0], want[:, 0]) > 0.99
    elif case in ("layout", "search", "supervised"):  # which fix their groups, and not their places
        scores = [
            KNeighborsClassifier().fit(Z[::2], y[::2]).score(Z[1::2], y[1::2]) for Z in (got, want)
        ]
        assert abs(scores[0] - scores[1]) < 0.02
    else:
        assert relative_error(pdist(got[::3]), pdist(want[::3])) < 0.1


@law(*CASES)
def a_few_strays_change_no_other_answer(case, seed):
    make, draw = CASES[case]
    (X, y), generator = draw(seed), np.random.default_rng(seed)
    count, spread = generator.choice([1, 3, 8]), np.sqrt(X.var(axis=0).sum())
    directions = generator.normal(size=(generator.choice([1, count]), X.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    strays = X.mean(axis=0) + spread * 10 ** generator.uniform(0.7, 3) * directions
    strays = strays + 0.02 * spread * generator.normal(size=(count, X.shape[1]))
    fitted = make().fit(np.r_[X, strays], np.r_[y, y[:count]])
    assert_alike(case, answers(fitted, X), answers(make().fit(X, y), X), y)


@law(*CASES)
def a_constant_column_changes_nothing(case, seed):
    make, draw = CASES[case]
    X, y = draw(seed)
    wider = np.c_[X, np.full(len(X), X[0, 0])]
    assert_alike(case, answers(make().fit(wider, y), wider), answers(make().fit(X, y), X), y)


@law(*CASES)
def neither_text_nor_a_batch_changes_an_answer(case, seed):
    make, draw = CASES[case]
    X, y = draw(seed)
    fitted, text = make().fit(X[::2], y[::2]), io.StringIO()
    np.savetxt(text, X[1:40:2], "%.12g", ",")
    rows, want = np.loadtxt(io.StringIO(text.getvalue()), delimiter=","), answers(fitted, X)[1:40:2]
    for got in (answers(fitted, rows), np.vstack([answers(fitted, row[None]) for row in rows])):
        np.testing.assert_allclose(got, want, atol=1e-4 * np.nanmax(np.abs(want)))


@law("map", "sheet", "graph", "shape", "search", "layout", "supervised")
def a_far_row_scores_below_all_others(case, seed):
    make, draw = CASES[case]
    X, y = draw(seed)
    factor = 10 ** np.random.default_rng(seed).uniform(1, 8)
    fitted = make().fit(X[::2], y[::2])
    far = (
        X.mean(axis=0)
        + factor
        * (X[1::40] - X.mean(axis=0))
        / np.abs(X[1::40] - X.mean(axis=0)).max(axis=1, keepdims=True)
        * np.abs(X - X.mean(axis=0)).max()
    )
    assert fitted.score_samples(far).max() < np.quantile(fitted.score_samples(X[1::2]), 0.01)


@law("cells", "low_rank", "graph")
def an_approximation_is_within_what_it_reports(case, seed):
    X, _ = make_swiss_roll(1500, noise=0.3, random_state=seed)
    sigma = np.random.default_rng(seed).uniform(1.5, 6)
    if case == "graph":
        X = turned(X, np.random.default_rng(seed))
        settings = {"kernel": "nearest_neighbors", "kernel_params": {"link": 0}}
    else:
        settings = {"bandwidth": sigma, "solver": case}
    fitted = st.TameDiffusionMap(4, **settings).fit(X)
    lambdas = Reference(X, neighbor_kernel(X, 10) if case == "graph" else rbf(sigma)).lambdas[1:5]
    error = np.abs((1 - fitted.eigenvalues_) / (1 - lambdas) - 1).max()
    assert error <= max(1.5 * fitted.approximation_error_, 1e-5)


@law("voronoi", "laplace_beltrami")
def more_points_give_a_better_spectrum(operator, seed):
    def error(n):
        shape = st.PointCloudLaplacian(8, operator=operator).fit(make_sphere(n, random_state=seed))
        return np.abs(shape.eigenvalues_ / np.repeat([2, 6], [3, 5]) - 1).mean()

    assert error(4000) < error(250)


@law()
def a_curled_sheet_of_any_height_is_unrolled(seed):
    height = 10 ** np.random.default_rng(seed).uniform(-0.5, 0.7)
    X, along = sheet(seed, int(2000 * max(height, 1)), height)
    Z = st.TameDiffusionMap().fit_transform(np.r_[X, 0 * X[:1]])[:-1]
    ranks = rankdata(np.c_[Z, along], axis=0)  # the columns of a square sheet may be turned
    assert LinearRegression().fit(ranks[:, :2], ranks[:, 2]).score(ranks[:, :2], ranks[:, 2]) > 0.8
    assert explained(Z, along) > 0.9


@law()
def one_population_is_one_cluster(seed):
    generator = np.random.default_rng(seed)
    n, width = generator.choice([300, 700, 1500]), generator.choice([1, 2, 3, 10, 50])
    X = generator.normal(size=(n, width)) * generator.uniform(0.3, 1, width)
    X = [X, np.exp(X), ndtr(X / X.std(axis=0)), np.sinh(1.5 * X)][seed % 4]
    assert st.DiffusionClustering("auto").fit(X).n_clusters_ == 1


@law("uniform", "exponential")
def a_turned_population_is_one_cluster(distribution, seed):
    generator = np.random.default_rng(seed)
    n, width = generator.choice([400, 800]), generator.choice([4, 6, 10])
    turn = np.linalg.qr(generator.normal(size=(width, width)))[0]
    X = getattr(generator, distribution)(size=(n, width)) @ turn
    assert st.DiffusionClustering("auto").fit(X).n_clusters_ == 1


@law()
def a_series_of_refits_keeps_its_size(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(11, 300, 60)) / np.arange(1, 61) ** 0.4
    first = fitted = st.TameDiffusionMap(5).fit(X[0])
    for rows in X[1:]:
        fitted = st.AlignedEmbedding(st.TameDiffusionMap(5), fitted.transform(rows)).fit(rows)
    new = generator.normal(size=(2000, 60)) / np.arange(1, 61) ** 0.4
    ratios = fitted.transform(new).std(axis=0) / first.transform(new).std(axis=0)
    assert np.abs(np.log(ratios).mean()) < 0.12


@law()
def the_order_of_the_rows_moves_no_pseudotime(seed):
    X, _ = lineage(seed)
    order = np.r_[0, 1 + np.random.default_rng(seed).permutation(len(X) - 1)]
    given, shuffled = (st.DiffusionTrajectory(0).fit(rows).pseudotime_ for rows in (X, X[order]))
    np.testing.assert_allclose(shuffled, given[order], atol=1e-5)
