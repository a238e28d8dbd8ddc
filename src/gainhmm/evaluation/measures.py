"""Measures of how close a signal is to the clean speech.

Each takes two mono float signals of one length, aligned to the sample, and raises `UnscorableError` where it has no
meaningful value. `gainhmm.score` validates and converts any other input.
"""

import math
import warnings
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from gainhmm.errors import GainHmmError, needs_extra

Signal = NDArray[np.floating[Any]]

# Ratios stop here, about the range of 16-bit audio, so that a perfect copy has a score that a mean and JSON can hold.
RATIO_LIMIT_DB = 100.0
# A segment this far under the clean signal's mean power is a pause, and is left out.
PAUSE_DB = 40.0
SEGMENT_S = 0.032
SEGMENT_RANGE_DB = (-10.0, 35.0)
# The ITU code writes past its arrays on meeting more than 50 utterances. One takes at least 0.39 s with its pause.
PESQ_CHUNK_S = 18.0
# pystoi holds every 384 ms window at once, about 2 MB for each second; longer chunks would only cost memory.
STOI_CHUNK_S = 120.0
# STOI correlates windows of 30 frames.
STOI_MIN_DURATION_S = 0.4
NARROW_BAND_HZ = 8000
WIDE_BAND_HZ = 16000
SILENT_OUTPUT_MESSAGE = "the denoised audio is silent where the clean audio is not"


class UnscorableError(GainHmmError):
    """A measure has no value for this audio."""


class _TooLittleSpeechError(UnscorableError):
    """The clean signal is at fault, so a long recording can be scored without this chunk."""


def snr(clean: Signal, x: Signal) -> float:
    """Energy of the clean signal over that of the error, in dB."""
    _require_speech(clean)
    return _compute_ratio_db(_compute_energy(clean), _compute_energy(x - clean))


def si_sdr(clean: Signal, x: Signal) -> float:
    """Scale-invariant signal-to-distortion ratio in dB: the SNR against the best-fitting multiple of `clean`."""
    _require_speech(clean)
    _require_nonsilent_output(x)
    clean, x = clean - clean.mean(dtype=np.float64), x - x.mean(dtype=np.float64)
    target = clean * (np.sum(clean * x, dtype=np.float64) / _compute_energy(clean))
    return _compute_ratio_db(_compute_energy(target), _compute_energy(x - target))


def segmental_snr(clean: Signal, x: Signal, rate: int) -> float:
    """Mean SNR in dB of 32 ms frames, each limited to −10..35 dB, with pauses left out."""
    _require_speech(clean)
    size = round(SEGMENT_S * rate)
    length = len(clean) // size * size
    speech, error = (np.square(s[:length], dtype=np.float64).reshape(-1, size).mean(axis=1) for s in (clean, x - clean))
    active = speech >= _compute_pause_power(clean)
    if not active.any():
        raise _TooLittleSpeechError("the clean audio has less than 32 ms of speech")
    with np.errstate(divide="ignore"):
        return float(np.clip(10 * np.log10(speech[active] / error[active]), *SEGMENT_RANGE_DB).mean())


def pesq(clean: Signal, x: Signal, rate: int) -> float:
    """PESQ as MOS-LQO, 1 to 4.64: wide-band (P.862.2) from 16 kHz up, narrow-band (P.862.1) below."""
    return _compute_mos_lqo(clean, x, rate, WIDE_BAND_HZ if rate >= WIDE_BAND_HZ else NARROW_BAND_HZ)


def raw_pesq(clean: Signal, x: Signal, rate: int) -> float:
    """Narrow-band PESQ on P.862's own scale, −0.5 to 4.5, which the paper reports."""
    mos = _compute_mos_lqo(clean, x, rate, NARROW_BAND_HZ)
    return (4.6607 - math.log((4.999 - mos) / (mos - 0.999))) / 1.4945  # the inverse of P.862.1's mapping


def stoi(clean: Signal, x: Signal, rate: int) -> float:
    """Short-time objective intelligibility, 0 to 1."""
    pystoi = import_extra("pystoi")
    too_short = f"the clean audio has less than {STOI_MIN_DURATION_S} s of speech"

    def measure(clean: Signal, x: Signal) -> float:
        if len(clean) < STOI_MIN_DURATION_S * rate:
            raise _TooLittleSpeechError(too_short)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not enough STFT frames")
            value = float(pystoi.stoi(clean, x, rate))
        if value == 1e-5:  # how pystoi says that it has no score
            raise _TooLittleSpeechError(too_short)
        return value

    return _mean_over_chunks(measure, clean, x, STOI_CHUNK_S * rate)


def is_silent(signal: Signal) -> bool:
    """Whether the signal is empty or constant."""
    return len(signal) == 0 or bool(signal.min() == signal.max())


def _compute_mos_lqo(clean: Signal, x: Signal, rate: int, band_rate: int) -> float:
    itu = import_extra("pesq")

    def measure(clean: Signal, x: Signal) -> float:
        if rate != band_rate:
            clean, x = soxr.resample(clean, rate, band_rate), soxr.resample(x, rate, band_rate)
        if len(clean) < band_rate // 4:
            raise _TooLittleSpeechError("the audio is shorter than 0.25 s")
        _require_nonsilent_output(x)
        mode = "wb" if band_rate == WIDE_BAND_HZ else "nb"
        value = float(itu.pesq(band_rate, clean, x, mode, on_error=itu.PesqError.RETURN_VALUES))
        if value == itu.PesqError.NO_UTTERANCES_DETECTED:
            raise _TooLittleSpeechError("no speech was found in the clean audio")
        if not value > 0:
            raise UnscorableError(f"the ITU code gave no score ({value:g})")
        return value

    return _mean_over_chunks(measure, clean, x, PESQ_CHUNK_S * rate)


def _mean_over_chunks(measure: Callable[[Signal, Signal], float], clean: Signal, x: Signal, max_length: float) -> float:
    """Cut the signals into equal chunks of at most `max_length` samples, and average over those that contain speech."""
    _require_speech(clean)
    chunk_count = math.ceil(len(clean) / max_length)
    pause = _compute_pause_power(clean)
    values, reason = [], "the clean audio is silent"
    for clean_chunk, chunk in zip(np.array_split(clean, chunk_count), np.array_split(x, chunk_count), strict=True):
        if _compute_energy(clean_chunk) >= pause * len(clean_chunk):
            try:
                values.append(measure(clean_chunk, chunk))
            except _TooLittleSpeechError as error:
                reason = str(error)
    if not values:
        raise UnscorableError(reason)
    return float(np.mean(values))


def import_extra(name: str) -> ModuleType:
    with needs_extra("score"):
        return import_module(name)


def _require_speech(clean: Signal) -> None:
    if is_silent(clean):
        raise _TooLittleSpeechError("the clean audio is silent")


def _require_nonsilent_output(x: Signal) -> None:
    if is_silent(x):
        raise UnscorableError(SILENT_OUTPUT_MESSAGE)


def _compute_energy(signal: Signal) -> float:
    return float(np.square(signal, dtype=np.float64).sum())


def _compute_pause_power(clean: Signal) -> float:
    return _compute_energy(clean) / len(clean) * 10 ** (-PAUSE_DB / 10)


def _compute_ratio_db(signal: float, error: float) -> float:
    with np.errstate(divide="ignore"):
        return float(np.clip(10 * (np.log10(signal) - np.log10(error)), -RATIO_LIMIT_DB, RATIO_LIMIT_DB))
