"""
Quick start
===========

Tune the bandwidth and ``t`` in a pipeline, and embed images of digits that the fit has not seen.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from sklearn_tame import TameDiffusionMap
from sklearn_tame.plotting import EmbeddingDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=300, random_state=0)

pipeline = Pipeline([("map", TameDiffusionMap(20)), ("vote", KNeighborsClassifier())])
grid = {"map__bandwidth": [15.0, 30.0, "auto"], "map__t": [0.5, 1, 2]}
search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)
accuracy = search.score(X_test, y_test)
print(f"best settings: {search.best_params_}")
print(f"held-out accuracy: {accuracy:.3f}")

display = EmbeddingDisplay.from_estimator(
    search.best_estimator_["map"], X_test, color=y_train, new_color=y_test
)
display.ax_.set_title(f"Digits, in 2 of 20 components: held-out accuracy {accuracy:.1%}")
plt.savefig("quickstart.png", dpi=150)
print("saved quickstart.png")
