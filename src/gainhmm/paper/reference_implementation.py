"""Eq. 10 to 19, 25 and 26 in plain NumPy and float64, for mono audio at 8 kHz.

It shares no computation with the engine, whose tests use it as their oracle. Covariances are circulant (eq. 5), so
every matrix is a spectrum over all K bins. A composite state pairs a speech component with a noise component. Arrays
over them have the leading axes (speech_component, noise_component), and gains the last axis (speech, noise).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gainhmm.errors import GainHmmError
from gainhmm.models import NoiseModel, SpeechModel
from gainhmm.models.bundled import load_bundled_speech
from gainhmm.paper.narrowband import RATE, mix_to_mono
from gainhmm.samples import Audio

Array = NDArray[np.float64]

K = 256  # samples in a frame
HOP = K // 2
BIN_COUNT = K // 2 + 1
WINDOW = np.sin(np.pi * (np.arange(K) + 0.5) / K) ** 2
FLOOR_WINDOW_FRAMES = 94  # 1.5 s
_MIN_POWER = 1e-20  # keeps logarithms finite in digital silence


@dataclass(frozen=True)
class Enhancement:
    """The estimate, and the values of each frame. Gains and their means are natural logarithms of powers."""

    audio: Array  # (samples,), aligned with the input, with full scale at 1
    time: Array  # (frames,): each frame's center, in seconds
    state_posteriors: Array  # (frames, speech_states, noise_states): eq. 17 and 18, summed over components
    speech_log_gain: Array  # (frames,): the MAP estimates of eq. 11, averaged with the posteriors
    noise_log_gain: Array  # (frames,): likewise
    wiener_filter: Array  # (frames, 129): eq. 19, from 0 to 4000 Hz
    speech_bias: Array  # (frames,): q, after this frame's update by eq. 26
    noise_gain_mean: Array  # (frames,): φ, after this frame's update by eq. 25 and the floor
    is_floor_active: NDArray[np.bool_]  # (frames,): whether the floor set `noise_gain_mean`


def enhance(
    noisy: Audio,
    *,
    noise: NoiseModel,
    speech: SpeechModel | None = None,
    residual_gain: float = 0.0,
    noise_memory: float = 0.9,
    speech_memory: float = 0.99,
) -> Enhancement:
    """Run the paper's system. The initial values and the floor are not in the paper: see docs/paper.md.

    Args:
        noisy: (samples,), at 8 kHz.
        noise: A model trained with `preset="paper"`.
        speech: Likewise. The default is the bundled model.
        residual_gain: ε of eq. 13, from 0 to 1.
        noise_memory: The forgetting factor of eq. 25, from 0 to 1.
        speech_memory: The forgetting factor of eq. 26, from 0 to 1.
    """
    speech = load_bundled_speech("paper") if speech is None else speech
    _check_arguments(
        noisy, speech, noise, residual_gain=residual_gain, noise_memory=noise_memory, speech_memory=speech_memory
    )
    padded = np.pad(mix_to_mono(noisy, RATE), (HOP, HOP + -len(noisy) % HOP))
    speech_spectra, noise_spectra = expand_to_all_bins(speech.spectra)[:, None], expand_to_all_bins(noise.spectra)[None]
    shape = (speech.weights.size, noise.weights.size)
    variances = _stack_gains(speech.gain_variance.reshape(-1, 1), np.full(shape, noise.gain_variance))
    search = GainSearch(speech_spectra, noise_spectra, speech.gain_mean)

    state_posteriors = np.outer(speech.stationary_distribution, np.full(noise.states, 1 / noise.states))
    noise_frame_count = speech_information = 0.0  # the normalizers Ξ of eq. 25 and 26
    output, rows, fitted_levels = np.zeros(len(padded)), [], []
    for index, start in enumerate(range(0, len(padded) - K + 1, HOP)):
        frame = padded[start : start + K]
        power = compute_power(frame)
        if index < 2:  # the start is assumed to be noise, 10 dB under the speech
            bias, noise_mean = np.log(10 * power.mean()), fit_noise_level(power, noise) + np.euler_gamma

        means = _stack_gains(speech.gain_mean.reshape(-1, 1) + bias, np.full(shape, noise_mean))  # eq. 4 and 6
        gains = search.find_gains(power, means, variances)  # eq. 11
        log_joint = compute_log_joint(power, speech_spectra, noise_spectra, gains, means, variances)  # eq. 10

        gamma = speech.transitions.T @ state_posteriors @ noise.transitions  # eq. 15
        gamma = np.kron(gamma, np.ones((speech.mixtures, noise.mixtures))) * np.outer(speech.weights, noise.weights)
        omega = gamma * np.exp(log_joint - log_joint.max())  # eq. 17
        omega /= omega.sum()  # eq. 18
        state_posteriors = omega.reshape(speech.states, speech.mixtures, noise.states, noise.mixtures).sum(axis=(1, 3))

        speech_psd, noise_psd = np.exp(gains[..., :1]) * speech_spectra, np.exp(gains[..., 1:]) * noise_spectra
        filters = (speech_psd + residual_gain * noise_psd) / (speech_psd + noise_psd)
        wiener_filter = np.sum(omega[..., None] * filters, axis=(0, 1))  # eq. 19
        output[start : start + K] += np.fft.ifft(wiener_filter * np.fft.fft(frame * WINDOW)).real

        floor = -np.inf
        if index:  # half of the first frame is padding, so it does not update the parameters
            noise_frame_count = noise_memory * noise_frame_count + 1
            noise_mean += np.sum(omega * (gains - means)[..., 1]) / noise_frame_count  # eq. 25
            speech_information = speech_memory * speech_information + np.sum(omega / variances[..., 0])
            bias += np.sum(omega / variances[..., 0] * (gains - means)[..., 0]) / speech_information  # eq. 26
            fitted_levels.append(fit_noise_level(power, noise))
            if window_count := len(fitted_levels) // FLOOR_WINDOW_FRAMES:
                floor = min(fitted_levels[(window_count - 1) * FLOOR_WINDOW_FRAMES :])
        if floor > noise_mean + 1:  # eq. 26 has been fitted to noise
            speech_information /= 4
        is_floor_active, noise_mean = floor > noise_mean, max(noise_mean, floor)

        speech_gain, noise_gain = np.sum(omega[..., None] * gains, axis=(0, 1))
        values = state_posteriors, speech_gain, noise_gain, wiener_filter[:BIN_COUNT], bias, noise_mean, is_floor_active
        rows.append((start / RATE, *values))
    return Enhancement(output[HOP : HOP + len(noisy)], *map(np.array, zip(*rows, strict=True)))


def expand_to_all_bins(spectra: NDArray[np.floating]) -> Array:
    """Return a model's spectra, of shape (states, mixtures, 129), as (components, K)."""
    half = spectra.reshape(-1, BIN_COUNT).astype(float)
    return np.concatenate([half, half[:, -2:0:-1]], axis=1)


def compute_power(frame: Array) -> Array:
    """Return the periodogram of `frame`. Both have the shape (K,)."""
    return np.maximum(np.abs(np.fft.fft(frame * WINDOW)) ** 2 / (WINDOW @ WINDOW), _MIN_POWER)


def compute_log_joint(power: Array, speech: Array, noise: Array, gains: Array, means: Array, variances: Array) -> Array:
    """Return the log density of a frame and its two log `gains` (eq. 8 and 9), less a constant.

    Args:
        power: (K,), the frame's periodogram.
        speech, noise: (..., K), the components' spectra at a gain of 1.
        gains, means, variances: (..., 2), the log gains and their priors.
    """
    covariance = np.exp(gains[..., :1]) * speech + np.exp(gains[..., 1:]) * noise
    priors = np.sum((gains - means) ** 2 / variances + np.log(variances), axis=-1)
    return -0.5 * (np.sum(np.log(covariance) + power / covariance, axis=-1) + priors)


def fit_noise_level(power: Array, noise: NoiseModel) -> float:
    """Return the mean log ratio of `power` to the noise model's mean spectrum."""
    weights = noise.weights * noise.stationary_distribution[:, None]
    return float(np.mean(np.log(power / (weights.ravel() @ expand_to_all_bins(noise.spectra)))))


class GainSearch:
    """Eq. 11 by exhaustive search over r, the speech log gain minus the noise log gain.

    For a fixed r the covariance is a fixed spectrum times the noise gain, and eq. 8 is concave in the noise log gain.
    """

    STEP = 0.1

    def __init__(self, speech: Array, noise: Array, speech_gain_means: NDArray[np.floating]) -> None:
        self.speech, self.noise = speech, noise
        self.ratios = speech_gain_means.reshape(-1, 1, 1) + np.arange(-16, 16, self.STEP)  # (speech, 1, ratio)
        covariances = np.exp(self.ratios)[..., None] * speech[..., None, :BIN_COUNT] + noise[..., None, :BIN_COUNT]
        self.bin_weights = np.r_[1, np.full(BIN_COUNT - 2, 2), 1]  # the other half of each spectrum is symmetric
        self.log_determinants = np.log(covariances) @ self.bin_weights
        self.inverses = np.reciprocal(covariances, out=covariances)

    def find_gains(self, power: Array, means: Array, variances: Array) -> Array:
        """Return the MAP log gains, of shape (speech_components, noise_components, 2)."""
        power_ratios = self.inverses @ (self.bin_weights * power[:BIN_COUNT])
        _, costs = self.minimize_over_noise_gain(self.ratios, power_ratios, means[:, :, None], variances[:, :, None])
        costs += self.log_determinants
        best = costs.argmin(axis=-1).clip(1, costs.shape[-1] - 2)
        left, center, right = np.moveaxis(np.take_along_axis(costs, best[..., None] + [-1, 0, 1], axis=-1), -1, 0)
        curvature = left - 2 * center + right
        vertex = (0.5 * (left - right) / np.where(curvature > 0, curvature, np.inf)).clip(-1, 1)  # of their parabola
        ratio = self.ratios[..., 0] + self.STEP * (best + vertex)
        power_ratio = np.sum(power / (np.exp(ratio)[..., None] * self.speech + self.noise), axis=-1)
        noise_gain, _ = self.minimize_over_noise_gain(ratio, power_ratio, means, variances)
        return _stack_gains(ratio + noise_gain, noise_gain)

    @staticmethod
    def minimize_over_noise_gain(
        ratio: Array, power_ratio: Array, means: Array, variances: Array
    ) -> tuple[Array, Array]:
        """Return the best noise log gain g by Newton's method, and −2 log f there without the log-determinant at 0."""
        speech_mean, noise_mean = np.moveaxis(means, -1, 0)
        speech_variance, noise_variance = np.moveaxis(variances, -1, 0)
        g = np.log(power_ratio / K)
        for _ in range(8):
            scaled = power_ratio * np.exp(-g)
            slope = K - scaled + 2 * (g + ratio - speech_mean) / speech_variance + 2 * (g - noise_mean) / noise_variance
            g = g - slope / (scaled + 2 / speech_variance + 2 / noise_variance)
        priors = (g + ratio - speech_mean) ** 2 / speech_variance + (g - noise_mean) ** 2 / noise_variance
        return g, K * g + power_ratio * np.exp(-g) + priors


def _stack_gains(speech: NDArray[np.floating], noise: Array) -> Array:
    return np.stack(np.broadcast_arrays(speech, noise), axis=-1)


def _check_arguments(noisy: Audio, speech: SpeechModel, noise: NoiseModel, **fractions: float) -> None:
    if np.ndim(noisy) != 1:
        raise GainHmmError(f"noisy must be mono, with the shape (samples,), got {np.shape(noisy)}.")
    for model, model_type in ((speech, SpeechModel), (noise, NoiseModel)):
        if not isinstance(model, model_type) or model.spectra.shape[2] != BIN_COUNT:
            raise GainHmmError(
                f"{model_type.kind} must be a {model_type.__name__} to 4000 Hz, got {model!r:.80}. "
                f'Train one with train_{model_type.kind}(..., preset="paper").'
            )
    for name, value in fractions.items():
        if not 0 <= value <= 1:
            raise GainHmmError(f"{name} must be from 0 to 1, got {value!r}.")
