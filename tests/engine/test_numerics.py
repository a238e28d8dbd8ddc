"""The vector operations, the FFT and the matrices, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm.engine.runtime import fft, linalg, vectors
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.fft import FftPlan
from gainhmm.engine.runtime.linalg import BandedMatrix, DenseLayer
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros, pack_struct, pad_to_vectors, round_up


@kernel
def compute_log_and_exp(x: Float32Array, count: int, logs: Float32Array, exps: Float32Array) -> int:
    for i in range(0, count, LANES):
        vectors.store(logs, i, vectors.log(vectors.load(x, i)))
        vectors.store(exps, i, vectors.exp(vectors.load(logs, i)))
    return 0


@kernel
def compute_coarse_log(x: Float32Array, count: int, logs: Float32Array) -> int:
    for i in range(0, count, LANES):
        vectors.store(logs, i, vectors.coarse_log(vectors.load(x, i)))
    return 0


@kernel
def compute_fft(plan: FftPlan, frame: Float32Array, spectrum: Float32Array, inverse: bool) -> int:
    if inverse:
        fft.compute_inverse_fft(plan, spectrum, frame)
    else:
        fft.compute_real_fft(plan, frame, spectrum)
    return 0


@kernel
def compute_products(
    matrix: BandedMatrix, layer: DenseLayer, x: Float32Array, y: Float32Array, count: int, results: Float32Array
) -> int:
    linalg.multiply_banded(matrix, x, results)
    linalg.multiply_banded_transposed(matrix, y, results + 256, count)
    linalg.apply_dense_layer(layer, x, layer.input_count, results + 512)
    return 0


def test_log_and_exp_meet_documented_error_bounds():
    x, (logs, exps) = np.geomspace(1e-17, 1e17, 16000, dtype=np.float32), allocate_zeros(2, 16000)
    compute_log_and_exp.load()(x, len(x), logs, exps)
    np.testing.assert_allclose(logs, np.log(x.astype(float)), atol=2e-5, rtol=0)
    np.testing.assert_allclose(exps, np.exp(logs.astype(float)), rtol=1e-5)


@pytest.mark.parametrize("size", [256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144])
def test_fft_matches_numpy(size):
    plan, x = fft.create_fft_plan(size), np.random.default_rng(size).standard_normal(size)
    frame, spectrum = allocate_zeros(2, 2 * plan.padded_bin_count)
    frame[:size] = x
    compute_fft.load()(pack_struct(plan), frame, spectrum, False)
    np.testing.assert_allclose([1, 1j] @ spectrum.reshape(2, -1)[:, : size // 2 + 1], np.fft.rfft(x), atol=1e-4)
    compute_fft.load()(pack_struct(plan), frame, spectrum, True)
    np.testing.assert_allclose(frame[:size] / plan.half_size, x, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 60), st.integers(1, 200), st.floats(0, 1), st.integers(0, 99))
def test_matrix_products_match_numpy(pairs, output_count, density, seed):
    rng, input_count = np.random.default_rng(seed), 2 * pairs
    matrix = rng.standard_normal((input_count, output_count)) * (rng.random((input_count, output_count)) < density)
    x, (y, bias), results = (
        rng.standard_normal(input_count),
        rng.standard_normal((2, output_count)),
        allocate_zeros(3, 256),
    )
    structs = pack_struct(linalg.create_banded_matrix(matrix)), pack_struct(linalg.create_dense_layer(matrix.T, bias))
    compute_products.load()(*structs, pad_to_vectors(x), pad_to_vectors(y), round_up(input_count), results)
    np.testing.assert_allclose(results[0, :output_count], x @ matrix, atol=1e-4)
    np.testing.assert_allclose(results[1, :input_count], matrix @ y, atol=1e-4)
    assert (np.abs(results[2, :output_count] - x @ matrix - bias) <= 2**-8 * np.abs(x) @ np.abs(matrix) + 1e-5).all()


def test_the_coarse_logarithm_is_within_its_stated_error():
    x = np.geomspace(1e-37, 1e38, 1000 * LANES).astype(np.float32)
    logs = np.empty_like(x)
    compute_coarse_log.load()(x, len(x), logs)
    np.testing.assert_allclose(logs, np.log(x.astype(float)), rtol=0, atol=7e-4)
