"""A vector of numbers that compiled loops keep in registers.

numba vectorizes a loop over memory, but cannot hold several running vector sums at once, which is
what makes a matrix product fast. LLVM splits these vectors to fit whatever processor it finds.
This module imports numba, so it is imported only where a loop is about to run.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

LANES = 16
_INT = ir.IntType(32)
# A loop calls each of these functions without its first argument.
intrinsic: Callable[[Callable], Callable[..., Any]] = extending.intrinsic


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, LANES))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_Lanes(kind.dtype))
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [row])


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Return zeros in the precision of an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(array.dtype)(array), emit


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Return a row of a contiguous array that has LANES columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Overwrite such a row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Start to bring such a row into the cache, and do not wait for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, to keep, as data

    return types.void(array, types.intp), emit


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """Return total + factor * lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, lanes = arguments
        product = builder.fmul(_repeated(builder, factor), lanes, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return total(total, total.dtype, lanes), emit


@intrinsic
def at_most(typing: Any, lanes: Any, limits: Any, floor: Any) -> Any:
    """Return a bit for each lane that is at most its own limit, or at most ``floor``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, limits, floor = arguments
        masks = (
            builder.fcmp_ordered("<=", lanes, top) for top in (limits, _repeated(builder, floor))
        )
        return builder.zext(builder.bitcast(builder.or_(*masks), ir.IntType(LANES)), _INT)

    return types.int32(lanes, lanes, lanes.dtype), emit
