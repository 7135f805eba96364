"""
A classifier from a handful of labels
=====================================

With one to eight labels for each digit, the unlabeled images do most of the work: they define
the basis in which a smooth function is sought.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from sklearn_tame import ManifoldClassifier

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=400, random_state=0)
classifier = ManifoldClassifier(unlabeled=-1)

counts, ours, nearest = [1, 2, 4, 8], [], []
for count in counts:
    known = np.concatenate([np.flatnonzero(y == digit)[:count] for digit in range(10)])
    few = np.full(len(y), -1)
    few[known] = y[known]
    ours.append(classifier.fit(X, few).score(X_test, y_test))
    nearest.append(KNeighborsClassifier(1).fit(X[known], y[known]).score(X_test, y_test))

_, ax = plt.subplots(layout="constrained")
ax.plot(counts, ours, "o-", label="ManifoldClassifier")
ax.plot(counts, nearest, "s-", label="nearest labeled image")
ax.set(xlabel="labels for each digit", ylabel="accuracy on new images", xticks=counts)
ax.legend()
plt.show()
