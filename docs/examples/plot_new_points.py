"""
New points on a swiss roll
==========================

The default bandwidth unrolls the roll, and ``select="independent"`` finds the column that runs
across it. ``transform`` then puts new points in their places, by the same formula that gives the
training points theirs.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.plotting import EmbeddingDisplay

X, position = make_swiss_roll(100_000, noise=0.1, random_state=0)
X_new, new_position = make_swiss_roll(60, noise=0.1, random_state=1)
fitted = PointCloudLaplacian(select="independent").fit(X)

figure = plt.figure(figsize=(9, 3.4), layout="constrained")
rolled = figure.add_subplot(1, 3, 1, projection="3d")
rolled.scatter(*X[:15_000, [0, 2, 1]].T, c=position[:15_000], s=2)
rolled.view_init(55, -70)
rolled.set(title="100,000 points", xticks=[], yticks=[], zticks=[])
display = EmbeddingDisplay.from_estimator(
    fitted, X_new, color=position, new_color=new_position, ax=figure.add_subplot(1, 3, (2, 3))
)
display.ax_.set_title("Unrolled with the default bandwidth")
plt.show()
