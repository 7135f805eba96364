"""The repulsion of the t-SNE loss: sum_j q_ij^2 (y_i - y_j) / Z.

Here q_ij = 1 / (1 + |y_i - y_j|^2), and Z is the sum of q over all pairs. The sum is a
convolution, so many points are spread on a mesh and summed by FFT. Forces come times n.
"""

from functools import partial, reduce

import numpy as np
from scipy import fft

from sklearn_tame._core.runtime.arrays import Array, as_matrix, batched
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import thread_map

# The mesh's step, for each number of axes. q is 1 wide, and a step as long as that leaves clumps.
_STEPS = {1: 0.1, 2: 0.5, 3: 0.75}
# A small picture still gets this many steps across, and no mesh has more nodes than this.
_LEAST_STEPS = {1: 256, 2: 48, 3: 16}
_MOST_NODES = 2**24
# Sizes grow by this factor, so that one transform of the kernel serves many iterations.
_GROWTH = 1.08
# One node of a mesh costs as much as this many exact pairs.
_PAIRS_PER_NODE = 30
_PAIRS_AT_ONCE = 2**21
# A smaller mesh leaves the other threads to the attraction.
_THREADED_NODES = 2**18


def exact_repulsion(Y: Array) -> Array:
    columns = np.zeros((3, len(Y)), dtype=Y.dtype)
    forces = np.empty_like(Y, order="F")
    columns[: Y.shape[1]] = Y.T
    runs = batched(len(Y), 1 + _PAIRS_AT_ONCE // len(Y))
    total = sum(thread_map(partial(_repel, columns, forces), runs))
    return forces * np.float32(len(Y) / total)


@compiled
def _repel(columns: Array, forces: Array, run: Array) -> float:
    """Fill in some points' forces, and return their part of Z."""
    x, y, z = columns[0], columns[1], columns[2]
    zero = np.float32(0)
    one = np.float32(1)
    total = 0.0
    for i in run:
        push_x = push_y = push_z = own_total = zero
        for j in range(len(x)):
            dx = x[i] - x[j]
            dy = y[i] - y[j]
            dz = z[i] - z[j]
            q = one / (one + dx * dx + dy * dy + dz * dz) if j != i else zero
            own_total += q
            push_x = push_x + q * q * dx
            push_y = push_y + q * q * dy
            push_z = push_z + q * q * dz
        total += float(own_total)
        for axis in range(forces.shape[1]):
            forces[i, axis] = (push_x, push_y, push_z)[axis]
    return total


class Mesh:
    """Nodes a step apart, with the Fourier transforms of q and of its force."""

    def __init__(self, shape: tuple[int, ...], step: float) -> None:
        self.shape = shape
        self.step = step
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

    def repulsion(self, Y: Array, origin: Array) -> Array:
        strides = tuple(int(each) for each in np.cumprod([1, *self.shape[:0:-1]])[::-1])
        in_steps = (Y - origin.astype(Y.dtype)) / self.step
        nodes, weights, own = _corners(in_steps, strides, self._own)
        to_mesh = as_matrix(weights, nodes, int(np.prod(self.shape)))
        masses = (np.ones(len(Y), np.float32) @ to_mesh).reshape(self.shape)
        # One axis at a time, which skips the padding.
        others = range(len(self.shape) - 1)
        spectrum = fft.fftn(fft.rfft(masses, self._padded[-1]), self._padded[:-1], others)
        total = (self._potential * (spectrum.real**2 + spectrum.imag**2)).sum(dtype=float)
        inside = tuple(map(slice, self.shape))
        halfway = (
            fft.ifftn(force * spectrum, None, others, overwrite_x=True) for force in self._forces
        )
        fields = (fft.irfft(each[inside[:-1]], self._padded[-1])[inside] for each in halfway)
        forces = np.array([to_mesh @ field.ravel() for field in fields])
        return forces.T * float(len(Y) / (total - own))


@compiled
def _corners(in_steps: Array, strides: tuple[int, ...], own: Array) -> tuple[Array, Array, float]:
    """Share each point among its cell's corners. Also return what they add to Z by themselves."""
    n_axes = len(strides)
    nodes = np.empty((len(in_steps), 1 << n_axes), np.int32)
    weights = np.empty(nodes.shape, np.float32)
    total = 0.0
    for i in range(len(in_steps)):
        for corner in range(1 << n_axes):
            node = 0
            weight = overlap = 1.0
            for axis in range(n_axes):
                is_upper = corner >> n_axes - 1 - axis & 1
                below = int(in_steps[i, axis])
                share = in_steps[i, axis] - below
                node += (below + is_upper) * strides[axis]
                weight *= share if is_upper else 1 - share
                across = 2 * share * (1 - share)
                overlap *= across if is_upper else 1 - across
            nodes[i, corner] = node
            weights[i, corner] = weight
            total += overlap * own[corner]
    return nodes, weights, total


class Repulsion:
    """Sums exactly or on a mesh, whichever is quicker for the picture's present size."""

    def __init__(self) -> None:
        self._mesh: Mesh | None = None

    def __call__(self, Y: Array, n_threads: int) -> Array:
        size, n_axes = Y.shape
        origin = Y.min(axis=0).astype(float)
        extents = Y.max(axis=0) - origin
        step = min(_STEPS[n_axes], _rounded_up(extents.max() / _LEAST_STEPS[n_axes]))
        step = max(step, _rounded_up(2 * (extents.prod() / _MOST_NODES) ** (1 / n_axes)))
        shape = tuple(int(_rounded_up(extent / step + 3)) for extent in extents)
        if size**2 <= _PAIRS_PER_NODE * 2**n_axes * (np.prod(shape) + size):
            return exact_repulsion(Y)
        if self._mesh is None or (self._mesh.shape, self._mesh.step) != (shape, step):
            self._mesh = Mesh(shape, step)
        with fft.set_workers(n_threads if np.prod(shape) > _THREADED_NODES else 1):
            return self._mesh.repulsion(Y, origin)


def _rounded_up(value: float) -> float:
    return float(_GROWTH ** np.ceil(np.log(max(value, 1e-30)) / np.log(_GROWTH)))
