"""The FFT of one real frame, for sizes of 2ⁿ or 3 × 2ⁿ from 256 up.

A stream has one frame to transform at a time, and library FFTs plan and allocate on every call, which costs more than
all the rest of a frame. This is Stockham's radix-2 algorithm on whole vectors.

A spectrum is `padded_bin_count` real parts and then `padded_bin_count` imaginary parts.
"""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, even_lanes, load, make_interleavers, odd_lanes, reverse, splat, store


@dataclass(frozen=True)
class FftPlan:
    half_size: int  # half the size: the length of the underlying complex FFT
    padded_bin_count: int  # the number of bins, rounded up to a multiple of 16
    twiddles: Float32Array  # (4, 2, half / 2): for the stages whose runs are shorter than a vector
    rotation: Float32Array  # (2, half): exp(−iπk / half)


def get_fft_size(sample_count: int) -> int:
    """Return the smallest supported size of at least `sample_count`."""
    return min(size for n in range(7, 14) for size in (2 << n, 3 << n) if size >= sample_count)


def create_fft_plan(size: int) -> FftPlan:
    half_size = size // 2
    run_lengths = 2 ** np.arange(4)[:, None]
    twiddles = np.exp(-2j * np.pi * (np.arange(half_size // 2) // run_lengths * run_lengths) / half_size)
    rotation = np.exp(-1j * np.pi * np.arange(half_size) / half_size)
    return FftPlan(
        half_size,
        half_size + LANES,
        np.stack([twiddles.real, twiddles.imag], 1),
        np.stack([rotation.real, rotation.imag]),
    )


(_low1, _high1), (_low2, _high2), (_low4, _high4), (_low8, _high8) = map(make_interleavers, (1, 2, 4, 8))


@step
def _store_interleaved(target: Float32Array, i: int, run_length: int, a: Vector, b: Vector) -> None:
    """Store elements `i` to `i + 15` of two sequences, interleaved in `target` in runs of `run_length`."""
    if run_length == 1:
        a, b = _low1(a, b), _high1(a, b)
    elif run_length == 2:
        a, b = _low2(a, b), _high2(a, b)
    elif run_length == 4:
        a, b = _low4(a, b), _high4(a, b)
    else:
        a, b = _low8(a, b), _high8(a, b)
    store(target, 2 * i, a)
    store(target, 2 * i + LANES, b)


@step
def _compute_butterfly(
    plan: FftPlan, x: Float32Array, i: int, cos: Vector, sin: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    j = i + (plan.half_size >> 1)
    ar, ai, br, bi = load(x, i), load(x, i + plan.padded_bin_count), load(x, j), load(x, j + plan.padded_bin_count)
    dr, di = ar - br, ai - bi
    return ar + br, ai + bi, dr * cos - di * sin, dr * sin + di * cos


@step
def _apply_radix_3_stage(x: Float32Array, third: int, padded_bin_count: int) -> None:
    for i in range(0, third, LANES):
        real, imag = x + i, x + (padded_bin_count + i)
        ar, br, cr = load(real, 0), load(real, third), load(real, 2 * third)
        ai, bi, ci = load(imag, 0), load(imag, third), load(imag, 2 * third)
        mr, mi = ar - 0.5 * (br + cr), ai - 0.5 * (bi + ci)
        dr, di = 0.75**0.5 * (bi - ci), 0.75**0.5 * (cr - br)
        store(real, 0, ar + br + cr)
        store(imag, 0, ai + bi + ci)
        store(real, third, mr + dr)
        store(imag, third, mi + di)
        store(real, 2 * third, mr - dr)
        store(imag, 2 * third, mi - di)


@step
def compute_complex_fft(plan: FftPlan, x: Float32Array, y: Float32Array) -> Float32Array:
    """Transform `x`, alternating between the buffers `x` and `y`. Return the one that contains the result."""
    pair_count, padded_bin_count, twiddles, run_length = plan.half_size >> 1, plan.padded_bin_count, plan.twiddles, 1
    while run_length < LANES:
        for i in range(0, pair_count, LANES):
            sr, si, dr, di = _compute_butterfly(plan, x, i, load(twiddles, i), load(twiddles, pair_count + i))
            _store_interleaved(y, i, run_length, sr, dr)
            _store_interleaved(y + padded_bin_count, i, run_length, si, di)
        x, y, twiddles, run_length = y, x, twiddles + plan.half_size, 2 * run_length
    while plan.half_size & run_length == 0:
        for i in range(0, pair_count, LANES):
            start = i & -run_length
            sr, si, dr, di = _compute_butterfly(
                plan, x, i, splat(plan.twiddles[start]), splat(plan.twiddles[pair_count + start])
            )
            store(y, i + start, sr)
            store(y, i + start + run_length, dr)
            store(y, padded_bin_count + i + start, si)
            store(y, padded_bin_count + i + start + run_length, di)
        x, y, run_length = y, x, 2 * run_length
    if run_length < plan.half_size:
        _apply_radix_3_stage(x, run_length, padded_bin_count)
    return x


@step
def _split_real_spectrum(plan: FftPlan, source: Float32Array, target: Float32Array, sign: float) -> None:
    """From the FFT of `even + i × odd` samples to the real frame's spectrum; with `sign` −1, back to its conjugate."""
    padded_bin_count = plan.padded_bin_count
    for k in range(0, plan.half_size, LANES):
        mirror = plan.half_size - k - (LANES - 1)
        ar, ai = load(source, k), sign * load(source, padded_bin_count + k)
        br, bi = reverse(load(source, mirror)), sign * reverse(load(source, padded_bin_count + mirror))
        cos, sin = load(plan.rotation, k), load(plan.rotation, plan.half_size + k)
        store(target, k, 0.5 * (ar + br + cos * (ai + bi) + sin * (ar - br)))
        store(target, padded_bin_count + k, 0.5 * (ai - bi + sin * (ai + bi) - cos * (ar - br)))


@step
def compute_real_fft(plan: FftPlan, frame: Float32Array, spectrum: Float32Array) -> None:
    """Write the spectrum of `frame` to `spectrum`. Both have 2 × padded_bin_count values; `frame` is overwritten."""
    scratch = allocate_scratch(2 * plan.padded_bin_count)
    for i in range(0, plan.half_size, LANES):
        a, b = load(frame, 2 * i), load(frame, 2 * i + LANES)
        store(scratch, i, even_lanes(a, b))
        store(scratch, plan.padded_bin_count + i, odd_lanes(a, b))
    packed = compute_complex_fft(plan, scratch, frame)
    packed[plan.half_size], packed[plan.padded_bin_count + plan.half_size] = packed[0], packed[plan.padded_bin_count]
    _split_real_spectrum(plan, packed, spectrum, 1.0)
    store(spectrum, plan.half_size, splat(0))
    store(spectrum, plan.padded_bin_count + plan.half_size, splat(0))
    spectrum[plan.half_size] = packed[0] - packed[plan.padded_bin_count]


@step
def compute_inverse_fft(plan: FftPlan, spectrum: Float32Array, frame: Float32Array) -> None:
    """Write the inverse FFT of `spectrum`, times `half_size`, to `frame`. `spectrum` is overwritten."""
    scratch = allocate_scratch(2 * plan.padded_bin_count)
    _split_real_spectrum(plan, spectrum, scratch, -1.0)
    packed = compute_complex_fft(plan, scratch, spectrum)
    for i in range(0, plan.half_size, LANES):
        _store_interleaved(frame, i, 1, load(packed, i), 0 - load(packed, plan.padded_bin_count + i))
