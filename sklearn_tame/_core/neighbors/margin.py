"""How far a search looks beyond the k-th neighbor, so that ties fall on one side."""

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.records import record

# The k-th neighbor sits exactly on the cut. This margin keeps rounding from deciding its side.
TIE_FACTOR = 1 + 1e-9


@record
class Margin:
    """How far a cut lies beyond the k-th neighbor: by a factor, and by at most a distance."""

    factor: float = TIE_FACTOR
    most: float = np.inf

    def __call__(self, distances: Array) -> Array:
        return distances + np.minimum(np.abs(distances) * (self.factor - 1), self.most)

    @property
    def is_taper(self) -> bool:
        """Whether K falls to 0 within the margin, and so is continuous."""
        return self.factor > TIE_FACTOR

    def log_cut(self, distances: Array, cuts: Array) -> Array:
        """Return the logarithm of a factor: 1 up to the k-th neighbor, and 0 past the cut."""
        left = (distances <= cuts).astype(float)
        if self.is_taper:
            margins = np.minimum(cuts * (1 - 1 / self.factor), self.most)
            fading = (cuts - distances < margins) & (distances < cuts + margins)
            left[fading] *= (cuts - distances)[fading] / margins[fading]
        return np.log(left, out=np.full_like(left, -np.inf), where=left > 0)


TIES_ONLY = Margin()


# This share of the cut is far more than rounding, and adds few edges.
TAPER = Margin(1.005)
