"""Every measure at once, for arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from gainhmm.errors import GainHmmError
from gainhmm.evaluation import measures
from gainhmm.evaluation.alignment import UnrelatedAudioError, check_alignment
from gainhmm.evaluation.measures import Signal, UnscorableError
from gainhmm.samples import check_audio, check_rate, check_values

MEASURES: dict[str, Callable[[Signal, Signal, int], float]] = {
    "pesq": measures.pesq,
    "stoi": measures.stoi,
    "si_sdr": lambda clean, x, rate: measures.si_sdr(clean, x),
    "snr": lambda clean, x, rate: measures.snr(clean, x),
    "segmental_snr": measures.segmental_snr,
}


@dataclass(frozen=True)
class Scores(Mapping[str, float | None]):
    """One value for each measure, by attribute or by key. It is None where the measure could not score the audio."""

    pesq: float | None = None  # MOS-LQO
    stoi: float | None = None
    si_sdr: float | None = None  # dB
    snr: float | None = None  # dB
    segmental_snr: float | None = None  # dB
    problems: dict[str, str] = field(default_factory=dict)  # why, for each measure that is None

    def __getitem__(self, measure: str) -> float | None:
        if measure not in MEASURES:
            raise KeyError(measure)
        return getattr(self, measure)

    def __iter__(self) -> Iterator[str]:
        return iter(MEASURES)

    def __len__(self) -> int:
        return len(MEASURES)


def score(clean: ArrayLike, denoised: ArrayLike, rate: float) -> Scores:
    """Measure how close `denoised` is to `clean`: PESQ, STOI, SI-SDR, SNR and segmental SNR.

    Both are `(frames,)` or `(frames, channels)`, and aligned to the sample. Each channel is scored alone, and the
    result is the mean over the channels that are not silent in `clean`.

    Audio that is shifted in time raises `GainHmmError`, with the lag. Audio that is unrelated to `clean` has no scores.
    """
    try:
        return score_related(clean, denoised, rate)
    except UnrelatedAudioError as error:
        return Scores(problems=dict.fromkeys(MEASURES, str(error)))


def score_related(clean: ArrayLike, denoised: ArrayLike, rate: float) -> Scores:
    """Like `score`, but raises `UnrelatedAudioError` if `denoised` is unrelated to `clean`."""
    rate = check_rate(rate)
    clean, denoised = _to_channels(clean, rate, "clean"), _to_channels(denoised, rate, "denoised")
    if clean.shape != denoised.shape:
        raise GainHmmError(
            f"The clean audio has {_describe_shape(clean)} and the denoised audio {_describe_shape(denoised)}. "
            "Align them, and cut them to one shape."
        )
    pairs = list(zip(clean, denoised, strict=True))
    pairs = [pair for pair in pairs if not measures.is_silent(pair[0])] or pairs[:1]
    if clean.size:
        loudest_index = clean.var(axis=1).argmax()
        check_alignment(clean[loudest_index], denoised[loudest_index], rate)
    values, problems = {}, {}
    for name, measure in MEASURES.items():
        try:
            values[name] = fmean(measure(*pair, rate) for pair in pairs)
        except UnscorableError as error:
            problems[name] = str(error)
    return Scores(**values, problems=problems)


def _to_channels(audio: ArrayLike, rate: int, role: str) -> Signal:
    """Floats of shape (channels, frames), with integers scaled to ±1."""
    try:
        audio = check_audio(audio)
        check_values(audio, rate)
    except GainHmmError as error:
        raise GainHmmError(f"In the {role} audio: {error}") from error
    if audio.dtype.kind == "i":
        audio = audio / -float(np.iinfo(audio.dtype).min)
    return np.ascontiguousarray(np.atleast_2d(audio.T), audio.dtype.name)


def _describe_shape(channels: Signal) -> str:
    return f"{channels.shape[1]} frames in {channels.shape[0]} channel(s)"
