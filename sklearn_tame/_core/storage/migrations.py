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

_NEW_NAMES = {"slack": "margin", "place": "inverse_index"}


class _Record:
    """Receives the fields of any of the old records."""


def provide_names(public: dict[str, Any]) -> None:
    """Let pickle find the old names, whether or not those modules still exist."""
    for path, names in _CLASSES.items():
        path = f"sklearn_tame.{path}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module).update({name: public.get(name, _Record) for name in names})


def _from_format_1(state: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return an estimator's state in format 2."""
    if "_model" not in state:  # not fitted, or a learner, whose basis is upgraded by itself
        return state
    model = dict(vars(state["_model"]))
    diagnostics = dict(vars(state["_diagnostics"]))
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


def _from_format_2(state: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return an estimator's state in format 3."""
    if "ManifoldClassifier" in classes and "coef_" in state:
        return state | {"_softmax_factor": 1.5}  # gives a score of 1 the odds 20 to 1
    if "cv_results_" in state:
        shown = [repr(params) for params in state["cv_results_"]["params"]]
        return state | {"best_index_": shown.index(repr(state["best_params_"]))}
    return state


def _from_format_3(state: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return an estimator's state in format 4."""
    state = _with_families(state)
    if classes & {"TameDiffusionMap", "TameDiffusionMapCV"}:
        state["rescale"] = False
    if "PointCloudLaplacian" in classes and "_readout" in state:
        alpha = state["_model"]["alpha"]
        is_voronoi = "dimension" in state["_model"]
        kernels = {0: "unnormalized", 0.5: "weighted", 1: "laplace_beltrami"}
        state["operator_"] = "voronoi" if is_voronoi else kernels[alpha]
    if "TameDiffusionMap" in classes and "_readout" in state:
        state["scale_"] = 1.0

    return state


def _with_families(record: dict[str, Any]) -> dict[str, Any]:
    """Sort each kernel, and each model of Voronoi cells, into its family."""
    record = dict(record)
    for name in record.keys() & {"_model", "_picture", "_projection", "_mixture", "wide", "model"}:
        record[name] = record[name] and _with_families(record[name])
    if isinstance(kernel := record.get("kernel"), dict):
        if kernel["function"] == "voronoi":
            dimension = kernel["params"]["dimension"]
            record |= {"kind": "voronoi", "dimension": dimension, "most_decay": 0.0}
            kernel = kernel | {"function": "rbf"}
        record["kernel"] = _kernel_in_family(kernel)
    return record


def _kernel_in_family(old: dict[str, Any]) -> dict[str, Any]:
    kernel = {name: old[name] for name in ("function", "metric", "n_neighbors", "is_graph")}
    kernel["slack"] = {"factor": old["cut_slack"], "most": old.get("most_slack", np.inf)}
    if old["function"] == "precomputed":
        return kernel | {"kind": "precomputed"}
    if old["function"] not in ("rbf", "exponential"):
        kind = "callable" if callable(old["function"]) else "product"
        return kernel | {"kind": kind, "params": old["params"]}
    kernel |= {"bandwidth": old["bandwidth"], "scale_rank": old["scale_rank"]}
    least_width = old.get("least_width", 0.0)
    if old["link"] or least_width:
        return kernel | {"kind": "neighbors", "link": old["link"], "least_width": least_width}
    return kernel | {"kind": "distance"}


def _from_format_4(state: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return an estimator's state in format 5, where each column of a table has its readings."""
    if "terminals_" in state:
        state["classes_"] = np.arange(len(state["terminals_"]))
    if "ManifoldClassifier" in classes and "classes_" in state and state["unlabeled"] == "auto":
        is_class = {"-1", "-1.0"} & set(state["classes_"].astype(str))
        state["unlabeled"] = None if is_class else -1  # "auto" took any -1 that was no class
    if (frame := state.pop("_frame", None)) is None:
        return state
    readings = []
    for source, kind in enumerate(frame["kinds"]):
        reading = {"source": source, "kind": kind}
        if kind == "text":
            words = frame["words"][source].tolist()
            reading |= {"kind": "words", "words": words, "matching": "exact"}
        readings.append(reading | {"has_parts": False} if kind == "date" else reading)
    return state | {"_table": {"n_columns": len(readings), "readings": readings}}


def _from_format_5(state: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return an estimator's state in format 6."""
    state = {name: _renamed(part) if name[0] == "_" else part for name, part in state.items()}
    if state.get("rescale") == "auto":  # a refit keeps the size that the columns had
        state["rescale"] = getattr(state.get("best_estimator_"), "scale_", state.get("scale_")) != 1
    if "PointCloudLaplacian" in classes and "eigenvalues_" in state:
        state["eigenvalue_errors_"] = np.full(len(state["eigenvalues_"]), np.nan)
    if "normalization" in state and "_readout" in state:
        state["alpha_"] = state["_model"]["alpha"]
        state["normalization_"] = "symmetric" if state["_readout"]["symmetric"] else "random_walk"
    return state


def _renamed(record: Any) -> Any:
    """Give a record's fields, and those of the records inside it, the names of format 6."""
    if not isinstance(record, dict):
        return record
    return {
        _NEW_NAMES.get(name, name): part if name == "params" else _renamed(part)
        for name, part in record.items()
    }


UPGRADES = (_from_format_1, _from_format_2, _from_format_3, _from_format_4, _from_format_5)
