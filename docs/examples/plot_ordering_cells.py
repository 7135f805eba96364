"""
Branches and fates, from a matrix of cells
==========================================

Simulated cells develop from one root and split twice, and their genes are counted with noise.
``DiffusionTrajectory`` finds the four ends, and gives each cell a time and a chance of each end.
Refits on subsamples say how sure each end is, and a trend follows a gene along the way to each.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

from sklearn_tame import DiffusionLayout, DiffusionTrajectory
from sklearn_tame.datasets import make_lineage
from sklearn_tame.plotting import EmbeddingDisplay, TrendDisplay

states, time, _ = make_lineage(2000, n_splits=2, random_state=0)
generator = np.random.default_rng(0)
programs = states @ generator.normal(size=(states.shape[1], 400))
counts = generator.poisson(3 * np.exp(0.8 * programs / programs.std()))

# %%
# The usual preparation takes logarithms, and then principal components.

expression = np.log1p(counts)
cells = PCA(20, random_state=0).fit_transform(expression)
trajectory = DiffusionTrajectory(root=time.argmin()).fit(cells)
stability = trajectory.stability(cells, n_resamples=10, verbose=0)

# %%
# One call gives the trends of all genes. We draw the one that differs most between the ends.
# In the middle, a cell's color mixes the ends' colors by its chances.

gene = trajectory.trends(expression).mean[:, -1].std(axis=0).argmax()
layout = DiffusionLayout(attraction=12).fit(cells)

_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
EmbeddingDisplay.from_estimator(layout, color=trajectory.pseudotime_, ax=left)
left.set_title("Pseudotime")

palette = np.array(plt.get_cmap("tab10").colors[: len(trajectory.terminals_)])
middle.scatter(*layout.embedding_.T, c=trajectory.probabilities_ @ palette, s=8, linewidth=0)
for end, row in enumerate(trajectory.terminals_):
    label = f"end {end}: {stability.support[end]:.0%}"
    middle.scatter(
        *layout.embedding_[row], color=palette[end], marker="*", s=200, ec="k", label=label
    )
middle.legend(title="found in the refits")
middle.set_title(f"Fate, give or take {np.nanmean(stability.std):.2f}")

TrendDisplay.from_estimator(trajectory, expression[:, gene], ax=right)
right.set(title=f"Gene {gene}", ylabel="log count")
plt.show()
