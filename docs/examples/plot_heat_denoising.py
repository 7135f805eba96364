"""
Denoising by heat flow
======================

Heat flows along the data, so it averages each noisy image with its true neighbors. Here every
pixel is a function on the cloud of digit images. A short time removes noise, and a long one
leaves only the mean.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_tame import PointCloudLaplacian

clean = load_digits().data
noisy = clean + np.random.default_rng(0).normal(0, 4, clean.shape)
cloud = PointCloudLaplacian(bandwidth=17.0).fit(noisy)

rows = {"clean": clean, "noisy": noisy}
rows |= {f"time {steps} t": cloud.heat(noisy, steps * cloud.t_) for steps in (1, 2, 30)}

_, axes = plt.subplots(len(rows), figsize=(8, 5), layout="constrained")
for ax, (name, images) in zip(axes, rows.items(), strict=True):
    ax.imshow(np.hstack(images[10:20].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=16)
    ax.set(xticks=[], yticks=[])
    error = np.sqrt(np.mean((images - clean) ** 2))
    ax.set_ylabel(f"{name}\nerror {error:.1f}", rotation=0, ha="right", va="center")
plt.show()
