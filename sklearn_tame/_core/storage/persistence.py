"""The stored format: public class names, and plain arrays, numbers and dicts inside.

A record is stored as a dict of its fields, with its ``kind`` if it is one of a family. A field or a
constructor argument that a pickle lacks takes its default, unless a migration supplies it.
"""

import sys
from dataclasses import fields, is_dataclass
from functools import cache
from inspect import isfunction, signature
from typing import Any, ClassVar, cast, get_args, get_type_hints

import scipy.sparse as sp
from sklearn.base import BaseEstimator

from sklearn_tame._core.data.validation import is_dask
from sklearn_tame._core.runtime.threads import on_own_threads
from sklearn_tame._core.storage.migrations import UPGRADES

FORMAT_VERSION = 6
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class PickledByPublicName:
    """Pickles name such a class as users do, so that its file is free to move."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = super().__reduce_ex__(protocol)
        name = type(self).__name__
        is_public = getattr(sys.modules["sklearn_tame"], name, None) is type(self)
        return (_new_instance, (name,), *reduced[2:]) if is_public else reduced


def _new_instance(name: str) -> Any:
    return object.__new__(getattr(sys.modules["sklearn_tame"], name))


_new_instance.__module__ = "sklearn_tame"  # stored pickles call it by this name


class StoredEstimator(PickledByPublicName, BaseEstimator):
    # The private attributes that a class adds in a fit, each with the record that it holds, if any.
    _fitted: ClassVar[dict[str, type | None]] = {"_dropped": None}

    _last_attribute: ClassVar[str]  # the one that marks a fit as done

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for name, method in list(vars(cls).items()):
            if isfunction(method) and not name.startswith("_"):
                setattr(cls, name, on_own_threads(method))
        super().__init_subclass__(**kwargs)
        cls._fitted = {
            k: v for base in cls.__mro__ for k, v in vars(base).get("_fitted", {}).items()
        }

    def _forget_fit(self) -> None:
        """Drop every trace of the last fit, so that one that fails leaves no half-old model."""
        for name in list(vars(self)):
            if name in self._fitted or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return self._last_attribute in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in [name for name in state if name.endswith("_") and is_dask(state[name])]:
            lazy = state.pop(name)
            if len(lazy.dask.layers) == 1:  # it only wraps an array in memory
                state[name] = lazy.compute()
            else:
                state["_dropped"] = (*state.get("_dropped", ()), name)
        for name in self._fitted.keys() & state.keys():
            state[name] = _to_plain(self._fitted[name], state[name])
        return {**state, "_format_version": FORMAT_VERSION}

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_dropped", ()):
            raise AttributeError(
                f"{name} was a lazy Dask array, which a pickle does not keep. Call transform or "
                "predict on the training rows, or fit again."
            )
        return object.__getattribute__(self, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This pickle has format {version}, from a later sklearn_tame, and this one reads "
                f"formats up to {FORMAT_VERSION}. Upgrade to load it."
            )
        for upgrade in UPGRADES[version - 1 :]:
            state = upgrade(state, {cls.__name__ for cls in type(self).__mro__})
        for name in self._fitted.keys() & state.keys():
            state[name] = _from_plain(self._fitted[name], state[name])
        arguments = signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in arguments if each.default is not each.empty}
        super().__setstate__(defaults | state)


@cache
def _field_records(record: type) -> dict[str, Any]:
    """Return the record that each field is declared to hold, or None."""
    hints = get_type_hints(record)
    return {
        each.name: next(filter(is_dataclass, (hints[each.name], *get_args(hints[each.name]))), None)
        for each in fields(record)
    }


def _of_kind(record: Any, kind: str) -> Any:
    """Return the subclass that is stored under a name, or None."""
    if vars(record).get("kind") == kind:
        return record
    return next(filter(None, (_of_kind(each, kind) for each in record.__subclasses__())), None)


def _to_plain(record: Any, value: Any) -> Any:
    if record and isinstance(value, list):
        return [_to_plain(record, each) for each in value]
    if record and value is not None:
        parts = _field_records(cast(Any, type(value))).items()
        plain = {name: _to_plain(inner, getattr(value, name)) for name, inner in parts}
        return plain | {"kind": value.kind} if hasattr(value, "kind") else plain
    if sp.issparse(value):
        return {part: getattr(value, part) for part in _SPARSE_PARTS}
    return tuple(_to_plain(None, part) for part in value) if type(value) is tuple else value


def _from_plain(record: Any, value: Any) -> Any:
    if record and isinstance(value, list):
        return [_from_plain(record, each) for each in value]
    if record and value is not None:
        value = dict(value)
        record = _of_kind(record, value.pop("kind")) if "kind" in value else record
        inner = _field_records(record)
        return record(**{name: _from_plain(inner[name], part) for name, part in value.items()})
    if isinstance(value, dict) and tuple(value) == _SPARSE_PARTS:
        return sp.csr_array(tuple(value.values())[:3], shape=value["shape"])
    return tuple(_from_plain(None, part) for part in value) if type(value) is tuple else value
