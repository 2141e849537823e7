"""Four floats in one vector register, for kernels only.

A cubic spline's entries come in fours. Numba vectorises only long loops, so these few operations are spelled out.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_operation: Any = intrinsic  # kernels call these without the first argument, which type checkers cannot know
_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_LANES = ir.VectorType(ir.IntType(32), 4)
_FLAGS = ("reassoc", "contract")


class _QuadType(types.Type):
    pass


_QUAD = _QuadType("Quad")


@register_model(_QuadType)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    parts = context.make_array(kind)(context, builder, array)
    for end in (at, builder.add(at, at.type(3))) if context.enable_boundscheck else ():
        cgutils.do_boundscheck(context, builder, end, parts.nitems)
    return builder.bitcast(builder.gep(parts.data, [at]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _LANES.element(0))
    return builder.shuffle_vector(first, first, _LANES(None))


@_operation
def zero(typing: Any) -> Any:
    return _QUAD(), lambda *_: _VECTOR(None)


@_operation
def load(typing: Any, array: Any, at: Any) -> Any:
    """`array.flat[at : at + 4]`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return (_QUAD(array, types.intp), write) if _is_plain(array) else None


@_operation
def store(typing: Any, array: Any, at: Any, quad: Any) -> Any:
    """`array.flat[at : at + 4] = quad`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _QUAD), write) if _is_plain(array) else None


@_operation
def plus(typing: Any, total: Any, factor: Any, quad: Any) -> Any:
    """`total + factor * quad`, where the factor is a float or a quad."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(_spread(builder, values[1]), values[2], flags=_FLAGS)
        return builder.fadd(values[0], product, flags=_FLAGS)

    return _QUAD(_QUAD, _QUAD if factor == _QUAD else types.float64, _QUAD), write


@_operation
def lane(typing: Any, quad: Any, which: Any) -> Any:
    """`quad[which]`."""
    return types.float64(_QUAD, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@_operation
def summed(typing: Any, quad: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        for partners in ([2, 3, 0, 1], [1, 0, 3, 2]):
            total = builder.fadd(total, builder.shuffle_vector(total, total, _LANES(partners)))
        return builder.extract_element(total, _LANES.element(0))

    return types.float64(_QUAD), write


@_operation
def full(typing: Any, value: Any) -> Any:
    return _QUAD(types.float64), lambda _, builder, __, values: _spread(builder, values[0])


@_operation
def ordered(typing: Any, first: Any, second: Any) -> Any:
    """The lesser of each lane, and the greater."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = [builder.select(builder.fcmp_ordered(test, *values), *values) for test in "<>"]
        return context.make_tuple(builder, signature.return_type, picks)

    return types.UniTuple(_QUAD, 2)(_QUAD, _QUAD), write


@_operation
def any_below(typing: Any, first: Any, second: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(4))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_QUAD, _QUAD), write


@_operation
def tagged(typing: Any, quad: Any, mask: Any, tag: Any) -> Any:
    """With `tag` in the place of the bits of `mask`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kept, tag = (
            _spread(builder, builder.bitcast(x, ir.DoubleType())) for x in (builder.not_(values[1]), values[2])
        )
        bits, kept, tag = (builder.bitcast(x, ir.VectorType(ir.IntType(64), 4)) for x in (values[0], kept, tag))
        return builder.bitcast(builder.or_(builder.and_(bits, kept), tag), _VECTOR)

    return _QUAD(_QUAD, types.int64, types.int64), write
