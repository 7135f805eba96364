"""
Denoising, and spotting strangers
=================================

A round trip through the embedding takes the noise out of new digits. It also turns pure noise into
something like a digit, so ask ``score_samples`` whether a row belongs.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_tame import TameDiffusionMap

digits, generator = load_digits().data, np.random.default_rng(0)
fitted = TameDiffusionMap(30).fit(digits[300:])
noisy, strangers = generator.normal(digits[:300], 3), generator.uniform(0, 16, (300, 64))
shown = np.vstack([noisy[:7], strangers[:1]])
restored = fitted.inverse_transform(fitted.transform(shown))

_, (top, bottom) = plt.subplots(2, 1, figsize=(7, 4.8), layout="constrained")
images = np.block([list(rows.reshape(-1, 8, 8)) for rows in (shown, restored)])
top.imshow(images, cmap="gray_r", vmin=0, vmax=16)
top.set(title="Seven noisy digits and a stranger, and their round trips", xticks=[], yticks=[])
for label, rows in {
    "new digits": digits[:300],
    "with noise": noisy,
    "strangers": strangers,
}.items():
    bottom.hist(fitted.score_samples(rows), np.linspace(-1.1, 0.1, 70), alpha=0.7, label=label)
bottom.set(xlabel="score_samples", ylabel="rows")
bottom.legend()
plt.show()
