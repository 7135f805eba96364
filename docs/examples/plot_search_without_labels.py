"""
A search without labels
=======================

``score`` asks whether held-out points keep their geometry, so ``GridSearchCV`` needs no ``y``.
A narrow kernel breaks the roll apart, and a wide one joins its sheets.
"""

import warnings

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll
from sklearn.model_selection import GridSearchCV

from sklearn_tame import TameDiffusionMap
from sklearn_tame.exceptions import TameWarning
from sklearn_tame.plotting import BandwidthDisplay, EmbeddingDisplay

# The narrowest kernels are meant to fail.
warnings.simplefilter("ignore", TameWarning)

X, position = make_swiss_roll(1400, noise=0.1, random_state=0)
estimator = TameDiffusionMap(normalization="random_walk")
search = GridSearchCV(estimator, {"bandwidth": [0.3, 1.0, 3.0], "t": [1, 100]}, cv=3).fit(X)
print(search.best_params_)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
BandwidthDisplay.from_estimator(estimator, X, ax=left)
EmbeddingDisplay.from_estimator(search.best_estimator_, color=position, ax=right)
right.set_title("The best embedding")
plt.show()
