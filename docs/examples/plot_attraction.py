"""
From clusters to the diffusion map
==================================

More ``attraction`` pulls the picture together. The classes first tighten. In the end the most
distinct ones take all the room, as they do in the leading eigenfunctions.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from sklearn_tame import DiffusionLayout, TameDiffusionMap
from sklearn_tame.plotting import EmbeddingDisplay

X, y = load_digits(return_X_y=True)
steps = {f"attraction={value}": DiffusionLayout(attraction=value) for value in (1, 4, 30, 150)}
steps["diffusion map"] = TameDiffusionMap(kernel="nearest_neighbors", normalization="random_walk")

_, axes = plt.subplots(1, len(steps), figsize=(12, 2.7), layout="constrained")
for ax, (title, step) in zip(axes, steps.items(), strict=True):
    EmbeddingDisplay.from_estimator(step.fit(X), color=y, ax=ax, s=4)
    ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
plt.show()
