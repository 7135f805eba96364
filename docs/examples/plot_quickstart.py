"""
Quick start: a picture of digits, with new rows
===============================================

``DiffusionLayout`` draws images of digits with no labels, and then places images that it has not
seen. The accuracy is that of five neighbors in the picture, on the new rows.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from sklearn_tame import DiffusionLayout
from sklearn_tame.plotting import EmbeddingDisplay

X, y = load_digits(return_X_y=True)
X_train, X_new, y_train, y_new = train_test_split(X, y, test_size=150, random_state=0)

_, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
for ax, step in zip(axes, [PCA(2), DiffusionLayout(2)], strict=True):
    old, new = step.fit_transform(X_train), step.transform(X_new)
    accuracy = KNeighborsClassifier().fit(old, y_train).score(new, y_new)
    EmbeddingDisplay(old, new_embedding=new, color=y_train, new_color=y_new).plot(ax, s=8)
    ax.set_title(f"{type(step).__name__}: held-out accuracy {accuracy:.0%}")
    print(ax.get_title())

plt.savefig("quickstart.png", dpi=150)
print("saved quickstart.png")
