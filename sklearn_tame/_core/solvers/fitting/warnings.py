"""What the user should be told about a fit. Each message names a cause and a remedy."""

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame._core.solvers.interface import Diagnostics
from sklearn_tame._core.solvers.model import EIGENVALUE_ROUNDING, NEARLY_ONE, Model
from sklearn_tame.exceptions import (
    DisconnectedGraphWarning,
    IsolatedRowsWarning,
    NarrowKernelWarning,
    ZeroColumnsWarning,
)

# Below this first eigenvalue, the kernel is several times as wide as the data.
_WIDE = 0.05
# Above this share of K(x, x) in the degrees, new points no longer resemble training points.
# Local scales give every row the same share, which then only slows the walk, so they allow more.
_SELF_SHARE = 0.45
_EVEN_SELF_SHARE = 0.8


def accuracy_warnings(model: Model, diagnostics: Diagnostics, tol: float) -> Iterator[Warning]:
    if diagnostics.error <= tol:
        return
    remedy = "remove outliers, lower n_components, or raise tol"
    if model.kernel.has_bandwidth:
        # A kernel that is already wide is hard for its tiny eigenvalues, and not for its detail.
        is_wide = model.eigenvalues.max(initial=0) < _WIDE
        remedy = f"use a {'smaller' if is_wide else 'larger'} bandwidth, {remedy}"
    if diagnostics.solver != "exact":
        remedy += ". solver='exact' always has the answer, but can be slow"
    yield ConvergenceWarning(
        f"The {diagnostics.solver} solver stopped at an estimated error of "
        f"{diagnostics.error:.2g}, above tol={tol:g}. To do better, {remedy}."
    )


def spectrum_warnings(model: Model, diagnostics: Diagnostics) -> Iterator[Warning]:
    kernel = model.kernel
    eigenvalues = model.eigenvalues
    widen = model.how_to_join
    if diagnostics.n_pieces > 1:
        yield DisconnectedGraphWarning(
            f"The graph is not connected: it has {diagnostics.n_pieces:,} pieces, and the leading "
            f"columns only tell them apart. {widen}, remove outliers, or fit each piece alone."
        )
    elif (np.abs(1 - eigenvalues) < NEARLY_ONE).any():
        yield DisconnectedGraphWarning(
            "The graph is barely connected, and the leading columns only tell its parts apart. "
            f"{widen}, or remove outliers."
        )
    if diagnostics.min_degree == 0:
        yield isolated_rows_warning()
    n_zero = int((eigenvalues <= EIGENVALUE_ROUNDING).sum())
    if n_zero:
        causes = "the data have too few distinct rows, or the kernel is indefinite or of low rank"
        if kernel.has_bandwidth:
            causes += ", or the bandwidth is far too large"
        yield ZeroColumnsWarning(
            f"The last {n_zero} columns are zero, because their eigenvalues are not above "
            f"{EIGENVALUE_ROUNDING:g}: {causes}. Lower n_components."
        )
    if is_too_narrow(model, diagnostics):
        yield NarrowKernelWarning(
            f"The kernel is too narrow: K(x, x) makes up {diagnostics.self_share:.0%} of a "
            "training point's degree and none of a new point's, so transform will place new "
            f"points badly. {widen}."
        )


def is_too_narrow(model: Model, diagnostics: Diagnostics) -> bool:
    is_even = model.kernel.scale_rank and model.kernel.n_neighbors
    return diagnostics.self_share > (_EVEN_SELF_SHARE if is_even else _SELF_SHARE)


def isolated_rows_warning() -> Warning:
    return IsolatedRowsWarning(
        "Some rows are connected to no training point, because their kernel row is all zero. "
        "They are embedded at 0. Give each at least one neighbor."
    )
