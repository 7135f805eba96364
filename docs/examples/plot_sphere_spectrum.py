"""
The sphere's spectrum under uneven sampling
===========================================

One pole holds nine times as many points as the other. The default operator still finds the
eigenvalues l (l + 1), each 2 l + 1 times. The unnormalized one sees the density instead.
"""

import matplotlib.pyplot as plt

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_sphere, true_spectrum
from sklearn_tame.plotting import SpectrumDisplay

X = make_sphere(50_000, tilt=0.8, random_state=0)

_, ax = plt.subplots(layout="constrained")
ax.plot(true_spectrum("sphere", 24), "_", color="black", markersize=14, label="true")
for operator in ("laplace_beltrami", "unnormalized"):
    fitted = PointCloudLaplacian(24, operator=operator).fit(X)
    SpectrumDisplay.from_estimator(fitted, ax=ax, label=operator)
print(f"dimension {fitted.intrinsic_dim_}, area {fitted.volume_:.2f} (4 pi is 12.57)")
ax.legend()
plt.show()
