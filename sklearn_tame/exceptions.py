"""The warnings of this package, so that a program can filter them by class.

A solver that stops above ``tol`` warns with scikit-learn's own ``ConvergenceWarning``.
"""

__all__ = [
    "AlignmentWarning",
    "ClusterCountWarning",
    "DisconnectedGraphWarning",
    "IsolatedRowsWarning",
    "LabelWarning",
    "LocalizationWarning",
    "NarrowKernelWarning",
    "PrecomputedInputWarning",
    "PseudotimeWarning",
    "TameWarning",
    "UnresolvedSpectrumWarning",
    "ZeroColumnsWarning",
]


class TameWarning(UserWarning):
    """The base class of this package's warnings."""


class DisconnectedGraphWarning(TameWarning):
    """The rows fall into pieces that the kernel joins barely, or not at all."""


class LocalizationWarning(TameWarning):
    """A column lives on a few rows, and says little about the others."""


class NarrowKernelWarning(TameWarning):
    """The kernel is so narrow that new rows will be placed badly."""


class ZeroColumnsWarning(TameWarning):
    """The kernel has fewer positive eigenvalues than there are columns."""


class IsolatedRowsWarning(TameWarning):
    """The kernel is zero between some row and every training row."""


class PrecomputedInputWarning(TameWarning):
    """A precomputed matrix does not seem to mean what it is taken for."""


class PseudotimeWarning(TameWarning):
    """The fitted pairs may not give a sound order."""


class ClusterCountWarning(TameWarning):
    """The spectrum does not support the number of clusters."""


class LabelWarning(TameWarning):
    """The labels seem to be misread, or cannot be predicted from the rows."""


class AlignmentWarning(TameWarning):
    """A reference does not match the embedding, or holds a chain of earlier models."""


class UnresolvedSpectrumWarning(TameWarning):
    """There are too few rows, for their dimension, to tell the Laplacian's eigenvalues."""
