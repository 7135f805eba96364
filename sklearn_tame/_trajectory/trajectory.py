"""The estimator of ends and fates."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.pseudotime import (
    ORDER_PAIRS,
    Pseudotime,
    fit_pseudotime,
    read_positions,
)
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.model import Model
from sklearn_tame._core.reading.inputs import read_new_rows, read_training_rows
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix
from sklearn_tame._core.runtime.parameters import draw_seed
from sklearn_tame._core.runtime.threads import Workers, blas
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    is_frozen,
    kernel_of,
    rows_for,
    spectrum_of,
    support_of,
    unfrozen,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._trajectory.branching import Branching, Ends, within_reach
from sklearn_tame._trajectory.fates import Fates
from sklearn_tame._trajectory.terminals import read_terminals
from sklearn_tame.exceptions import DisconnectedGraphWarning

# The default basis grows until it has this many pairs for each end, or that many in all.
_PAIRS_PER_END, _MOST_PAIRS = 2, 100


class DiffusionTrajectory(StoredEstimator):
    """The ends of a branching process, and any row's chance of reaching each.

    Pseudotime is the distance from the nearest root along the data, from 0 to 1. An end is the tip
    of a branch. The chances come from random walks between each row and the ends. An end has chance
    1 of itself, and the number of rows on a branch does not make it likelier.

    Rows that no chain of neighbors joins to a root, and rows far from all training rows, get a
    pseudotime of ``inf``, chances of NaN and the prediction -1. ``fit`` warns of them.

    Parameters
    ----------
    root : int, array-like of int, or mask
        The positions of the training rows at which the process starts. Each is a start.
    terminals : int, array-like of int, or list of groups, default=None
        The ends: the position of one training row for each, or for each a group of positions or a
        mask. An int finds that many, or all that the data show if those are fewer. None finds
        those whose firmness is at least 1.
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
    firmness_ : ndarray of shape (n_terminals,)
        How far each end stands out from the fork before it, by its branch's length and rows. An end
        below about 1.5 may be missed in another sample. Given ends have NaN.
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
    _fitted: ClassVar[dict[str, type | None]] = {"_pseudotime": Pseudotime, "_fates": Fates}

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
        seed, workers = draw_seed(self.random_state), Workers.from_n_jobs(self.n_jobs)
        default = TameDiffusionMap(kernel="nearest_neighbors", t=0, n_jobs=self.n_jobs)
        basis = clone_basis(self.basis, default)
        given = read_training_rows(self, X, sample_weight, kernel_of(basis))
        roots = read_positions("root", self.root, given.n_rows)
        ends = read_terminals(self.terminals, roots, given.n_rows)
        named = [roots, *ends] if isinstance(ends, list) else [roots]
        rows, numbers = rows_for(basis, given, seed, workers, np.concatenate(named))
        named = [np.searchsorted(numbers, group) for group in named]
        count = len(ends) if isinstance(ends, list) else ends
        with blas.limit(1):
            branching, (groups, firmness), found = self._fit_ends(basis, rows, named, count, seed)
            self._fates = branching.fates(groups)
        times = branching.times
        self.terminals_ = numbers[[group[times[group].argmax()] for group in groups]]
        self.firmness_, self.n_samples_fit_ = firmness, rows.n_positive
        self._pseudotime, self.basis_ = branching.pseudotime, unfrozen(basis)
        if len(numbers) < given.n_rows:
            values = self._evaluate(given)
            self.pseudotime_, self.probabilities_ = values[:, 0], values[:, 1:]
        else:
            self.pseudotime_, self.probabilities_ = times, branching.chances(self._fates)
        if n_apart := int(np.isinf(times).sum()):
            found.append(
                DisconnectedGraphWarning(
                    f"The root cannot reach {n_apart:,} training rows, which get a pseudotime of "
                    "inf and chances of NaN. They are outliers, or a lineage that needs a root of "
                    "its own, or a basis with a larger n_neighbors."
                )
            )
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        return self

    def _fit_ends(
        self, basis: Any, rows: Rows, named: list[Array], count: int | None, seed: int
    ) -> tuple[Branching, Ends, list[Warning]]:
        """Fit the basis. The default one grows while it has too few pairs for the ends."""
        most = int(np.clip(max(rows.n_positive, rows.total_weight) - 1, 1, _MOST_PAIRS))
        n_pairs = min(max(ORDER_PAIRS, _PAIRS_PER_END * (count or 0)), most)
        while True:
            if self.basis is None:
                basis.set_params(n_components=n_pairs)
            found = fit_basis(basis, rows, self)
            spectrum = spectrum_of(basis, rows)
            pseudotime, _, doubts = fit_pseudotime(spectrum, named[0])
            pseudotime = within_reach(spectrum, pseudotime, named[0])
            is_outlier = _stray_rows(basis, rows, spectrum.workers)
            branching = Branching(spectrum, pseudotime, is_outlier, named, seed)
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
            A position in ``terminals_``, or -1 if the root cannot reach the row.
        """
        chances = self.predict_proba(X)
        return np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))

    def _read(self, X: Data) -> Rows:
        check_is_fitted(self)
        return read_new_rows(self, X, spectrum_of(self.basis_).model.kernel)

    def _evaluate(self, rows: Rows) -> Any:
        spectrum = spectrum_of(self.basis_)
        strays = support_of(self.basis_).strays if spectrum.training.rows else None
        function = partial(_time_and_chances, spectrum.model, strays, self._pseudotime, self._fates)
        return rows.map(function, 1 + len(self.terminals_), spectrum.workers)

    def __sklearn_is_fitted__(self) -> bool:
        return "terminals_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)


def _stray_rows(basis: Any, rows: Rows, workers: Workers) -> Array:
    """Search only for the rows that the basis' graph lacks."""
    support = support_of(basis)
    if is_frozen(basis):
        return support.strays.among(rows.whole().X, workers)
    is_stray = support.strays.of_training_rows(workers)
    if len(others := np.flatnonzero(support.graph.points.place < 0)):
        is_stray[others] = support.strays.among(rows.take(others), workers)
    return is_stray


def _time_and_chances(
    model: Model,
    strays: Strays | None,
    pseudotime: Pseudotime,
    fates: Fates,
    X: Matrix,
    workers: Workers,
) -> Array:
    psi = model.evaluate(X, workers)[0]
    times, chances = pseudotime.at(psi, workers), fates(psi, workers)
    if strays is not None:
        times[strays.among(X, workers)] = np.inf
    chances[np.isinf(times)] = np.nan
    return np.column_stack([times, chances])
