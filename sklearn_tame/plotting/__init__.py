"""Displays, in scikit-learn's convention. They need matplotlib, which is the extra ``plot``."""

from sklearn_tame.plotting._bandwidth import BandwidthDisplay
from sklearn_tame.plotting._embedding import EmbeddingDisplay
from sklearn_tame.plotting._spectrum import SpectrumDisplay
from sklearn_tame.plotting._trends import TrendDisplay

__all__ = ["BandwidthDisplay", "EmbeddingDisplay", "SpectrumDisplay", "TrendDisplay"]
