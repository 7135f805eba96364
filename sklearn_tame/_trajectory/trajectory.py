"""The estimator of ends and fates."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import Bunch, Tags, check_array
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.pseudotime import (
    ORDER_PAIRS,
    Pseudotime,
    fit_pseudotime,
    read_positions,
)
from sklearn_tame._core.data.inputs import read_new_rows, read_training_rows
from sklearn_tame._core.data.labels import require_length
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.graph.graph import has_distances
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, clipped, evenly_spaced, positions
from sklearn_tame._core.runtime.parameters import draw_seed, require_count, require_number
from sklearn_tame._core.runtime.threads import blas, progress, using_n_jobs
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    fitted_kernel,
    is_frozen,
    kernel_of,
    rows_for,
    spectrum_of,
    support_of,
    unfrozen,
    with_input_tags,
    without_strays,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._trajectory.branching import Branching, Ends, within_reach
from sklearn_tame._trajectory.clock import Clock
from sklearn_tame._trajectory.fates import Fates
from sklearn_tame._trajectory.stability import compare, summarize
from sklearn_tame._trajectory.terminals import read_terminals
from sklearn_tame._trajectory.trends import WIDTHS, trend
from sklearn_tame.exceptions import DisconnectedGraphWarning

# The default basis grows until it has this many pairs for each end, or that many in all.
_PAIRS_PER_END = 2
_MOST_PAIRS = 100
# The share of the rows in each of the refits that tell the stability.
_SUBSAMPLE = 0.8


class DiffusionTrajectory(StoredEstimator):
    """The ends of a branching process, and any row's chance of reaching each.

    Pseudotime is the length of the way from the nearest root through the data, from 0 to 1. An
    end is the tip of a branch. The chances come from random walks between each row and the ends. An
    end has chance 1 of itself, and the number of rows on a branch does not make it likelier.

    Rows that no chain of neighbors joins to a root, and rows far from all training rows, get a
    pseudotime of ``inf``, chances of NaN and the prediction -1, or None if the ends have names.
    ``fit`` warns of them.

    Parameters
    ----------
    root : int, array-like of int, or mask
        The positions of the training rows at which the process starts. Each is a start.
    terminals : int, array-like of int, list of groups, or dict, default=None
        The ends: the position of one training row for each, or for each a group of positions or a
        mask. A dict gives each a name, as in ``{"Monocyte": rows}``. An int finds that many, or
        all that the data show if those are fewer. None finds those whose firmness is at least 1.
    basis : transformer of this package, default=None
        It is cloned and fitted, unless it is in a ``FrozenEstimator``. None takes
        ``kernel="nearest_neighbors"`` with two pairs for each end, and at least ten.
    n_jobs : int, default=None
        The number of threads of the default basis. None takes as many as BLAS may use.
    random_state : int, RandomState instance or None, default=0
        Of more than 2,000 rows, it picks those on which the walks run.

    Attributes
    ----------
    pseudotime_ : ndarray of shape (n_samples,)
        The pseudotime of the training rows.
    terminals_ : ndarray of shape (n_terminals,)
        The positions of the ends: as given, or else the latest first. A group has its latest row.
    classes_ : ndarray of shape (n_terminals,)
        What ``predict`` calls each end: its name, or else its place in ``terminals_``.
    firmness_ : ndarray of shape (n_terminals,)
        How far each end stands out from the fork before it, by its branch's length and rows. Given
        ends have NaN. :meth:`stability` measures how often another sample would show each.
    probabilities_ : ndarray of shape (n_samples, n_terminals)
        Each training row's chance of each end.
    basis_ : transformer
        The fitted basis.
    n_samples_fit_ : int
        The number of rows that were fitted on, which is a sample if X is too large to gather.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    TameDiffusionMap.pseudotime : The order alone.

    Examples
    --------
    >>> from sklearn_tame import DiffusionTrajectory
    >>> from sklearn_tame.datasets import make_lineage
    >>> X, time, branch = make_lineage(1000, random_state=0)
    >>> trajectory = DiffusionTrajectory(root=time.argmin()).fit(X)
    >>> trajectory.predict_proba(X[:5]).shape
    (5, 2)
    """

    _pseudotime: Pseudotime
    _fates: Fates
    _clock: Clock | None = None  # none for a graph, which has no lengths, and before format 5
    _ways: Array | None = None  # the weights of the training rows on the way to each end
    _fitted: ClassVar[dict[str, type | None]] = {
        "_pseudotime": Pseudotime,
        "_fates": Fates,
        "_clock": Clock,
        "_ways": None,
    }
    _last_attribute: ClassVar = "terminals_"

    def __init__(
        self,
        root: Data,
        *,
        terminals: Data = None,
        basis: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.root = root
        self.terminals = terminals
        self.basis = basis
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Fit the basis, and find the ends and the chances.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as the basis takes them.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        seed = draw_seed(self.random_state)
        basis = self._new_basis(self.n_jobs)
        given = read_training_rows(self, X, sample_weight, kernel_of(basis))
        roots = read_positions("root", self.root, given.n_rows)
        ends = read_terminals(self.terminals, roots, given.n_rows)
        named = [roots, *ends] if isinstance(ends, list) else [roots]
        rows, numbers = rows_for(basis, given, seed, np.concatenate(named))
        named = [np.searchsorted(numbers, group) for group in named]
        count = len(ends) if isinstance(ends, list) else ends
        with blas.limit(1):
            branching, (groups, firmness), found = self._fit_ends(basis, rows, named, count, seed)
            self._fates = branching.fates(groups)
            times = branching.times
            chances = branching.chances(self._fates)
            last = np.array([group[times[group].argmax()] for group in groups])
            ways = branching.ways(last, chances) * rows.counts[:, None]
            ways[last, positions(last)] += ~ways.any(axis=0)
            if has_distances(kernel := fitted_kernel(basis)):
                self._clock = Clock.measure(kernel, rows, times, chances, ways)
                times = self._clock(times, chances)
        self._ways = np.zeros((given.n_rows, len(last)), dtype=np.float32)
        self._ways[numbers] = ways
        self.terminals_ = numbers[last]
        self.classes_ = positions(last)
        if isinstance(self.terminals, Mapping):
            self.classes_ = np.fromiter(self.terminals, dtype=object)
        self.firmness_ = firmness
        self.n_samples_fit_ = rows.n_positive
        self._pseudotime = branching.pseudotime
        self.basis_ = unfrozen(basis)
        if len(numbers) < given.n_rows:
            values = self._evaluate(given)
            self.pseudotime_ = values[:, 0]
            self.probabilities_ = values[:, 1:]
        else:
            self.pseudotime_ = times
            self.probabilities_ = chances
        if n_apart := int(np.isinf(times).sum()):
            found.append(
                DisconnectedGraphWarning(
                    f"The root cannot reach {n_apart:,} training rows, which get a pseudotime of "
                    "inf and chances of NaN. They are outliers, or a lineage that needs a root of "
                    "its own, or a basis with a larger n_neighbors."
                )
            )
        for warning in found:
            warnings.warn(warning, stacklevel=3)
        return self

    def _new_basis(self, n_jobs: int | None) -> Any:
        default = TameDiffusionMap(kernel="nearest_neighbors", t=0, n_jobs=n_jobs)
        return clone_basis(self.basis, default)

    def _fit_ends(
        self, basis: Any, rows: Rows, named: list[Array], count: int | None, seed: int
    ) -> tuple[Branching, Ends, list[Warning]]:
        """Fit the basis. The default one grows while it has too few pairs for the ends."""
        most = clipped(max(rows.n_positive, rows.total_weight) - 1, 1, _MOST_PAIRS)
        n_pairs = min(max(ORDER_PAIRS, _PAIRS_PER_END * (count or 0)), most)
        bulk = without_strays(basis, rows)
        while True:
            if self.basis is None:
                basis.set_params(n_components=n_pairs)
            found = fit_basis(basis, bulk, self)
            spectrum = spectrum_of(basis, bulk)
            pseudotime, _, doubts = fit_pseudotime(spectrum, named[0])
            pseudotime = within_reach(spectrum, pseudotime, named[0])
            odd_rows = _strays_and_tails(basis, rows)
            branching = Branching(spectrum, pseudotime, *odd_rows, named, seed)
            ends = Ends(named[1:], np.full(len(named) - 1, np.nan))
            ends = ends if ends.groups else branching.find_ends(count)
            needed = _PAIRS_PER_END * len(ends.groups)
            if self.basis is not None or n_pairs >= min(needed, most):
                break
            n_pairs = min(needed + _PAIRS_PER_END, most)
        found = [each for each in found + doubts if not isinstance(each, DisconnectedGraphWarning)]
        return branching, ends, [type(each)(f"In basis: {each}") for each in found]

    def pseudotime(self, X: Data) -> Any:
        """Return the pseudotime of any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows,)
            0 at the root, and 1 at the latest training row.
        """
        return self._evaluate(self._read(X))[:, 0]

    def predict_proba(self, X: Data) -> Any:
        """Return the chance of each end, for any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows, n_terminals)
            Rows that sum to 1, or that are NaN if the root cannot reach them.
        """
        return self._evaluate(self._read(X))[:, 1:]

    def predict(self, X: Data) -> Any:
        """Return the likeliest end, for any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows,)
            An entry of ``classes_``. If the root cannot reach the row it is -1, or None where the
            ends have names.
        """
        chances = self.predict_proba(X)
        places = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        is_named = self.classes_.dtype == object
        return np.r_[self.classes_, [None]][np.asarray(places)] if is_named else places

    def score_samples(self, X: Data) -> Any:
        """Say how well the training rows support each row, and so its time and its chances.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows,)
            The score of :meth:`TameDiffusionMap.score_samples`. 0 is typical, and at -0.7 a row is
            twice as far from the training rows as is usual there.
        """
        rows = self._read(X)
        return rows.scalars(support_of(self.basis_).score)

    def trends(self, values: Data, *, width: float | str = "auto") -> Bunch:
        """Smooth any values of the training rows along the branch to each end.

        A trend runs from the root to its end, and uses only the rows on the way there. It is a
        local straight line, and stays within the range of its values.

        Parameters
        ----------
        values : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_values)
            A value for each training row, or many, such as the expression of genes.
        width : float or "auto", default="auto"
            The standard deviation of the smoother's window, as a share of the branch's time. "auto"
            gives each column on each branch the width that predicts left-out rows best.

        Returns
        -------
        Bunch
            ``time``, ``mean`` and ``std`` have shape (n_terminals, n_points), and ``mean`` and
            ``std`` a last axis if ``values`` has columns. ``std`` is the standard error of the mean
            from the scatter of the values. It takes the times and the branches as known.
            ``width`` has the widths, with shape (n_terminals,) and that last axis.
        """
        check_is_fitted(self)
        require_number("width", width, 0, exclusive=True, otherwise=["auto"])
        if self._ways is None:
            raise ValueError("A model that was stored before version 0.5 has no trends. Fit again.")
        values = check_array(
            unwrapped(values, "values"),
            "csr",
            dtype=float,
            ensure_2d=False,
            input_name="values",
        )
        require_length(range(values.shape[0]), len(self._ways), "values")
        shape = values.shape[1:]
        times = np.asarray(self.pseudotime_)
        values = sp.csr_array(values) if sp.issparse(values) else values.reshape(len(values), -1)
        widths = WIDTHS if width == "auto" else np.array([width])
        found = [trend(times, way, values, widths) for way in self._ways.T]
        time, *parts = map(np.array, zip(*found, strict=True))
        mean, std, chosen = (part.reshape(part.shape[:-1] + shape) for part in parts)
        return Bunch(time=time, mean=mean, std=std, width=chosen)

    def stability(
        self,
        X: Data,
        *,
        sample_weight: Data | None = None,
        n_resamples: int = 20,
        n_jobs: int | None = None,
        verbose: int = 1,
    ) -> Bunch:
        """Refit on random four fifths of the training rows, and say how much the answers move.

        Each refit looks for the ends unaided, also where they were given. It finds an end if that
        end and one of its own are each other's likeliest fate.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, in the same order.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that ``fit`` was given.
        n_resamples : int, default=20
            The number of refits.
        n_jobs : int, default=None
            The number of refits that run at once, in joblib's processes. None runs one at a time,
            on the estimator's own threads.
        verbose : int, default=1
            0 hides the progress bar.

        Returns
        -------
        Bunch
            ``support`` is the share of the refits that find each end. ``std`` is the standard
            deviation over the refits of each entry of ``probabilities_``.
        """
        require_count("n_resamples", n_resamples, 2)
        self._read(X)
        rows = read_training_rows(clone(self), X, sample_weight, fitted_kernel(self.basis_))
        known = np.asarray(self.probabilities_)
        require_length(range(rows.n_rows), len(known), "X")
        some = evenly_spaced(len(known), 100)
        again = self._evaluate(Rows(rows.take(some)))[:, 1:]
        if np.nanmedian(np.abs(again - known[some]).max(axis=1)) > 0.01:
            raise ValueError("X must be the training rows, in the order in which fit saw them.")
        seeds = np.random.default_rng(draw_seed(self.random_state)).integers(
            2**31, size=n_resamples
        )
        refits = Parallel(n_jobs, return_as="generator")(
            delayed(self._refit)(rows, int(seed), 1 if n_jobs else self.n_jobs) for seed in seeds
        )
        with using_n_jobs(1, verbose):
            refits = progress(refits, "refits", len(seeds))
        return summarize(refits, known)

    def _refit(self, given: Rows, seed: int, n_jobs: int | None) -> tuple[Array, Array]:
        """Return which of the ends a subsample finds, and its chances of each at all rows."""
        roots = read_positions("root", self.root, given.n_rows)
        basis = self._new_basis(n_jobs)
        ends = read_terminals(self.terminals, roots, given.n_rows)
        named = [roots, *(ends if isinstance(ends, list) else self.terminals_[:, None])]
        is_kept = np.random.default_rng(seed).random(given.n_rows) < _SUBSAMPLE
        is_kept[[roots[0], *self.terminals_]] = True
        given = given.reweighted(given.counts * is_kept)
        rows, numbers = rows_for(basis, given, seed, np.concatenate(named))
        roots, *groups = (np.searchsorted(numbers, group) for group in named)
        count = ends if isinstance(ends, int) else None
        known = np.asarray(self.probabilities_)
        own = np.searchsorted(numbers, self.terminals_)
        chances = np.full(known.shape, np.nan)
        with blas.limit(1):
            branching, (found, _), _ = self._fit_ends(basis, rows, [roots], count, seed)
            fixed = groups if isinstance(ends, list) else None
            is_found, chances[numbers] = compare(branching, found, own, known[numbers], fixed)
        return is_found, chances

    def _read(self, X: Data) -> Rows:
        check_is_fitted(self)
        return read_new_rows(self, X, fitted_kernel(self.basis_))

    def _evaluate(self, rows: Rows) -> Any:
        spectrum = spectrum_of(self.basis_)
        strays = support_of(self.basis_).strays if spectrum.training.rows else None
        function = partial(
            _time_and_chances, spectrum.model, strays, self._pseudotime, self._fates, self._clock
        )
        return rows.map(function, 1 + len(self.terminals_))

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)


def _strays_and_tails(basis: Any, rows: Rows) -> tuple[Array, Array]:
    """Search only for the rows that the basis' graph lacks."""
    support = support_of(basis)
    if is_frozen(basis):
        return support.strays.among(rows.whole().X), np.zeros(rows.n_rows, dtype=bool)
    is_stray = support.strays.of_training_rows()
    if len(others := np.flatnonzero(support.graph.points.inverse_index < 0)):
        is_stray[others] = support.strays.among(rows.take(others))
    return is_stray, support.graph.points.at_rows(support.strays.is_tail)


def _time_and_chances(
    model: Model,
    strays: Strays | None,
    pseudotime: Pseudotime,
    fates: Fates,
    clock: Clock | None,
    X: Matrix,
) -> Array:
    psi = model.evaluate(X)[0]
    times = pseudotime.at(psi)
    chances = fates(psi)
    if strays is not None:
        times[strays.among(X)] = np.inf
    chances[np.isinf(times)] = np.nan
    return np.column_stack([times if clock is None else clock(times, chances), chances])
