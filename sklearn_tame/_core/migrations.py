"""Reads pickles of earlier formats. Format 1 named private modules and left constants unsaid."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

# Where format 1 had each class. Those that are not public today were plain records.
_CLASSES = {
    "_analysis.bounds": ["ErrorBounds"],
    "_estimators.base": ["Readout"],
    "_estimators.diffusion_map": ["TameDiffusionMap"],
    "_estimators.graph_laplacian": ["NormalizedGraphLaplacianEmbedding"],
    "_estimators.manifold_classifier": ["ManifoldClassifier"],
    "_estimators.manifold_regressor": ["ManifoldRegressor"],
    "_estimators.point_cloud": ["PointCloudLaplacian"],
    "_kernels.definition": ["Kernel", "Centers"],
    "_nystrom": ["NystromModel"],
    "_solvers.problem": ["Diagnostics"],
}


class _Record:
    """Receives the fields of any of the old records."""


def provide_names(public: dict[str, Any]) -> None:
    """Let pickle find the old names, whether or not those modules still exist."""
    for path, names in _CLASSES.items():
        path = f"sklearn_tame.{path}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module).update({name: public.get(name, _Record) for name in names})


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's state in format 2."""
    if "_model" not in state:  # not fitted, or a learner, whose basis is upgraded by itself
        return state
    model, diagnostics = dict(vars(state["_model"])), dict(vars(state["_diagnostics"]))
    kernel = dict(vars(model["kernel"]))
    of_distance = kernel["function"] in ("rbf", "exponential")
    kernel.update(
        metric={"name": kernel["metric"], "params": kernel["params"] if of_distance else {}},
        params={} if of_distance else kernel["params"],
        scale_rank=8 if kernel.pop("adaptive") else None,
        link=0.0,
        cut_slack=1 + 1e-9,
    )
    model.update(
        kernel=kernel, centers=vars(model["centers"]), least_closeness=1e-3, least_share=0.1
    )
    diagnostics["other_eigenvalues"] = np.array([diagnostics.pop("next_eigenvalue")])
    records: dict[str, Any] = {"_model": model, "_diagnostics": diagnostics}
    if "_readout" in state:  # a failed refit had none
        records["_readout"] = vars(state["_readout"])
        first = -int(state["_readout"].with_trivial)
        records["selected_"] = np.arange(first, len(model["eigenvalues"]))
    return state | records


def _from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's state in format 3. The kernel's new fields take their defaults."""
    if "cv_results_" in state:
        shown = [repr(params) for params in state["cv_results_"]["params"]]
        return state | {"best_index_": shown.index(repr(state["best_params_"]))}
    return state


UPGRADES = (_from_format_1, _from_format_2)
