"""Matrices, and the few whole-array operations that the steps share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gainhmm.engine.runtime.compiler import has_avx512, step
from gainhmm.engine.runtime.memory import LANES, Float32Array, Int32Array, pad_to_vectors, round_up
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import (
    Vector,
    load,
    lower_half,
    make_run_exchangers,
    reduce_sum,
    splat,
    store,
)

_TILE_SIZE = 4 * LANES  # outputs that a dense layer works on at once: several sums hide the latency of an addition
_UNROLL_FACTOR = 2 if has_avx512() else 1  # two need eight sums, which must fit in the registers
(_even8, _odd8), (_even4, _odd4), (_even2, _odd2), (_even1, _odd1) = map(make_run_exchangers, (8, 4, 2, 1))


@dataclass(frozen=True)
class BandedMatrix:
    """A sparse matrix. Each vector of outputs keeps only the range of inputs that it depends on."""

    output_count: int
    ranges: Int32Array  # (outputs / 16, 2): the first input, and the last plus one
    weights: Float32Array  # a vector for each input of each range


def create_banded_matrix(matrix: Any) -> BandedMatrix:
    """From an array of shape (inputs, outputs)."""
    columns = np.hsplit(pad_to_vectors(matrix), round_up(matrix.shape[1]) // LANES)
    used = [np.flatnonzero(column.any(axis=1)) for column in columns]
    ranges = np.array([(rows[0], rows[-1] + 1) if len(rows) else (0, 0) for rows in used], np.int32)
    weights = np.concatenate([column[start:stop] for column, (start, stop) in zip(columns, ranges, strict=True)])
    return BandedMatrix(LANES * len(columns), ranges, weights)


@step
def multiply_banded(matrix: BandedMatrix, x: Float32Array, result: Float32Array) -> None:
    """`result = x @ matrix`"""
    weights, ranges = matrix.weights, matrix.ranges
    for j in range(0, matrix.output_count, LANES):
        a = b = splat(0)
        i, stop = np.int64(ranges[0]), ranges[1]
        while i + 1 < stop:
            a += x[i] * load(weights, 0)
            b += x[i + 1] * load(weights, LANES)
            i, weights = i + 2, weights + 2 * LANES
        if i < stop:
            a += x[i] * load(weights, 0)
            weights = weights + LANES
        store(result, j, a + b)
        ranges = ranges + 2


@step
def sum_each_vector(vectors: Float32Array, count: int, result: Float32Array) -> None:
    """`result[i]` is the sum of the i-th vector, for a multiple of 16 of them. `vectors` is overwritten."""
    for first in range(0, count, LANES):
        block = vectors + first * LANES
        for i in range(0, 4 * LANES, LANES):
            a, b, c, d = (
                load(block, i),
                load(block, i + 8 * LANES),
                load(block, i + 4 * LANES),
                load(block, i + 12 * LANES),
            )
            a, c = _even8(a, b) + _odd8(a, b), _even8(c, d) + _odd8(c, d)
            store(block, i, _even4(a, c) + _odd4(a, c))
        a, b, c, d = load(block, 0), load(block, 2 * LANES), load(block, LANES), load(block, 3 * LANES)
        a, c = _even2(a, b) + _odd2(a, b), _even2(c, d) + _odd2(c, d)
        store(result, first, _even1(a, c) + _odd1(a, c))


@step
def transpose(rows: Float32Array, count: int) -> None:
    """Transpose `rows` in place, from (16, count) to (count, 16). `count` is a multiple of 16."""
    scratch = allocate_scratch(count * LANES)
    for first in range(0, count, LANES):
        for row in range(4):
            source, target = rows + (row * count + first), scratch + (first + row) * LANES
            a, b, c, d = load(source, 0), load(source, 4 * count), load(source, 8 * count), load(source, 12 * count)
            a, b, c, d = _even8(a, c), _even8(b, d), _odd8(a, c), _odd8(b, d)
            store_rows(target, 4 * LANES, _even4(a, b), _odd4(a, b), _even4(c, d), _odd4(c, d))
    for i in range(0, count * LANES, 4 * LANES):
        a, b, c, d = (
            load(scratch, i),
            load(scratch, i + LANES),
            load(scratch, i + 2 * LANES),
            load(scratch, i + 3 * LANES),
        )
        a, b, c, d = _even2(a, c), _even2(b, d), _odd2(a, c), _odd2(b, d)
        store_rows(rows + i, LANES, _even1(a, b), _odd1(a, b), _even1(c, d), _odd1(c, d))


@step
def store_rows(target: Float32Array, stride: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    store(target, 0, a)
    store(target, stride, b)
    store(target, 2 * stride, c)
    store(target, 3 * stride, d)


@step
def multiply_banded_transposed(matrix: BandedMatrix, x: Float32Array, result: Float32Array, count: int) -> None:
    """`result = matrix @ x`, where `result` has `count` values, a multiple of 16."""
    weights, ranges, sums = matrix.weights, matrix.ranges, allocate_scratch(count * LANES)
    fill(sums, count * LANES, 0.0)
    for j in range(0, matrix.output_count, LANES):
        value = load(x, j)
        for i in range(ranges[0], ranges[1]):
            store(sums, i * LANES, load(sums, i * LANES) + value * load(weights, 0))
            weights = weights + LANES
        ranges = ranges + 2
    sum_each_vector(sums, count, result)


@dataclass(frozen=True)
class DenseLayer:
    """A full matrix and a bias. The matrix has bfloat16's precision, which halves the cache that it takes.

    Each 32-bit word holds two weights: one in its last 16 bits, and one that is the whole word read as a float32.
    """

    input_count: int  # an even number
    output_count: int  # rounded up to a multiple of 64
    weights: Float32Array  # (outputs / 64, inputs, 2, 16)
    bias: Float32Array


def create_dense_layer(weights: Any, bias: Any) -> DenseLayer:
    """From weights of shape (outputs, inputs)."""
    padding, input_count = round_up(len(bias), _TILE_SIZE) - len(bias), weights.shape[1]
    exact = np.pad(weights, ((0, padding), (0, 0))).astype(np.float32)
    exact[np.abs(exact) < 1e-9] = 1e-9  # so that no word is a denormal number
    bits = exact.view(np.uint32).reshape(len(exact) // _TILE_SIZE, 2, 2, LANES, input_count).transpose(2, 0, 4, 1, 3)
    lower = (bits[1] + 0x8000) >> 16
    words = (bits[0] - lower + 0x8000) & 0xFFFF0000 | lower
    return DenseLayer(input_count, len(exact), np.ascontiguousarray(words).view(np.float32), np.pad(bias, (0, padding)))


def read_dense_layer(arrays: Mapping[str, Any], name: str) -> DenseLayer:
    """From the arrays `NAME.weight` and `NAME.bias`. If they are absent, the layer has no inputs and no outputs."""
    return create_dense_layer(arrays.get(f"{name}.weight", np.zeros((0, 0))), arrays.get(f"{name}.bias", np.zeros(0)))


@step
def apply_dense_layer(layer: DenseLayer, x: Float32Array, count: int, result: Float32Array) -> None:
    """`result = weights @ x + bias`, taking `x` to be zero after its first `count` numbers."""
    for j in range(0, layer.output_count, _TILE_SIZE):
        bias, weights = layer.bias + j, layer.weights + (j * layer.input_count >> 1)
        a, b, c, d = load(bias, 0), load(bias, LANES), load(bias, 2 * LANES), load(bias, 3 * LANES)
        e = f = g = h = splat(0)
        for i in range(0, count, _UNROLL_FACTOR):
            value, left, right = splat(x[i]), load(weights, 0), load(weights, LANES)
            a, b = a + value * left, b + value * lower_half(left)
            c, d = c + value * right, d + value * lower_half(right)
            if _UNROLL_FACTOR == 2:
                value, left, right = splat(x[i + 1]), load(weights, 2 * LANES), load(weights, 3 * LANES)
                e, f = e + value * left, f + value * lower_half(left)
                g, h = g + value * right, h + value * lower_half(right)
            weights = weights + 2 * LANES * _UNROLL_FACTOR
        store(result, j, a + e)
        store(result, j + LANES, b + f)
        store(result, j + 2 * LANES, c + g)
        store(result, j + 3 * LANES, d + h)


@step
def copy(source: Float32Array, target: Float32Array, count: int) -> None:
    for i in range(0, count, LANES):
        store(target, i, load(source, i))


@step
def fill(target: Float32Array, count: int, value: float) -> None:
    for i in range(0, count, LANES):
        store(target, i, splat(value))


@step
def dot(a: Float32Array, b: Float32Array, count: int) -> float:
    result = splat(0)
    for i in range(0, count, LANES):
        result += load(a, i) * load(b, i)
    return reduce_sum(result)
