"""
Distances along a shape
=======================

A geodesic is the shortest path that stays on a surface. Here the points lie on a ring, and the
bands show equal steps of distance from the red point. Paths must go around the hole, which
straight lines do not.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tame import PointCloudLaplacian

around, across = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 40_000))
radius = 2 + 0.8 * np.cos(across)
X = np.column_stack([radius * np.cos(around), radius * np.sin(around), 0.8 * np.sin(across)])
source = np.linalg.norm(X - [-2, 0, 0.8], axis=1).argmin()

panels = {
    "straight distance": np.linalg.norm(X - X[source], axis=1),
    "geodesic distance": PointCloudLaplacian().fit(X).geodesic_distance(source),
}
_, axes = plt.subplots(1, 2, figsize=(8.5, 3.8), layout="constrained")
is_seen = X[:, 2] > 0  # from above
for ax, (title, values) in zip(axes, panels.items(), strict=True):
    colors = {"cmap": plt.get_cmap("viridis", 14), "vmin": 0, "vmax": 7}
    dots = ax.scatter(*X[is_seen, :2].T, c=values[is_seen], s=12, linewidth=0, **colors)
    ax.scatter(*X[source, :2], color="red")
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
plt.colorbar(dots, ax=axes)
plt.show()
