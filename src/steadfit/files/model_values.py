"""Turns fitted state into JSON and one run of array bytes, and back. docs/model-file.md describes the encoding."""

import math
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.model_types import NOT_STORED, stored_class, stored_name

DTYPES = ("|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8")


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
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # the fit has used it
        if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):  # in a setting, where seconds serve
            from steadfit.estimators._units import positions

            return self.encode(positions(value))
        if isinstance(value, np.number | np.bool_):
            return {"scalar": self._place(np.asarray(value))}
        if value is None or isinstance(value, bool | int | str):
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
        dtype = array.dtype.newbyteorder("<")
        if dtype.str not in DTYPES:
            raise TypeError(f"cannot save an array of {array.dtype}")
        order = "F" if np.isfortran(array) else "C"  # kept, as it decides the order of sums and so their last bit
        place = {"dtype": dtype.str, "shape": list(array.shape), "order": order, "start": self.size}
        self.arrays.append(np.ravel(array.T if order == "F" else array).astype(dtype, copy=False))
        self.size += array.nbytes
        return place

    def _object(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        name = stored_name(cls)
        if name is None:
            raise TypeError(
                f"cannot save {cls.__module__}.{cls.__qualname__}: a model file holds only steadfit's own estimators "
                "and their state; for anything else, use pickle or skops"
            )
        if is_dataclass(value):
            return {
                "type": name,
                "fields": self._named({f.name: getattr(value, f.name) for f in fields(cls) if f.init}),
            }
        settings = value.get_params(deep=False)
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
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"objects": list(items)}:
                return np.fromiter(self.decode(items), object, len(items))
            case {"array": dict(place)}:
                return self._array(**place)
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
        if not all(type(number) is int and number >= 0 for number in [*shape, start]):
            raise ValueError("an array has an impossible shape or place")
        start, size = start - self._start, math.prod(shape) * np.dtype(dtype).itemsize
        self._unread -= size
        if (
            min(self._unread, start) < 0
            or start + size > len(self._data)
            or max(shape, default=0) > len(self._data) + 2**20
        ):
            raise ValueError("its arrays claim more bytes than it holds")
        flat = np.frombuffer(self._data, dtype, math.prod(shape), start)
        return flat.astype(flat.dtype.newbyteorder("=").name).reshape(shape, order=order)

    def _estimator(self, cls: type, settings: dict[str, Any], state: dict[str, Any]) -> Any:
        if is_dataclass(cls) or not all(_is_state(cls, name) for name in state):
            raise ValueError(f"it gives {cls.__name__} an attribute that is not fitted state")
        estimator = cls(**self._named(settings))
        vars(estimator).update(self._named(state))
        return estimator

    def _named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}
