"""The repulsion of the t-SNE loss: sum_j q_ij^2 (y_i - y_j) / Z.

Here q_ij = 1 / (1 + |y_i - y_j|^2), and Z is the sum of q over all pairs. Positions have a row
for each axis. The sum is a convolution, so many points are spread on a mesh and summed by FFT.
"""

from functools import reduce
from itertools import product

import numpy as np
from scipy import fft

from sklearn_tame._core.arrays import Array, batched
from sklearn_tame._core.threads import Workers

# The mesh's step, for each number of axes. q is 1 wide, and a step as long as that leaves clumps.
_STEPS = {1: 0.1, 2: 0.5, 3: 0.75}
# A small picture still gets this many steps across, and no mesh has more nodes than this.
_LEAST_STEPS, _MOST_NODES = {1: 256, 2: 48, 3: 16}, 2**24
# Sizes grow by this factor, so that one transform of the kernel serves many iterations.
_GROWTH = 1.08
# One node of a mesh costs as much as this many exact pairs.
_PAIRS_PER_NODE = 6
_PAIRS_AT_ONCE = 2**17


def exact_repulsion(Y: Array, workers: Workers) -> Array:
    def sums(rows: Array) -> tuple[Array, float]:
        offsets = Y[:, rows, None] - Y[:, None]
        q = np.einsum("aij,aij->ij", offsets, offsets)
        q += 1
        np.reciprocal(q, out=q)
        q[np.arange(len(rows)), rows] = 0
        total = float(q.sum())
        q *= q
        return np.einsum("aij,ij->ai", offsets, q), total

    size = Y.shape[1]
    forces, totals = zip(*workers.map(sums, batched(size, 1 + _PAIRS_AT_ONCE // size)), strict=True)
    return np.hstack(forces) / sum(totals)


class Mesh:
    """Nodes a step apart, with the Fourier transforms of q and of its force."""

    def __init__(self, shape: tuple[int, ...], step: float) -> None:
        self.shape, self.step = shape, step
        # Twice the size keeps the convolution from wrapping around.
        self._padded = [fft.next_fast_len(2 * size, real=True) for size in shape]
        frequencies = [fft.fftfreq(size).astype(np.float32) for size in self._padded]
        offsets = np.ix_(*(f * np.float32(len(f) * step) for f in frequencies))
        q = 1 / (1 + sum(offset * offset for offset in offsets))
        frequencies[-1] = frequencies[-1][: self._padded[-1] // 2 + 1]
        # Spreading and reading each blur by sinc^2, which this undoes.
        sharpening = reduce(np.multiply, np.ix_(*(np.sinc(f) ** -4 for f in frequencies)))
        self._forces = [fft.rfftn(offset * q * q) * sharpening for offset in offsets]
        potential = fft.rfftn(q).real * sharpening
        # What a point feels of itself, by the axes on which two corners of its cell differ.
        self._own = fft.irfftn(potential, self._padded)[(slice(2),) * len(shape)].ravel()
        potential[..., 1 : (self._padded[-1] + 1) // 2] *= 2  # the half that rfftn leaves out
        self._potential = potential / np.size(q)

    def repulsion(self, Y: Array, workers: Workers) -> Array:
        places = (Y - Y.min(axis=1, keepdims=True)) / np.float32(self.step)
        cells = np.floor(places)
        shares = places - cells
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        corners = np.array(list(product((0, 1), repeat=len(Y)))) @ strides
        nodes = sum(c.astype(np.intp) * s for c, s in zip(cells, strides, strict=True))
        nodes = nodes + corners[:, None]
        weights = _corner_products(1 - shares, shares)
        masses = np.bincount(nodes.ravel(), weights.ravel(), np.prod(self.shape))
        spectrum = self._forward(masses.astype(np.float32).reshape(self.shape), workers)

        total = (self._potential * (spectrum.real**2 + spectrum.imag**2)).sum(dtype=np.float64)
        across = 2 * shares * (1 - shares)
        total -= _corner_products(1 - across, across).sum(axis=1, dtype=np.float64) @ self._own
        fields = (self._backward(force * spectrum, workers) for force in self._forces)
        forces = np.stack([np.einsum("ci,ci->i", field.take(nodes), weights) for field in fields])
        return forces / np.float32(total)

    def _forward(self, values: Array, workers: Workers) -> Array:
        """Transform one axis at a time, which skips the padding's zeros."""
        values = fft.rfft(values, self._padded[-1], workers=workers.n_threads)
        for axis in reversed(range(values.ndim - 1)):
            values = fft.fft(values, self._padded[axis], axis, workers=workers.n_threads)
        return values

    def _backward(self, values: Array, workers: Workers) -> Array:
        for axis in range(values.ndim - 1):
            values = fft.ifft(values, axis=axis, overwrite_x=True, workers=workers.n_threads)
            values = values[(slice(None),) * axis + (slice(self.shape[axis]),)]
        values = fft.irfft(values, self._padded[-1], workers=workers.n_threads)
        return np.ascontiguousarray(values[..., : self.shape[-1]])


def _corner_products(lower: Array, upper: Array) -> Array:
    """Return, for each corner of a cell, the product over the axes of one factor or the other."""
    products = np.stack([lower[0], upper[0]])
    for factors in zip(lower[1:], upper[1:], strict=True):
        products = (products[:, None] * np.stack(factors)).reshape(-1, lower.shape[1])
    return products


class Repulsion:
    """Sums exactly or on a mesh, whichever is quicker for the picture's present size."""

    def __init__(self) -> None:
        self._mesh: Mesh | None = None

    def __call__(self, Y: Array, workers: Workers) -> Array:
        (n_axes, size), extents = Y.shape, np.ptp(Y, axis=1).astype(np.float64)
        step = min(_STEPS[n_axes], _rounded_up(extents.max() / _LEAST_STEPS[n_axes]))
        step = max(step, _rounded_up(2 * (extents.prod() / _MOST_NODES) ** (1 / n_axes)))
        shape = tuple(int(_rounded_up(extent / step + 3)) for extent in extents)
        if size**2 <= _PAIRS_PER_NODE * 2**n_axes * (np.prod(shape) + size):
            return exact_repulsion(Y, workers)
        if self._mesh is None or (self._mesh.shape, self._mesh.step) != (shape, step):
            self._mesh = Mesh(shape, step)
        return self._mesh.repulsion(Y, workers)


def _rounded_up(value: float) -> float:
    return float(_GROWTH ** np.ceil(np.log(max(value, 1e-30)) / np.log(_GROWTH)))
