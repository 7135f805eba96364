"""
Clustering new rows
===================

``DiffusionClustering`` counts the groups from the spectrum. Unlike ``SpectralClustering`` it has a
``predict``, here on every point of a grid. Where ``score_samples`` is low, the grid is left blank.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles, make_moons

from sklearn_tame import DiffusionClustering

rings = make_circles(800, noise=0.04, factor=0.45, random_state=0)[0]
moons = make_moons(800, noise=0.05, random_state=0)[0] + [2.6, -0.25]
X = np.vstack([rings, moons])
fitted = DiffusionClustering("auto").fit(X)

grid = np.stack(np.meshgrid(np.linspace(-1.5, 5.1, 220), np.linspace(-1.5, 1.5, 100)), axis=-1)
rows = grid.reshape(-1, 2)
labels = np.where(fitted.basis_.score_samples(rows) > -1, fitted.predict(rows), np.nan)

_, ax = plt.subplots(figsize=(8, 3.9), layout="constrained")
colors = {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
ax.pcolormesh(grid[..., 0], grid[..., 1], labels.reshape(grid.shape[:2]), alpha=0.3, **colors)
ax.scatter(*X.T, c=fitted.labels_, s=4, **colors)
ax.set(title=f"{fitted.n_clusters_} clusters found", aspect="equal")
plt.show()
