"""The cells of a model whose format stores none, measured again as its own fit measured them.

The stored measure tells what that fit decided: which points kept a cell, and how far it smoothed
them. So no rule of today has a say.
"""

from dataclasses import replace
from itertools import chain, islice

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.runtime.arrays import Array, ratio, shares_of
from sklearn_tame._shape.voronoi.cells import N_CANDIDATES
from sklearn_tame._shape.voronoi.denoising import scales
from sklearn_tame._shape.voronoi.model import VoronoiModel
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes, among, cells_on, in_own_unit


def cells_of_stored(
    rows: Rows, model: VoronoiModel, density: Array | None, measure: Array
) -> FiniteVolumes:
    dimension = model.dimension
    version = 4 if model.most_decay else 3
    count = N_CANDIDATES[dimension]
    graph = graph_of(rows, DistanceKernel(), count)
    lengths = graph.scales(DEPTH // 2)
    is_far = lengths > 3 * np.median(lengths[graph.neighbors(DEPTH)[:, 1:]], axis=1)
    groups = piece_labels(graph.within(DEPTH))
    had_no_cell = measure[graph.points.numbers] == 0
    graph = graph.without(had_no_cell & is_far & (np.bincount(groups)[groups] < DEPTH))
    X = in_own_unit(graph, count)
    generator = np.random.default_rng(0)
    generator.permutation(len(X))  # that fit's first draw
    smoothed = (each.smoothed(X) for each in islice(scales(X, dimension, generator), 2, None))
    least = np.inf
    for clean in chain([X], smoothed):
        cells = cells_on(graph, X, clean, dimension, version)
        cells = among(cells, cells.at_cells(measure) > 0)
        found = shares_of(cells.under(density).row_volumes(rows.shares))
        if (misfit := np.abs(found - measure).sum()) >= least:
            break
        best = replace(cells, volumes=cells.volumes * cells.at_cells(ratio(measure, found)))
        least = misfit
    return best
