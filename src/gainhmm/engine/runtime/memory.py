"""Packed structs: a dataclass of numbers, arrays and nested dataclasses in one buffer.

Numba takes about as long to unbox twenty arrays as the engine takes to process a frame, so kernels receive the address
of a packed struct and read its fields by name. The header has 8 bytes for each field: a scalar's value, or the int32
offset and int32 byte count of an array or nested struct. Offsets are relative, so a packed struct can be copied.
"""

import dataclasses
import typing
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

UInt8Array = NDArray[np.uint8]
Int16Array = NDArray[np.int16]
Int32Array = NDArray[np.int32]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
FloatArray = NDArray[np.floating[Any]]  # either precision; not valid in a packed struct

LANES = 16  # float32 values in a vector
CACHE_LINE_BYTES = 64  # the alignment of every array
ARRAY_DTYPES: dict[Any, str] = {
    UInt8Array: "uint8",
    Int16Array: "int16",
    Int32Array: "int32",
    Float32Array: "float32",
    Float64Array: "float64",
}
SCALAR_DTYPES: dict[Any, str] = {int: "int64", bool: "int64", float: "float32"}
_HEADER_ENTRY_BYTES = 8


def round_up(count: int, multiple: int = LANES) -> int:
    """Round `count` up to a multiple of `multiple`."""
    return -(-count // multiple) * multiple


def pad_to_vectors(values: Any, fill_value: float = 0.0) -> Float32Array:
    """Convert `values` to float32, and pad the last axis to a multiple of `LANES` with `fill_value`."""
    *leading_shape, count = np.shape(values)
    result = np.full((*leading_shape, round_up(count)), fill_value, np.float32)
    result[..., :count] = values
    return result


def allocate_zeros(*shape: int) -> Float32Array:
    """Allocate float32 zeros, with the last axis of `shape` rounded up to a multiple of `LANES`."""
    return np.zeros((*shape[:-1], round_up(shape[-1])), np.float32)


def allocate_aligned(byte_count: int) -> UInt8Array:
    """Allocate `byte_count` zero bytes that start on a cache line."""
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + byte_count]


def pack_struct(struct: Any) -> UInt8Array:
    """Pack the dataclass instance `struct` into one aligned buffer."""
    layout = get_struct_layout(struct.__class__)
    size = round_up(_HEADER_ENTRY_BYTES * len(layout), CACHE_LINE_BYTES)
    writes = []
    for name, (header_offset, annotation) in layout.items():
        value = getattr(struct, name)
        if annotation in SCALAR_DTYPES:
            writes.append((header_offset, np.array([value], SCALAR_DTYPES[annotation])))
            continue
        is_array = annotation in ARRAY_DTYPES
        data = np.ascontiguousarray(value, ARRAY_DTYPES[annotation]).ravel() if is_array else pack_struct(value)
        writes += [(header_offset, np.array([size, data.nbytes], np.int32)), (size, data)]
        size += round_up(data.nbytes, CACHE_LINE_BYTES)
    packed_struct = allocate_aligned(size)
    for offset, data in writes:
        packed_struct[offset : offset + data.nbytes] = data.view(np.uint8)
    return packed_struct


def get_field(packed_struct: UInt8Array, struct_type: type, path: str) -> NDArray[Any]:
    """Return a flat, writable view of the field at `path`, such as `"analysis.tracker.psd"`. A scalar has size 1."""
    name, _, nested_path = path.partition(".")
    header_offset, annotation = get_struct_layout(struct_type)[name]
    header_entry = packed_struct[header_offset : header_offset + _HEADER_ENTRY_BYTES]
    if annotation in SCALAR_DTYPES:
        return header_entry.view(SCALAR_DTYPES[annotation])[:1]
    offset, byte_count = header_entry.view(np.int32).tolist()
    data = packed_struct[offset : offset + byte_count]
    return get_field(data, annotation, nested_path) if nested_path else data.view(ARRAY_DTYPES.get(annotation, "uint8"))


@cache
def get_struct_layout(struct_type: type) -> dict[str, tuple[int, Any]]:
    """Map each field name of the dataclass `struct_type` to its header offset and its annotation."""
    annotations = typing.get_type_hints(struct_type)
    return {
        field.name: (_HEADER_ENTRY_BYTES * index, annotations[field.name])
        for index, field in enumerate(dataclasses.fields(struct_type))
    }
