"""A vector of numbers that compiled loops keep in registers.

numba vectorizes a loop over memory, but cannot hold several running vector sums at once, which is
what makes a matrix product fast. LLVM splits these vectors to fit whatever processor it finds.
They take +, - and *, with a vector or a number on the right.

This module imports numba, so it is imported only where a loop is about to run.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, njit, types

_features = config.CPU_FEATURES  # type: ignore[attr-defined]
if _features is None:
    with suppress(RuntimeError):  # LLVM cannot tell on every processor
        _features = binding.get_host_cpu_features().flatten()
# A vector fills two registers, whose operations overlap. Wider ones would run out of registers.
VECTOR_BYTES = 128 if "+avx512f" in str(_features) else 64
# For each size of number, the degree at which Taylor's series of 2^x is exact on [-1/2, 1/2].
_DEGREES = {32: 6, 64: 11}
_INT = ir.IntType(32)

# With no flags of its own, an operation would get those of the loop, which may reorder it.
_IN_ORDER = ["contract"]

# Marks a part of a compiled loop.
inlined: Callable[[Callable], Callable[..., Any]] = njit(inline="always")


def intrinsic(definition: Callable) -> Callable[..., Any]:
    """Mark a function that emits instructions. A loop calls it without its first argument."""
    return _refuse if config.DISABLE_JIT else extending.intrinsic(definition)  # type: ignore[attr-defined]


def _refuse(*arguments: Any) -> None:
    # An error during the import would leave other threads with half a module, and another error.
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, and the loops for large data exist only as machine code. Unset "
        "it, or use fewer rows."
    )


@inlined
def push(heap: Any, value: float) -> None:
    """Put a value in the place of a heap's largest, which stands first, if it is smaller."""
    node = 0
    while node < len(heap) and value < heap[node]:
        child = 2 * node + 1
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        heap[node] = max(value, heap[child]) if child < len(heap) else value
        node = child


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"lanes({dtype})")


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.count))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_Lanes(kind.dtype))
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [row])


def _repeated(builder: Any, number: Any, lanes: Any) -> Any:
    first = builder.insert_element(lanes, number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.type.count)(None))


def _arithmetic(name: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes, other = arguments
    if not isinstance(signature.args[1], _Lanes):
        number = context.cast(builder, other, signature.args[1], signature.return_type.dtype)
        other = _repeated(builder, number, lanes)
    return getattr(builder, name)(lanes, other, flags=_IN_ORDER)


for _operation, _name in {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul"}.items():
    extending.type_callable(_operation)(
        lambda context: lambda lanes, other: lanes if isinstance(lanes, _Lanes) else None
    )
    extending.lower_builtin(_operation, _Lanes, types.Any)(partial(_arithmetic, _name))


def _elementwise(name: str) -> Callable[..., Any]:
    @intrinsic
    def function(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0].type
            declared = builder.module.declare_intrinsic(
                f"llvm.{name}.v{lanes.count}f{lanes.dtype.bitwidth}",
                fnty=ir.FunctionType(vector, [vector]),
            )
            return builder.call(declared, arguments)

        return lanes(lanes), emit

    return function


magnitude = _elementwise("fabs")
root = _elementwise("sqrt")


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Return zeros in the precision of an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(array.dtype)(array), emit


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Return one of the vectors that lie end to end in a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Overwrite such a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def power_of_two(typing: Any, lanes: Any, floor: Any) -> Any:
    """Return 2^max(x, floor). A polynomial takes the fraction, and the exponent's bits the rest."""
    n_bits = lanes.dtype.bitwidth
    mantissa = int(np.finfo(lanes.dtype.name).nmant)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        floors = _repeated(builder, arguments[1], x)
        x = builder.select(builder.fcmp_ordered(">", x, floors), x, floors)
        # Adding this rounds x to a whole number, which then stands in the lowest bits.
        shift = x.type(3.0 * 2 ** (mantissa - 1))
        whole = builder.fadd(x, shift, flags=_IN_ORDER)
        fraction = builder.fsub(x, builder.fsub(whole, shift, flags=_IN_ORDER), flags=_IN_ORDER)
        terms = [x.type(log(2) ** n / factorial(n)) for n in range(_DEGREES[n_bits] + 1)]
        total = terms.pop()
        for term in reversed(terms):
            total = builder.fmul(total, fraction, flags=_IN_ORDER)
            total = builder.fadd(total, term, flags=_IN_ORDER)
        bits = ir.VectorType(ir.IntType(n_bits), lanes.count)
        exponent = builder.shl(builder.bitcast(whole, bits), bits(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(total, bits), exponent), x.type)

    return lanes(lanes, lanes.dtype), emit


@intrinsic
def at_most(typing: Any, lanes: Any, limits: Any, floor: Any) -> Any:
    """Return a bit for each lane that is at most its own limit, or at most ``floor``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, limits, floor = arguments
        floors = _repeated(builder, floor, values)
        limits = builder.select(builder.fcmp_ordered(">", limits, floors), limits, floors)
        mask = builder.fcmp_ordered("<=", values, limits)
        return builder.zext(builder.bitcast(mask, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes, lanes, lanes.dtype), emit
