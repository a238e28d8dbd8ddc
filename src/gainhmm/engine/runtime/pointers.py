"""Arrays and packed structs in compiled code.

Both are raw pointers: `array[i]` is an element, and `array + n` is the array from element n on. If the environment
variable GAINHMM_BOUNDS_CHECK is 1, every pointer also carries the bounds of its array, an access outside them raises
`IndexError`, and scratch arrays are filled with NaN, which exposes a read before the first write.
"""

import operator
import os
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_builtin, models, register_model, type_callable, unbox

from gainhmm.engine.runtime.memory import ARRAY_DTYPES, CACHE_LINE_BYTES, SCALAR_DTYPES, Float32Array, get_struct_layout

BOUNDS_CHECK = os.environ.get("GAINHMM_BOUNDS_CHECK") == "1"

# Callers of an intrinsic omit its first parameter, which no annotation can express.
intrinsic: Any = extending.intrinsic

_INT32, _INT64, _ADDRESS = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
_POINTER = ir.LiteralStructType([_ADDRESS] * 3) if BOUNDS_CHECK else _ADDRESS  # address, lower and upper bound


class ArrayType(types.CPointer):
    """The Numba type of an array."""

    def __init__(self, dtype: types.Type) -> None:
        super().__init__(dtype)
        self.name = f"Pointer[{dtype}]"


class StructType(types.Type):
    """The Numba type of a packed struct."""

    def __init__(self, struct_type: type) -> None:
        self.struct_type = struct_type
        super().__init__(f"Struct[{struct_type.__module__}.{struct_type.__name__}]")


for _type_class in (ArrayType, StructType):
    register_model(_type_class)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _POINTER))


def get_numba_type(annotation: Any) -> types.Type:
    """Return the Numba type of a parameter or field with this `annotation`."""
    if annotation in SCALAR_DTYPES:
        return getattr(types, SCALAR_DTYPES[annotation])
    if annotation in ARRAY_DTYPES:
        return ArrayType(getattr(types, ARRAY_DTYPES[annotation]))
    return StructType(annotation)


def _make_pointer(builder: Any, address: Any, byte_count: Any) -> Any:
    if not BOUNDS_CHECK:
        return address
    return cgutils.make_anonymous_struct(builder, [address, address, builder.gep(address, [byte_count])])


def _get_address(builder: Any, pointer: Any) -> Any:
    return builder.extract_value(pointer, 0) if BOUNDS_CHECK else pointer


def _offset_address(builder: Any, pointer: Any, index: Any, element_type: Any) -> Any:
    elements = builder.bitcast(_get_address(builder, pointer), element_type.as_pointer())
    return builder.gep(elements, [index], inbounds=not BOUNDS_CHECK)


def emit_element_address(context: Any, builder: Any, array: Any, index: Any, dtype: Any, count: int = 1) -> Any:
    """Emit the address for an access to `count` elements of type `dtype`, starting at `array[index]`."""
    address = _offset_address(builder, array, index, context.get_data_type(dtype))
    if BOUNDS_CHECK:
        start, end = (builder.ptrtoint(each, _INT64) for each in (address, builder.gep(address, [_INT64(count)])))
        lower, upper = (builder.ptrtoint(builder.extract_value(array, member), _INT64) for member in (1, 2))
        is_outside = builder.or_(builder.icmp_unsigned("<", start, lower), builder.icmp_unsigned(">", end, upper))
        with builder.if_then(is_outside, likely=False):
            message = f"array index out of bounds in {context.fndesc.qualname}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return address


def _emit_item_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    return emit_element_address(context, builder, args[0], index, signature.args[0].dtype)


@lower_builtin(operator.getitem, ArrayType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_emit_item_address(context, builder, signature, args))


@lower_builtin(operator.setitem, ArrayType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _emit_item_address(context, builder, signature, args))


@type_callable(operator.add)
def _type_array_offset(context: Any) -> Any:
    return lambda array, count: array if isinstance(array, ArrayType) and isinstance(count, types.Integer) else None


@lower_builtin(operator.add, ArrayType, types.Integer)
def _offset_array(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    element_type = context.get_data_type(signature.args[0].dtype)
    address = builder.bitcast(_offset_address(builder, args[0], args[1], element_type), _ADDRESS)
    return builder.insert_value(args[0], address, 0) if BOUNDS_CHECK else address


@intrinsic
def allocate_scratch(typing_context: Any, count: Any) -> Any:
    """Allocate `count` uninitialized float32 values on the stack. They are valid until the calling step returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte_count = builder.mul(args[0], _INT64(4))
        address = builder.alloca(ir.IntType(8), byte_count)
        address.align = CACHE_LINE_BYTES
        if BOUNDS_CHECK:
            cgutils.memset(builder, address, byte_count, 0xFF)
        return _make_pointer(builder, address, byte_count)

    return get_numba_type(Float32Array)(types.int64), generate


def make_cast(annotation: Any) -> Any:
    """Make a compiled function that reinterprets an array or packed struct as the type `annotation`."""

    def cast(typing_context: Any, source: Any) -> Any:
        return get_numba_type(annotation)(source), lambda context, builder, signature, args: args[0]

    return intrinsic(cast)


@unbox(ArrayType)
@unbox(StructType)
def _unbox_array(numba_type: Any, array: Any, c: Any) -> NativeValue:
    """NumPy's `PyArray_DATA`: the data pointer follows the object header."""
    address = c.builder.load(cgutils.pointer_add(c.builder, array, object.__basicsize__, _ADDRESS.as_pointer()))
    byte_count = None
    if BOUNDS_CHECK:
        nbytes = c.pyapi.object_getattr_string(array, "nbytes")
        byte_count = c.pyapi.long_as_longlong(nbytes)
        c.pyapi.decref(nbytes)
    return NativeValue(_make_pointer(c.builder, address, byte_count))


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        layout = get_struct_layout(struct.struct_type)
        return get_numba_type(layout[name][1]) if name in layout else None


def _emit_header_address(builder: Any, struct: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(_offset_address(builder, struct, _INT64(offset), ir.IntType(8)), value_type.as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, numba_type: Any, struct: Any, name: str) -> Any:
    def load_header(offset: int, value_type: Any, *, is_constant: bool) -> Any:
        value = builder.load(_emit_header_address(builder, struct, offset, value_type))
        if is_constant:  # lets LLVM hoist the load out of loops
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    offset, annotation = get_struct_layout(numba_type.struct_type)[name]
    if annotation in SCALAR_DTYPES:
        is_frozen = numba_type.struct_type.__dataclass_params__.frozen
        return load_header(offset, context.get_value_type(get_numba_type(annotation)), is_constant=is_frozen)
    data_offset = builder.zext(load_header(offset, _INT32, is_constant=True), _INT64)
    byte_count = load_header(offset + 4, _INT32, is_constant=True) if BOUNDS_CHECK else None
    return _make_pointer(builder, _offset_address(builder, struct, data_offset, ir.IntType(8)), byte_count)


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, annotation = get_struct_layout(signature.args[0].struct_type)[name]
    value = context.cast(builder, args[1], signature.args[1], get_numba_type(annotation))
    builder.store(value, _emit_header_address(builder, args[0], offset, value.type))
