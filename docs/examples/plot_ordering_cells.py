"""
Ordering cells, and mapping new ones
====================================

Simulated cells develop from one root and split into two fates. ``pseudotime`` orders them, and
gives new cells a time on the same scale.
"""

import matplotlib.pyplot as plt

from sklearn_tame import TameDiffusionMap
from sklearn_tame.datasets import make_lineage
from sklearn_tame.plotting import EmbeddingDisplay

X, time, _ = make_lineage(2100, random_state=0)
cells, new_cells = X[:2000], X[2000:]
fitted = TameDiffusionMap(10, kernel="nearest_neighbors", normalization="random_walk").fit(cells)
root = time[:2000].argmin()
order, new_order = fitted.pseudotime(root), fitted.pseudotime(root, new_cells)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
EmbeddingDisplay.from_estimator(fitted, new_cells, color=order, new_color=new_order, ax=left)
left.set_title("Colored by pseudotime")
right.scatter(time[2000:], new_order, s=12)
right.set(title="New cells", xlabel="true time", ylabel="pseudotime")
plt.show()
