"""
A grid search over a pipeline
=============================

``SupervisedDiffusionMap`` is a step like PCA, and the pipeline hands it the labels. The search
compares the two at several numbers of columns. The picture shows only rows that the fit has not
seen, because training rows look better separated.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sklearn_tame import SupervisedDiffusionMap
from sklearn_tame.plotting import EmbeddingDisplay

X, y = load_digits(return_X_y=True)
X_train, X_new, y_train, y_new = train_test_split(X, y, train_size=900, random_state=0)

steps, widths = [PCA(whiten=True), SupervisedDiffusionMap()], [2, 4, 9]
pipeline = Pipeline([("embed", "passthrough"), ("classify", LogisticRegression(max_iter=1000))])
search = GridSearchCV(pipeline, {"embed": steps, "embed__n_components": widths}, cv=3)
search.fit(X_train, y_train)
print(f"{search.best_estimator_['embed']}: {search.score(X_new, y_new):.1%} on new rows")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for step, scores in zip(steps, search.cv_results_["mean_test_score"].reshape(2, -1), strict=True):
    left.plot(widths, scores, "o-", label=type(step).__name__)
left.set(xlabel="columns", ylabel="cross-validated accuracy", xticks=widths)
left.legend()
picture = SupervisedDiffusionMap(2).fit(X_train, y_train).transform(X_new)
EmbeddingDisplay(picture, color=y_new).plot(right, s=10)
right.set_title("New rows, in two columns")
plt.show()
