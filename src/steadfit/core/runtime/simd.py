"""Arithmetic on vectors of four floats in one processor register (SIMD), for use inside kernels.

A row has four cubic B-splines that are not zero along each axis, and Numba vectorises only longer loops. With plain
loops in their place, a fit to three or eight inputs, `baseline` and a spline's certificate take about 25% longer.

Each operation is given twice: as a line of NumPy, which defines it and runs under NUMBA_DISABLE_JIT=1, and as LLVM
instructions. Arrays must be C-ordered float64, and are indexed as if they were flat.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck
from numba.extending import intrinsic, models, register_model

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import INTERPRETED, formula

_REGISTER = ir.VectorType(ir.DoubleType(), 4)
_LANES = ir.VectorType(ir.IntType(32), 4)
_FLAGS = ("reassoc", "contract")


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)


def _compiles(in_numpy: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorates a function that takes the arguments' types, and returns a signature and a writer of instructions."""
    return lambda definition: in_numpy if INTERPRETED else intrinsic(definition)


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    parts = context.make_array(kind)(context, builder, array)
    for end in (at, builder.add(at, at.type(3))) if context.enable_boundscheck else ():
        do_boundscheck(context, builder, end, parts.nitems)
    return builder.bitcast(builder.gep(parts.data, [at]), _REGISTER.as_pointer())


@_compiles(lambda: np.zeros(4))
def zero(typing: Any) -> Any:
    return _VECTOR(), lambda *_: _REGISTER(None)


@_compiles(lambda array, at: array.take(int(at) + np.arange(4)))
def load(typing: Any, array: Any, at: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return (_VECTOR(array, types.intp), write) if _is_plain(array) else None


@_compiles(lambda array, at, vector: array.put(int(at) + np.arange(4), vector))
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _VECTOR), write) if _is_plain(array) else None


@_compiles(lambda total, factor, vector: total + factor * vector)
def plus(typing: Any, total: Any, factor: Any, vector: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = values[1]
        if factor != _VECTOR:  # a float, which is copied to all four lanes
            factors = builder.insert_element(_REGISTER(None), factors, _LANES.element(0))
            factors = builder.shuffle_vector(factors, factors, _LANES(None))
        return builder.fadd(values[0], builder.fmul(factors, values[2], flags=_FLAGS), flags=_FLAGS)

    return _VECTOR(_VECTOR, _VECTOR if factor == _VECTOR else types.float64, _VECTOR), write


@_compiles(lambda vector, which: vector[which])
def lane(typing: Any, vector: Any, which: Any) -> Any:
    return types.float64(_VECTOR, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@_compiles(lambda first, second: (np.minimum(first, second), np.maximum(first, second)))
def ordered(typing: Any, first: Any, second: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = [builder.select(builder.fcmp_ordered(test, *values), *values) for test in "<>"]
        return context.make_tuple(builder, signature.return_type, picks)

    return types.UniTuple(_VECTOR, 2)(_VECTOR, _VECTOR), write


@_compiles(lambda first, second: (first < second).any())
def any_below(typing: Any, first: Any, second: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(4))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_VECTOR, _VECTOR), write


@formula
def summed(vector: Any) -> float:
    return (lane(vector, 0) + lane(vector, 2)) + (lane(vector, 1) + lane(vector, 3))


@formula
def add_vector(array: Array, at: int, factor: float, vector: Any) -> None:
    store(array, at, plus(load(array, at), factor, vector))


@formula
def cubics(coef: Array, at: int, t: float) -> Any:
    """Four cubic polynomials at `t`, by Horner's rule. From `at` on, `coef` has one vector for each power."""
    upper = plus(load(coef, at + 8), t, load(coef, at + 12))
    return plus(load(coef, at), t, plus(load(coef, at + 4), t, upper))
