"""
The slow coordinate of a simulation, and its rate
=================================================

Particles diffuse in eight dimensions. Along one hidden axis they cross a barrier between two wells,
which is rare, and along the others they rattle quickly. From their positions alone, with no times,
the Laplacian gives the slow coordinate, the rate at which the wells mix, and the committor, which
is the chance of reaching the right well before the left one.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import eigh_tridiagonal

from sklearn_tame import PointCloudLaplacian

generator = np.random.default_rng(0)
slow, step = generator.choice([-1.0, 1.0], 6000), 0.002
for _ in range(1500):  # Langevin's equation, in the energy 2.5 (x^2 - 1)^2
    slow += -10 * slow * (slow**2 - 1) * step + generator.normal(0, np.sqrt(2 * step), len(slow))
fast = generator.normal(0, 0.4, (len(slow), 7))
X = np.c_[slow, fast] @ np.linalg.qr(generator.normal(size=(8, 8)))[0]

# %%
# The rows are at equilibrium, so ``operator="weighted"`` is the generator of their motion.
laplacian = PointCloudLaplacian(1, operator="weighted").fit(X)
committor = laplacian.solve(fixed=np.where(slow < -0.8, 0, np.where(slow > 0.8, 1, np.nan)))

# %%
# Along the hidden axis alone, finite differences give the true rate and the true committor.
line, spacing = np.linspace(-2, 2, 801, retstep=True)
density = np.exp(-2.5 * (line**2 - 1) ** 2)
flows = np.sqrt(density[1:] * density[:-1])
diagonal = (np.r_[flows, 0] + np.r_[0, flows]) / density
true_rate = eigh_tridiagonal(diagonal, -np.ones(len(flows)), eigvals_only=True)[1] / spacing**2
exact = np.cumsum((np.abs(line) < 0.8) / density)

rate, error = laplacian.eigenvalues_[0], laplacian.eigenvalue_errors_[0]
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
left.scatter(slow, laplacian.embedding_, s=3)
left.set(xlabel="hidden axis", ylabel="first eigenfunction")
left.set_title(f"rate {rate:.2f} ± {rate * error:.2f}, and truly {true_rate:.2f}")
right.scatter(slow, committor, s=3, label="from the points")
right.plot(line, exact / exact[-1], color="black", linewidth=1, label="exact")
right.set(xlabel="hidden axis", ylabel="committor")
right.legend()
plt.show()
