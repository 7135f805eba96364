"""
Branches and fates, for new cells too
=====================================

Simulated cells develop from one root, and split twice. ``DiffusionTrajectory`` finds the four ends,
and gives each cell a time and a chance of each end. Its color on the right mixes the ends' colors
by those chances. More ``attraction`` keeps the branches in one piece.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tame import DiffusionLayout, DiffusionTrajectory
from sklearn_tame.datasets import make_lineage
from sklearn_tame.plotting import EmbeddingDisplay

X, time, _ = make_lineage(3060, n_splits=2, random_state=0)
cells, new_cells = X[:3000], X[3000:]
trajectory = DiffusionTrajectory(root=time[:3000].argmin()).fit(cells)
layout = DiffusionLayout(attraction=20).fit(cells)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
times = {"color": trajectory.pseudotime_, "new_color": trajectory.pseudotime(new_cells)}
display = EmbeddingDisplay.from_estimator(layout, new_cells, **times, ax=left)
plt.colorbar(display.scatter_)
left.set_title("Pseudotime")

palette = np.array(plt.get_cmap("tab10").colors[: len(trajectory.terminals_)])
old, new = layout.embedding_, layout.transform(new_cells)
right.scatter(*old.T, c=trajectory.probabilities_ @ palette, s=8, linewidth=0)
right.scatter(*new.T, c=trajectory.predict_proba(new_cells) @ palette, marker="^", edgecolor="k")
right.scatter(*old[trajectory.terminals_].T, c="black", marker="*", s=120, label="ends found")
right.set_title("Fate")
right.legend()
plt.show()
