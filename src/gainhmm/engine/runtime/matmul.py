"""Products of several rows with one matrix, which reuse each weight from a register."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import has_avx512, step
from gainhmm.engine.runtime.linalg import store_rows
from gainhmm.engine.runtime.memory import LANES, Float32Array, FloatArray, Int32Array, pad_to_vectors
from gainhmm.engine.runtime.vectors import Vector, load

# Eight sums in flight hide the latency of a multiply-add. Without AVX-512, each vector takes two registers or more.
_TILE_ROW_COUNT = 8 if has_avx512() else 4


@dataclass(frozen=True)
class LinearLayers:
    """A list of affine maps. Each 16 outputs of a layer are stored as their bias, then their weights for each input."""

    shapes: Int32Array  # (layer_count, 3): the offset into `parameters`, the input count and the padded output count
    parameters: Float32Array


def create_linear_layers(layers: Iterable[tuple[FloatArray, FloatArray | None]]) -> LinearLayers:
    """Each layer is given as weights of shape (output_count, input_count), and a bias or None."""
    shapes, parts, offset = [], [np.zeros(0, np.float32)], 0
    for weights, bias in layers:
        rows = pad_to_vectors(np.vstack([np.zeros(len(weights)) if bias is None else bias, weights.T]))
        shapes.append((offset, weights.shape[1], rows.shape[1]))
        parts.append(rows.reshape(len(rows), -1, LANES).swapaxes(0, 1).ravel())
        offset += rows.size
    return LinearLayers(np.array(shapes, np.int32), np.concatenate(parts))


@step
def multiply_rows(
    x: Float32Array,
    x_stride: int,
    row_count: int,
    matrix: Float32Array,
    matrix_stride: int,
    inner_count: int,
    bias: Vector,
    accumulate: bool,
    y: Float32Array,
    y_stride: int,
) -> None:
    """`y = x @ matrix + bias`, or `y +=` that if `accumulate`.

    Args:
        x: (row_count, inner_count), with rows `x_stride` apart. `row_count` is a multiple of 4.
        matrix: (inner_count, 16), with rows `matrix_stride` apart.
        y: (row_count, 16), with rows `y_stride` apart.
    """
    for row in range(0, row_count, _TILE_ROW_COUNT):
        upper_row = row + 4 if row + 4 < row_count else row  # if only four rows remain, both halves compute them
        x0, x4, y0, y4 = x + row * x_stride, x + upper_row * x_stride, y + row * y_stride, y + upper_row * y_stride
        x1, x2, x3 = x0 + x_stride, x0 + 2 * x_stride, x0 + 3 * x_stride
        a = b = c = d = e = f = g = h = bias
        if accumulate:
            a, b, c, d = a + load(y0, 0), b + load(y0, y_stride), c + load(y0, 2 * y_stride), d + load(y0, 3 * y_stride)
        if accumulate and _TILE_ROW_COUNT == 8:
            e, f, g, h = e + load(y4, 0), f + load(y4, y_stride), g + load(y4, 2 * y_stride), h + load(y4, 3 * y_stride)
        for i in range(inner_count):
            weights = load(matrix, i * matrix_stride)
            a, b, c, d = a + x0[i] * weights, b + x1[i] * weights, c + x2[i] * weights, d + x3[i] * weights
            if _TILE_ROW_COUNT == 8:
                e, f = e + x4[i] * weights, f + x4[x_stride + i] * weights
                g, h = g + x4[2 * x_stride + i] * weights, h + x4[3 * x_stride + i] * weights
        store_rows(y0, y_stride, a, b, c, d)
        if _TILE_ROW_COUNT == 8:
            store_rows(y4, y_stride, e, f, g, h)


@step
def get_output_count(layers: LinearLayers, index: int) -> int:
    """Return the output count of layer `index`, rounded up to a multiple of 16."""
    return int(layers.shapes[3 * index + 2])


@step
def apply_linear_layer(
    layers: LinearLayers, index: int, x: Float32Array, row_count: int, accumulate: bool, y: Float32Array
) -> None:
    """Apply layer `index` to `x` (row_count, input_count), and write or add the result to `y`.

    `y` has the shape (row_count, padded output count), and `row_count` is a multiple of 4.
    """
    parameters, input_count = layers.parameters + layers.shapes[3 * index], np.int64(layers.shapes[3 * index + 1])
    output_count = get_output_count(layers, index)
    for j in range(0, output_count, LANES):
        bias, weights = load(parameters, 0), parameters + LANES
        multiply_rows(x, input_count, row_count, weights, LANES, input_count, bias, accumulate, y + j, output_count)
        parameters = weights + input_count * LANES
