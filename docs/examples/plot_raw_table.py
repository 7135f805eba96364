"""
From a raw table to a model, a picture and the importances
==========================================================

Three kinds of wine are described by measurements in unlike units. We blank a tenth of the cells,
turn one column into words, and add two columns that mean nothing. The frame goes in as it is.
The fit has seen the training rows, so they fall on one dot for each class. Judge by the new ones.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_tame import SupervisedDiffusionMap
from sklearn_tame.plotting import EmbeddingDisplay

generator, wine = np.random.default_rng(0), load_wine(as_frame=True)
frame = wine.data.mask(generator.random(wine.data.shape) < 0.1)
frame["color_intensity"] = pd.qcut(frame["color_intensity"], 3, ["pale", "medium", "deep"])
frame["shelf"] = generator.choice(["top", "middle", "bottom"], len(frame))
frame["bottles"] = generator.integers(100, 90_000, len(frame))
y = wine.target_names[wine.target]

old, new, y_old, y_new = train_test_split(frame, y, random_state=0)
model = make_pipeline(SupervisedDiffusionMap(), LogisticRegression()).fit(old, y_old)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
EmbeddingDisplay.from_estimator(model[0], new, color=y_old, new_color=y_new, ax=left)
left.set_title(f"accuracy on new rows: {model.score(new, y_new):.2f}")
pd.Series(model[0].feature_importances_, frame.columns).sort_values().plot.barh(ax=right)
right.set_xlabel("importance")
plt.show()
