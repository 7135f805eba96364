"""
Every patch of a photograph
===========================

We embed all 266,914 gray 7 x 7 patches of a photograph, and draw each eigenfunction as an image.
The first follows brightness, and later ones find edges. The photograph is scikit-learn's
``china.jpg``, by danielbuechele, under CC BY 2.0.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_tame import TameDiffusionMap

image = load_sample_image("china.jpg").mean(axis=2) / 255
patches = extract_patches_2d(image, (7, 7)).reshape(-1, 49)
fitted = TameDiffusionMap(5).fit(patches)
print(f"solver {fitted.solver_}, estimated error {fitted.approximation_error_:.1%}")

_, axes = plt.subplots(2, 3, figsize=(10, 4.8), layout="constrained")
axes[0, 0].imshow(image, cmap="gray")
axes[0, 0].set(title="photograph", xticks=[], yticks=[])
for k, ax in enumerate(axes.flat[1:]):
    values = fitted.embedding_[:, k].reshape(image.shape[0] - 6, -1)
    limit = np.quantile(abs(values), 0.99)
    ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set(title=f"component {k}", xticks=[], yticks=[])
plt.show()
