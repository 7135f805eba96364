"""
A shape's eigenfunctions and heat kernel signature
==================================================

The Voronoi Laplacian finds a surface's modes of vibration from random points on it. The heat kernel
signature, sum_k exp(-mu_k time) psi_k(x)^2, is the heat that remains at a point after it was put
there. It is high at the tips of the limbs, and does not change when a shape bends.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_sphere

directions = make_sphere(30_000, random_state=0)
angles = np.radians([0, 80, 150, 215, 285])
limbs = np.exp(14 * (directions[:, :2] @ [np.cos(angles), np.sin(angles)] - 1))
X = directions * (1 + limbs @ [1.6, 1.0, 1.3, 0.8, 1.1])[:, None] * [1, 1, 0.6]

fitted = PointCloudLaplacian(60).fit(X)
psi, mu = fitted.embedding_, fitted.eigenvalues_
signature = 1 + psi**2 @ np.exp(-mu * 5 / mu[-1])  # by then, the pairs left out have decayed

panels = {f"eigenfunction {k}": psi[:, k] for k in (0, 3, 14)} | {"signature": signature}
_, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
order = np.argsort(X[:, 2])  # seen from above
for ax, (title, values) in zip(axes, panels.items(), strict=True):
    colors = {"cmap": "viridis"} if title == "signature" else {"cmap": "coolwarm"}
    ax.scatter(*X[order, :2].T, c=values[order], s=9, linewidth=0, **colors)
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
plt.show()
