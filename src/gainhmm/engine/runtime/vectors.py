"""Sixteen float32 numbers as one value in compiled code.

The arithmetic operators work on these, and scalars are broadcast. LLVM turns each operation into
one AVX-512 instruction, two AVX2 ones or four NEON ones, so no inner loop depends on the auto-vectorizer.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from gainhmm.engine.runtime.memory import LANES
from gainhmm.engine.runtime.pointers import emit_element_address, intrinsic

Vector = Any

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_FMA_FLAGS = ("contract",)  # a multiply and an add may become one instruction; nothing is reordered

# Least-squares fits on Chebyshev points, highest power first.
_LOG1P_COEFFICIENTS = (0.1680199, -0.2720461, 0.3384146, -0.4993433, 0.9998797, 0.0)
_EXP2_COEFFICIENTS = (0.00960042, 0.05591706, 0.24023719, 0.69312197, 1.0)
# A minimax fit to log m − (m + 126) log 2 for m from 1 to 2. It is exact at both ends.
_MANTISSA_COEFFICIENTS = (0.1103621, -0.7345559, 1.4311329, -88.836631)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = VectorType()
register_model(VectorType)(lambda manager, value_type: models.PrimitiveModel(manager, value_type, _FLOATS))


def _shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _make_lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that broadcasts every scalar, and then calls `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def broadcast(value: Any, value_type: Any) -> Any:
            if value_type == _VECTOR:
                return value
            first = builder.insert_element(
                _FLOATS(None), context.cast(builder, value, value_type, types.float32), _INT(0)
            )
            return _shuffle(builder, first, first, [0] * LANES)

        return emit(builder, *map(broadcast, args, signature.args))

    return generate


def _make_unary(emit: Callable[..., Any], result: Any = _VECTOR) -> Any:
    return intrinsic(lambda context, a: (result(a), _make_lowering(emit)))


def _make_binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda context, a, b: (_VECTOR(a, b), _make_lowering(emit)))


def _define_operator(instruction: str, *operations: Any) -> None:
    generate = _make_lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FMA_FLAGS))
    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
        for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(operation, *pair)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _emit_vector_address(context: Any, builder: Any, array: Any, index: Any, dtype: Any) -> Any:
    address = emit_element_address(context, builder, array, index, dtype, LANES)
    return builder.bitcast(address, ir.VectorType(context.get_data_type(dtype), LANES).as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index : index + 16]`, from float32 or float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_emit_vector_address(context, builder, args[0], args[1], array.dtype), align=1)
        return builder.fptrunc(values, _FLOATS) if array.dtype == types.float64 else values

    return _VECTOR(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index : index + 16] = vector`, for float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_vector_address(context, builder, args[0], args[1], array.dtype), align=1)

    return types.none(array, types.int64, _VECTOR), generate


def _make_constant(value: float) -> Any:
    return _FLOATS([value] * LANES)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=_FMA_FLAGS)


def _multiply_constant(builder: Any, a: Any, factor: float) -> Any:
    return builder.fmul(a, _make_constant(factor), flags=_FMA_FLAGS)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _clip(builder: Any, x: Any, low: Any, high: Any) -> Any:
    return _minimum(builder, _maximum(builder, x, low), high)


def _where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _make_llvm_call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        value_type = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, value_type, f"llvm.{name}.v{LANES}f32"), [x])

    return emit


def _make_reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            x = combine(builder, _shuffle(builder, x, x, range(half)), _shuffle(builder, x, x, range(half, 2 * half)))
        return builder.extract_element(x, _INT(0))

    return emit


def _evaluate_polynomial(builder: Any, x: Any, coefficients: tuple[float, ...]) -> Any:
    result = _make_constant(coefficients[0])
    for coefficient in coefficients[1:]:
        result = _add(builder, builder.fmul(result, x, flags=_FMA_FLAGS), _make_constant(coefficient))
    return result


def _log(builder: Any, x: Any) -> Any:
    """Split off the power of two that leaves a factor between √½ and √2, and fit a polynomial to the rest."""
    bits, shift = builder.bitcast(x, _INTS), _INTS([23] * LANES)
    exponent = builder.ashr(builder.sub(bits, _INTS([0x3F3504F3] * LANES)), shift)
    factor = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    remainder = _evaluate_polynomial(builder, builder.fsub(factor, _make_constant(1)), _LOG1P_COEFFICIENTS)
    return _add(builder, remainder, _multiply_constant(builder, builder.sitofp(exponent, _FLOATS), math.log(2)))


def _coarse_log(builder: Any, x: Any) -> Any:
    """The bits of a float, read as an integer, interpolate its logarithm linearly. A cubic corrects that."""
    bits = builder.bitcast(x, _INTS)
    mantissa = builder.or_(builder.and_(bits, _INTS([0x007FFFFF] * LANES)), _INTS([0x3F800000] * LANES))
    correction = _evaluate_polynomial(builder, builder.bitcast(mantissa, _FLOATS), _MANTISSA_COEFFICIENTS)
    return _add(builder, correction, _multiply_constant(builder, builder.sitofp(bits, _FLOATS), math.log(2) / 2**23))


def _exp(builder: Any, x: Any) -> Any:
    """Adding 1.5 × 2²³ rounds the power of two to an integer, and leaves it in the lowest bits."""
    power = _multiply_constant(builder, _clip(builder, x, _make_constant(-40), _make_constant(40)), 1 / math.log(2))
    shifted = builder.fadd(power, _make_constant(1.5 * 2**23))
    fraction = builder.fsub(power, builder.fsub(shifted, _make_constant(1.5 * 2**23)))
    remainder = builder.bitcast(_evaluate_polynomial(builder, fraction, _EXP2_COEFFICIENTS), _INTS)
    return builder.bitcast(
        builder.add(remainder, builder.shl(builder.bitcast(shifted, _INTS), _INTS([23] * LANES))), _FLOATS
    )


def _sigmoid(builder: Any, x: Any) -> Any:
    return builder.fdiv(_make_constant(1), builder.fadd(_make_constant(1), _exp(builder, builder.fneg(x))))


def _lower_half(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _INTS), _INTS([16] * LANES)), _FLOATS)


def make_shuffle(lanes: Iterable[int]) -> Any:
    """Make a compiled function that selects `lanes` from the concatenation of two vectors."""
    order = list(lanes)
    return _make_binary(lambda builder, a, b: _shuffle(builder, a, b, order))


def make_interleavers(run_length: int) -> tuple[Any, Any]:
    """Make the functions that give the low and high half of two vectors interleaved in runs of `run_length` lanes."""
    order = [
        start + vector + i for start in range(0, LANES, run_length) for vector in (0, LANES) for i in range(run_length)
    ]
    return make_shuffle(order[:LANES]), make_shuffle(order[LANES:])


def make_run_exchangers(run_length: int) -> tuple[Any, Any]:
    """Make the functions that give the even runs of two vectors in turn, and their odd runs.

    No lane moves further than `run_length`, so without AVX-512 they are far cheaper than `make_interleavers`.
    """
    order = [lane + (LANES - run_length if lane & run_length else 0) for lane in range(LANES)]
    return make_shuffle(order), make_shuffle(lane + run_length for lane in order)


splat = _make_unary(lambda builder, x: x)
absolute = _make_unary(_make_llvm_call("fabs"))
sqrt = _make_unary(_make_llvm_call("sqrt"))
log = _make_unary(_log)  # within 2e-5 for positive numbers; about −88 for zero
coarse_log = _make_unary(_coarse_log)  # within 7e-4, in about half the instructions
# Within 1e-5 of the value, with the argument clamped to ±40 so that products stay normal numbers
exp = _make_unary(_exp)
sigmoid = _make_unary(_sigmoid)
reverse = _make_unary(lambda builder, x: _shuffle(builder, x, x, reversed(range(LANES))))
even_lanes, odd_lanes = make_shuffle(range(0, 2 * LANES, 2)), make_shuffle(range(1, 2 * LANES, 2))
lower_half = _make_unary(_lower_half)  # the last 16 bits of each number, read as a bfloat16
reduce_sum = _make_unary(_make_reduction(_add), types.float32)
reduce_max = _make_unary(_make_reduction(_maximum), types.float32)
maximum = _make_binary(_maximum)
minimum = _make_binary(_minimum)
clip = intrinsic(lambda context, x, low, high: (_VECTOR(x, low, high), _make_lowering(_clip)))
where_less = intrinsic(lambda context, a, b, x, y: (_VECTOR(a, b, x, y), _make_lowering(_where_less)))  # x if a < b
