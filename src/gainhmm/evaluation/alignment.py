"""Checking that a signal is a time-aligned version of the clean speech, before it is scored."""

import numpy as np

from gainhmm.errors import GainHmmError
from gainhmm.evaluation.measures import Signal, is_silent

_EXCERPT_S = 30.0  # bounds the FFT's size, and the lag that can be found
_MIN_DURATION_S = 0.5  # shorter signals correlate by chance
_WHITENING_EXPONENT = 0.8  # 1 is the phase transform (PHAT), which also amplifies the bins that have no speech
# The whitened cross-correlation's peak over its root mean square. Unrelated training utterances stay under this.
_MIN_PEAK_RATIO = 14.0
_MIN_ZERO_LAG_RATIO = 8.0  # the same for the plain correlation at lag 0, which finds speech under broadband noise
_MIN_CORRELATION = 0.7  # accepts tonal signals, which have no sharp peak
_MIN_ENVELOPE_CORRELATION = 0.7  # accepts a vocoder's output, which does not preserve the phase
_MAX_VOCODER_CORRELATION = 0.3  # under this, a vocoder's waveform does not determine a lag
_ENVELOPE_HOP_S = 0.032
_MAX_LOSS_DB = 1.0  # of SI-SDR; a lag that costs less is a filter's phase response


class UnrelatedAudioError(GainHmmError):
    """The signal does not contain the clean speech at any lag."""


def check_alignment(clean: Signal, signal: Signal, rate: int) -> None:
    """Raise if `signal` is shifted in time from `clean`, or unrelated to it. Both are mono, and of equal length."""
    if len(clean) < _MIN_DURATION_S * rate:
        return
    excerpt_count = max(round(len(clean) / (_EXCERPT_S * rate)), 1)
    excerpts = zip(np.array_split(clean, excerpt_count), np.array_split(signal, excerpt_count), strict=True)
    clean, signal = max(excerpts, key=lambda pair: pair[0].var())
    if is_silent(clean) or is_silent(signal):
        return
    clean, signal = _standardize(clean), _standardize(signal)
    lag, is_significant = _estimate_lag(clean, signal)
    aligned_correlation, lagged_correlation = _correlate(clean, signal, 0), _correlate(clean, signal, lag)
    has_waveform_match = is_significant or max(aligned_correlation, lagged_correlation) >= _MIN_CORRELATION
    if _correlate_envelopes(clean, signal, rate) >= _MIN_ENVELOPE_CORRELATION:
        if not has_waveform_match or lagged_correlation < _MAX_VOCODER_CORRELATION:
            return
    elif not has_waveform_match:
        raise UnrelatedAudioError("the audio does not match the clean speech at any lag; check that they are a pair")
    if _to_si_sdr(lagged_correlation) > _to_si_sdr(aligned_correlation) + _MAX_LOSS_DB:
        raise GainHmmError(
            f"the audio {'lags' if lag > 0 else 'leads'} the clean speech by {abs(lag)} samples "
            f"({1000 * abs(lag) / rate:.1f} ms); align them. A Denoiser's output is delayed by its `latency`."
        )


def _standardize(signal: Signal) -> Signal:
    centered = signal - signal.mean(dtype=np.float64)
    return centered / np.abs(centered).max()


def _estimate_lag(clean: Signal, signal: Signal) -> tuple[int, bool]:
    """Return the delay of `signal` in samples, by generalized cross-correlation, and whether the two correlate."""
    size = 1 << (2 * len(clean)).bit_length()
    cross_spectrum = np.fft.rfft(signal, size) * np.fft.rfft(clean, size).conj()
    whitening = (np.abs(cross_spectrum) + 1e-20) ** -_WHITENING_EXPONENT
    plain, whitened = np.abs(np.fft.irfft([cross_spectrum, cross_spectrum * whitening]))
    plain_rms, whitened_rms = (np.sqrt(np.square(values).sum() / len(clean)) for values in (plain, whitened))
    index = int(whitened.argmax())
    is_significant = whitened[index] >= _MIN_PEAK_RATIO * whitened_rms or plain[0] >= _MIN_ZERO_LAG_RATIO * plain_rms
    return index if index < size // 2 else index - size, bool(is_significant)


def _correlate(clean: Signal, signal: Signal, lag: int) -> float:
    """Return the magnitude of the correlation at `lag`, normalized by the energies of the whole signals."""
    overlap = max(len(clean) - abs(lag), 0)
    product = np.sum(clean[max(-lag, 0) :][:overlap] * signal[max(lag, 0) :][:overlap])
    return float(abs(product) / np.sqrt(np.square(clean).sum() * np.square(signal).sum()))


def _correlate_envelopes(clean: Signal, signal: Signal, rate: int) -> float:
    hop = round(_ENVELOPE_HOP_S * rate)
    envelopes = [samples[: len(samples) // hop * hop].reshape(-1, hop).std(axis=1) for samples in (clean, signal)]
    return 0.0 if any(map(is_silent, envelopes)) else float(np.corrcoef(envelopes)[0, 1])


def _to_si_sdr(correlation: float) -> float:
    return float(10 * np.log10(max(correlation**2, 1e-10) / max(1 - correlation**2, 1e-10)))
