"""The parts of the estimators' docstrings that they share."""

from inspect import cleandoc
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_N_COMPONENTS = """n_components : int, "auto" or None, default=2
        The number of columns. "auto" keeps the independent pairs, and cannot be combined
        with ``select="leading"``. None keeps every pair whose lambda is above rounding.
        Columns beyond those that the rows can supply are zero, with a warning."""

_KERNEL_PARAMETERS = """\
"rbf" is exp(-d^2 / (2 sigma^2)), and "exponential" is exp(-d / sigma).
        "nearest_neighbors" is an adaptive Gaussian on a neighbor graph, plus a weak link between
        all rows: it gives the best pictures of images, cells and tables. "linear", "poly" and
        "cosine" are scikit-learn's. A "precomputed" matrix is dense or sparse. A callable
        ``k(X, Y)`` returns a matrix, as Gaussian-process kernels do.
    kernel_params : dict, default=None
        Passed to the kernel. Kernels of a distance hand them on to their ``metric``.
        "nearest_neighbors" also takes ``link``: the link's share of the mean degree, from 0 to
        0.5. Its default, "auto", is 0.01 on compact data and fades to 0 on a long sheet.
    bandwidth : float or {"auto", "median", "adaptive"}, default="auto"
        The width sigma. "auto" is narrow where the rows form a folded sheet, and elsewhere so
        wide that the result is close to PCA. "median" is the median pair distance. With
        "adaptive", sigma^2 is s(x) s(y), where s is the distance to the 8th nearest distinct
        training point, a training point being its own first. "nearest_neighbors" is adaptive
        by default, at neighbor ``n_neighbors / 2``.
    bandwidth_scale : float, default=1.0
        Multiplies sigma, so that a grid can be written without knowing the data's units.
    metric : str or callable, default="euclidean"
        The distance d: any scikit-learn metric, or "precomputed". Precomputed distances are
        dense, or a sparse graph from :class:`~sklearn.neighbors.KNeighborsTransformer`.
    n_neighbors : int, default=None
        Keep K(x, y) only where d <= max(r(x), r(y)), r being the distance to this nearest
        distinct training point. A training point is its own first. None keeps all of K,
        except that "nearest_neighbors" then takes 10, or 24 on a long curve.
    alpha : float or "auto", default="auto"
        The density correction, in [0, 1]. At 1 the sampling density drops out. "auto" is 1 where
        ``bandwidth="auto"`` found a folded sheet, and elsewhere 0.
    normalization : {"auto", "symmetric", "random_walk"}, default="auto"
        "symmetric" gives the eigenfunctions phi of the normalized kernel. "random_walk" gives
        psi = phi / phi_0, which do not carry the density's ripples. "auto" is the latter on such a
        sheet and where ``kernel="auto"`` took the neighbor graph, and elsewhere the former."""

_KERNEL_ATTRIBUTES = """alpha_ : float
        The density correction that was given or chosen.
    normalization_ : str
        The normalization that was given or chosen."""

_SOLVER_PARAMETERS = """select : {"auto", "leading", "independent"}
        "independent" skips each eigenfunction that those already kept predict, such as the
        harmonics along a sheet. It looks among 48 pairs, or twice ``n_components`` if that is
        more. If too few are independent, the leading ones of the rest fill the last columns.
        "auto" is "independent" where ``bandwidth="auto"`` saw a folded sheet of at least
        ``n_components`` dimensions, and otherwise "leading". It is the default of
        :class:`TameDiffusionMap`. The other transformers report a spectrum, and take "leading".
    drop_first : bool, default=True
        Leave out the trivial pair. With False it is column 0.
    solver : {"auto", "exact", "cells", "low_rank"}, default="auto"
        "auto" is exact up to 5,000 rows. Above that it picks from the data, checks its result
        against true kernel rows, and refines or switches until it meets ``tol``.
    tol : float, default=0.02
        The error allowed to a solver that approximates. The result is within ``tol`` of the
        exact one, or a :class:`~sklearn.exceptions.ConvergenceWarning` gives the error.
    memory : str, Path or joblib.Memory, default=None
        Where to cache the eigenproblem, so that fits in other processes share it if they differ
        only in how the columns are scaled. Within one process, a search does so without this. A fit
        with a callable kernel or metric is never shared.
    n_jobs : int, default=None
        The number of threads. None takes as many as BLAS may use, so that it shares the cores
        inside ``GridSearchCV(n_jobs=...)``.
    random_state : int, RandomState or None, default=0
        Seeds the subsamples that large fits draw.
    verbose : int, default=0
        1 shows progress bars, and says what the solver chose and why."""

_ATTRIBUTES = """embedding_ : array of shape (n_samples, n_components)
        ``transform`` of the training rows.
    selected_ : ndarray of shape (n_components,)
        Each column's position among the non-trivial pairs. The trivial pair's is -1.
    participation_ : ndarray of shape (n_components,)
        The share of the sample that each column lives on, 1 / sum_j w_j phi(x_j)^4. A smooth
        coordinate has 0.3 or more, and a zero column has 0.
    bandwidth_ : float or None
        Sigma, after scaling: the median one if it is adaptive, and None if the kernel has none.
    solver_ : str
        The solver whose result was kept.
    strays_ : ndarray of shape (n_strays,)
        The positions of the rows that ``bandwidth="auto"`` left out, because they lie far from all
        others. They are embedded as new rows are. A given bandwidth keeps every row.
    approximation_error_ : float
        The estimated distance to the exact result: the larger of the relative errors in
        1 - lambda and in the columns. It is 0 for an exact solution.
    n_samples_fit_ : int
        The number of rows of positive weight that the fit read. Where a memory map or a Dask array
        is too large to gather, a neighbor graph takes a sample.
    n_connected_components_ : int
        The number of pieces. Two points are joined if their entry of the normalized kernel
        matrix, whose largest eigenvalue is 1, exceeds 1e-14.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings."""

_UNLABELED = """unlabeled : object, default="auto"
        The value of y that marks a row with no label. A missing value always does. "auto" follows
        scikit-learn: -1 marks no label among class codes that start at 0. In text or a category
        it is a class, as it is beside one other value. Any other doubt, such as -1, 0 and 1, is
        refused. In a quantity, such as floats or the y of a regressor, it is a value. None
        means that there is no marker."""

_TARGET_TYPE = """target_type : {"auto", "multiclass", "continuous"}, default="auto"
        Whether y holds classes or quantities. "auto" reads text, booleans and categories
        as classes, and numbers with a fraction as quantities. Whole numbers with few values are
        read as both. They are scored as classes if their type is an integer."""

_LEARNER_PARAMETERS = """basis : estimator, default=None
        One of this package's transformers, which supplies the eigenpairs (mu_i, e_i). It is
        cloned and fitted on all rows, unless it is in a :class:`~sklearn.frozen.FrozenEstimator`.
        mu is the eigenvalue of a :class:`PointCloudLaplacian`, and -ln(lambda) for the others.
        None takes 100 pairs of a :class:`PointCloudLaplacian` where the rows sample a curve or a
        surface. On other data, such as tables and images, it takes 100 pairs of the neighbor
        kernel and adds a wide exponential kernel, whose share the labels choose. "truncate" takes
        one pair for every five labeled rows, and no wide kernel. With None, X may be a raw table
        in any units, and 60 labels or more may give each feature a weight.
    metric : str or callable, default="euclidean"
        The distance of the default basis: any scikit-learn metric, or "precomputed". With any but
        the default, X must be numbers, and is taken in its own units.
    penalty : {"smoothness", "heat", "truncate"}, default="smoothness"
        The cost c_i of a squared coefficient: mu_i, exp(time mu_i), or 0.
    regularization : float or "auto", default="auto"
        The weight of the penalty. "auto" minimizes the leave-one-out squared error.
    time : float or "auto", default="auto"
        The time in the "heat" penalty. "auto" is chosen in the same way.
    <unlabeled>
    n_jobs : int, default=None
        The number of threads. None takes those of ``basis``, or as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds the samples, the landmarks and the default basis."""
_LEARNER_ATTRIBUTES = """basis_ : estimator
        The fitted basis. Where the default has encoded or weighted the features, it takes those.
    feature_types_ : ndarray of shape (n_features,)
        How each column was read, under the default ``basis`` and ``metric``.
    n_samples_fit_ : int
        The number of rows that shaped it, which is a sample if X is too large to gather.
    coef_ : ndarray of shape (n_components,) or (n_outputs, n_components)
        The coefficients a_i. Where the default adds a wide kernel, they are only the graph's part.
    intercept_ : float or ndarray of shape (n_outputs,)
        The constant, which is not penalized.
    regularization_ : float
        The weight that was given or chosen.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings."""


def with_shared_docs(cls: Class) -> Class:
    """Fill in the shared parts of a class's docstring."""
    parts = {
        "<n_components>": _N_COMPONENTS,
        "<kernel parameters>": _KERNEL_PARAMETERS,
        "<solver parameters>": _SOLVER_PARAMETERS,
        "<kernel attributes>": _KERNEL_ATTRIBUTES,
        "<attributes>": _ATTRIBUTES,
        "<target parameters>": f"{_UNLABELED}\n    {_TARGET_TYPE}",
        "<learner parameters>": _LEARNER_PARAMETERS,
        "<unlabeled>": _UNLABELED,
        "<learner attributes>": _LEARNER_ATTRIBUTES,
    }
    text = cleandoc(cls.__doc__ or "")
    for marker, part in parts.items():
        text = text.replace(marker, part.replace("\n    ", "\n"))
    cls.__doc__ = text
    return cls
