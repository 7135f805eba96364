"""Functions of a symmetric operator, applied to vectors."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import exprel
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame._core.runtime.arrays import Array, column_dots, positive_or, ratio
from sklearn_tame._core.runtime.memory import working_bytes

Operator = Callable[[Array], Array]

_MAX_STEPS = 6000
# Eigenvalues this small are the zeros of the graph's pieces, which must survive any time.
_ZERO = 2e-14


def apply_functions(
    multiply: Operator, B: Array, functions: Operator, time: float, tolerance: float
) -> Array:
    """Return h(A) B for each h, with shape (size, columns of B, functions).

    A has norm about 1. ``functions`` maps eigenvalues to one column for each h, and none may
    change faster than exp(-time A). The cost grows as sqrt(time), and stops growing once the
    slowest mode is resolved.
    """
    lengths = np.linalg.norm(B, axis=0)
    start = B / positive_or(lengths)
    basis = []
    diagonals = []
    next_check = 4
    for count, (vector, *entries) in enumerate(_lanczos(multiply, start), 1):
        diagonals.append(entries)
        if count * vector.nbytes < working_bytes():
            basis.append(vector)
        if count == next_check:
            next_check = min(count + max(2, count // 6), _MAX_STEPS)
            solved = [_solve(a, b, time) for a, b in np.transpose(diagonals, (2, 1, 0))]
            error = max(bound for _, _, bound in solved)
            if error <= tolerance or count == _MAX_STEPS:
                break
    if error > max(tolerance, 1e-6):
        warnings.warn(
            f"heat stopped at an error of at most {error:.2g}, because parts of the graph are "
            "barely connected. Use a larger bandwidth or a shorter time.",
            ConvergenceWarning,
            stacklevel=6,
        )
    mixtures = np.stack([(S * S[0]) @ functions(values) for values, S, _ in solved], axis=1)
    # A basis that did not fit in memory is computed a second time.
    vectors = basis if len(basis) == count else (step[0] for step in _lanczos(multiply, start))
    result = np.zeros((len(B), *mixtures.shape[1:]))
    for mixture, vector in zip(mixtures * lengths[:, None], vectors, strict=False):
        result += vector[:, :, None] * mixture
    return result


def conjugate_residuals(multiply: Operator, B: Array, tolerance: float, max_steps: int) -> Array:
    """Solve A V = B for a semidefinite A, with the least residual in each column at each step."""
    V = np.zeros_like(B)
    residual = B.copy()
    goal = tolerance**2 * column_dots(B, B)
    direction = np.zeros_like(B)
    image = np.zeros_like(B)
    energy = np.full(B.shape[1], np.inf)
    for _ in range(max_steps):
        if (column_dots(residual, residual) <= goal).all():
            break
        moved = multiply(residual)
        last = energy
        energy = column_dots(residual, moved)
        turn = ratio(energy, last)
        direction = residual + turn * direction
        image = moved + turn * image
        length = ratio(energy, column_dots(image, image))
        V += length * direction
        residual -= length * image
    return V


def _lanczos(multiply: Operator, vector: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each Lanczos vector with its diagonal and its next off-diagonal entry."""
    previous = np.zeros_like(vector)
    beta = np.zeros(vector.shape[1])
    while True:
        image = multiply(vector) - beta * previous
        alpha = column_dots(image, vector)
        image -= alpha * vector
        beta = np.linalg.norm(image, axis=0)
        beta[beta < 1e-15] = 0
        yield vector, alpha, beta
        previous = vector
        vector = ratio(image, beta)


def _solve(alphas: Array, betas: Array, time: float) -> tuple[Array, Array, float]:
    """Diagonalize the tridiagonal matrix, and bound the error by the residual's integral."""
    values, vectors = eigh_tridiagonal(alphas, betas[:-1])
    values[np.abs(values) < _ZERO] = 0
    # A zero stays for ever, and errs only as far as it is mixed with the next mode.
    slowest = values[values > 0].min(initial=1.0)
    integrals = time * exprel(-time * np.where(values > 0, values, slowest))
    return values, vectors, float(betas[-1] * abs((vectors[0] * vectors[-1]) @ integrals))
