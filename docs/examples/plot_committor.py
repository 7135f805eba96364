"""
A committor from a biased sample
================================

A particle diffuses in a landscape with two wells. The committor is its chance of reaching the right
well before the left one. A simulation at equilibrium would hardly visit the barrier, so these
points are drawn evenly, and ``density`` gives the equilibrium. This landscape has an exact answer.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tame import PointCloudLaplacian

X = np.random.default_rng(0).uniform([-1.5, -1], [1.5, 1], (6000, 2))
x, y = X.T
energy = 4 * (x**2 - 1) ** 2 + 2 * y**2
fixed = np.where(x < -1, 0, np.where(x > 1, 1, np.nan))
committor = PointCloudLaplacian().fit(X, density=np.exp(-energy)).solve(fixed=fixed)

grid = np.linspace(-1, 1, 400)
exact = np.cumsum(np.exp(4 * (grid**2 - 1) ** 2))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
plt.colorbar(left.scatter(x, y, c=committor, s=14, linewidth=0, cmap="coolwarm"), label="committor")
left.tricontour(x, y, energy, levels=6, colors="black", linewidths=0.5)
left.set(title="on the contours of the energy", xlabel="x", ylabel="y", aspect="equal")
right.scatter(x, committor, s=6, label="from the points")
right.plot(grid, exact / exact[-1], color="black", linewidth=1, label="exact")
right.set(xlabel="x", ylabel="committor")
right.legend()
plt.show()
