"""Turns fitted state into JSON and one run of array bytes, and back. See docs/reference/model-file.md."""

import math
from copy import copy
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from functools import cache
from inspect import signature
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.model.stored_types import NOT_STORED, stored_class, stored_name

DTYPES = ("|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8")
_STORED = {name: (np.dtype(name), np.dtype(name).newbyteorder("=").type) for name in DTYPES}  # and as it is used
_PLAIN = {type(None), bool, int, str}


@cache
def _fields(cls: Any) -> list[str]:
    """What its constructor takes."""
    return [f.name for f in fields(cls) if f.init] if is_dataclass(cls) else sorted(signature(cls).parameters)


def _is_state(cls: type, name: str) -> bool:
    """A name that the class defines is a method or a cache, which a file must not replace."""
    return name.isidentifier() and name not in NOT_STORED and not hasattr(cls, name)


class Encoder:
    """Collects the arrays that the encoded values point to."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.size = 0

    def buffers(self) -> list[Any]:
        return [array.view(np.uint8).data for array in self.arrays]

    def encode(self, value: Any) -> Any:
        """The commonest kinds come first, since a file may hold many millions of values."""
        if type(value) in _PLAIN:
            return value
        if isinstance(value, np.ndarray):
            return self._array(np.asarray(value))
        if hasattr(type(value), "__dataclass_fields__"):
            return self._object(value)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # the fit has used it
        if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):  # in a setting, where seconds serve
            from steadfit.estimators.inputs._units import positions

            return self.encode(positions(value))
        if isinstance(value, np.number | np.bool_):
            return {"scalar": self._place(np.asarray(value))}
        if isinstance(value, int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        return self._object(value)

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind in "Mm":
            return {"tuple": self.encode(list(array))}
        if array.ndim == 1 and array.dtype.kind in "OU":
            return {"objects": self.encode(array.tolist())}
        return {"array": self._place(array)}

    def _place(self, array: Array) -> dict[str, Any]:
        name = array.dtype.str.replace(">", "<")
        if name not in _STORED:
            raise TypeError(f"cannot save an array of {array.dtype}")
        order: Any = "F" if array.flags.fnc else "C"  # kept, as it decides the order of sums and so their last bit
        place = {"dtype": name, "shape": list(array.shape), "order": order, "start": self.size}
        self.arrays.append(array.ravel(order).astype(_STORED[name][0], copy=False))
        self.size += array.nbytes
        return place

    def _object(self, value: Any) -> dict[str, Any]:
        cls: Any = type(value)
        name = stored_name(cls)
        if name is None:
            raise TypeError(
                f"cannot save {cls.__module__}.{cls.__qualname__}: a model file holds only steadfit's own estimators "
                "and their state; for anything else, use pickle or skops"
            )
        settings = {key: getattr(value, key) for key in _fields(cls)}
        if is_dataclass(value):
            return {"type": name, "fields": self._named(settings)}
        if name == "steady" and getattr(settings["like"], "like", None) is not None:
            settings["like"] = copy(settings["like"])  # a file must not grow with each refit
            settings["like"].like = None
        state = {key: item for key, item in vars(value).items() if key not in settings and _is_state(cls, key)}
        return {"type": name, "settings": self._named(settings), "state": self._named(state)}

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}


class Decoder:
    """Builds values from a file that nobody vouches for. All its arrays together are no larger than `data`."""

    def __init__(self, data: bytes, light: bool = False, start: int = 0) -> None:
        """`data` begins at that byte of all arrays. With `light`, an outermost estimator may be of `LIGHT_TYPES`."""
        self._data, self._light, self._start = data, light, start
        self._unread = len(data)

    def decode(self, node: Any) -> Any:
        if type(node) in _PLAIN or type(node) is float:
            return node
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"array": dict(place)}:
                return self._array(**place)
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"objects": list(items)}:
                return np.fromiter(self.decode(items), object, len(items))
            case {"scalar": {"shape": []} as place}:
                return self._array(**place)[()]
            case {"type": str(name), "fields": dict(values)} if is_dataclass(stored_class(name)):
                return stored_class(name)(**self._named(values))  # its __post_init__ checks what kernels rely on
            case {"type": str(name), "settings": dict(settings), "state": dict(state)}:
                light, self._light = self._light, False
                estimator, self._light = self._estimator(stored_class(name, light), settings, state), light
                return estimator
        raise ValueError("it holds a value of an unknown kind")

    def _array(self, dtype: Any, shape: Any, order: Any, start: Any) -> Array:
        if dtype not in DTYPES or order not in ("C", "F") or len(shape) > 32:
            raise ValueError("an array has an unknown type or layout")
        if set(map(type, numbers := [*shape, start])) != {int} or min(numbers) < 0:
            raise ValueError("an array has an impossible shape or place")
        (stored, used), count = _STORED[dtype], math.prod(shape)
        start, size = start - self._start, count * stored.itemsize
        self._unread -= size
        if (
            min(self._unread, start) < 0
            or start + size > len(self._data)
            or max(shape, default=0) > len(self._data) + 2**20
        ):
            raise ValueError("its arrays claim more bytes than it holds")
        return np.frombuffer(self._data, stored, count, start).astype(used).reshape(shape, order=order)

    def _estimator(self, cls: type, settings: dict[str, Any], state: dict[str, Any]) -> Any:
        if is_dataclass(cls) or not all(_is_state(cls, name) for name in state):
            raise ValueError(f"it gives {cls.__name__} an attribute that is not fitted state")
        estimator = cls(**self._named(settings))
        vars(estimator).update(self._named(state))
        return estimator

    def _named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}
