"""Baum-Welch, generalized to stochastic gains (eq. 20 to 24)."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gainhmm.cores import count_cores
from gainhmm.engine.hmm.expectation import accumulate_statistics
from gainhmm.engine.hmm.tables import LOG_ZERO
from gainhmm.engine.runtime.memory import Float32Array, FloatArray, pad_to_vectors, round_up
from gainhmm.engine.stft.grid import Bands, make_bands
from gainhmm.models import GRID_HZ, SpeechModel
from gainhmm.models.autoregression import fit_ar
from gainhmm.presets import FIXED_GAIN_VARIANCES, GainPrior, TrainingSettings

_MAX_ITERATION_COUNT = 30
_GROUP_FRAME_COUNT = 10_000  # for a thread's task: under twice as many frames, no thread is started
_TOLERANCE = 1e-3  # EM stops when a frame's log-likelihood rises by less than this
_MIN_VARIANCE = 0.01  # of a log gain, which would otherwise collapse on a component with few frames
_TRANSITION_PRIOR = 0.05  # counts added to every transition, so that none is impossible


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Training's matrices are small. BLAS's threads make it no faster, many times slower on busy cores, and inexact."""
    with threadpool_limits(1, "blas"):
        yield


@dataclass(frozen=True)
class TrainingConfig:
    """What is trained, and how a frame is scored."""

    states: int
    mixtures: int
    gain: GainPrior
    ar_order: int | None
    bands: Bands
    prior_spectrum: FloatArray  # (points,): the spectrum that a component with few frames is drawn towards
    prior_frame_count: float  # the weight of `prior_spectrum`, in frames


def make_training_bands(points: int, settings: TrainingSettings) -> Bands:
    return make_bands(GRID_HZ, points, (points - 1) * GRID_HZ, band_per_bin=bool(settings.ar_order))


class SufficientStatistics:
    """The sums that eq. 21 to 23 need, for each component."""

    def __init__(self, config: TrainingConfig) -> None:
        component_count = config.states * config.mixtures
        self.padded_sums = np.zeros((3, round_up(component_count)))
        self.counts, self.gains, self.squares = self.padded_sums[:, :component_count]
        self.spectra = np.zeros((component_count, len(config.prior_spectrum)))
        self.transitions = np.zeros((config.states, config.states))
        self.log_likelihood = 0.0

    def add(self, other: "SufficientStatistics") -> None:
        self.padded_sums += other.padded_sums
        self.spectra += other.spectra
        self.transitions += other.transitions
        self.log_likelihood += other.log_likelihood


class _Clip(NamedTuple):
    power: Float32Array  # (frames, points)
    band_power: Float32Array  # (frames, bands)


def average_into_bands(bands: Bands, spectra: Float32Array) -> Float32Array:
    """From (..., points) to (..., bands), without the bands that have no weight."""
    if len(bands.centers) == spectra.shape[-1] and (bands.means.diagonal() == 1).all():  # a band for each point
        return spectra
    return spectra @ bands.means[:, bands.weights > 0].astype(np.float32)


def compute_inverse_spectra(model: SpeechModel, bands: Bands) -> tuple[Float32Array, Float32Array]:
    """Return `w / S`, of shape (bands, components), and `Σ w log S` for each component (eq. 5)."""
    weights = bands.weights[bands.weights > 0].astype(np.float32)
    psds = average_into_bands(bands, model.spectra.reshape(model.weights.size, -1))
    return (weights / psds).T, np.log(psds) @ weights


def _run_e_step(
    model: SpeechModel,
    config: TrainingConfig,
    groups: list[list[_Clip]],
    map_groups: Callable[..., Iterable[SufficientStatistics]],
) -> SufficientStatistics:
    """`map_groups` works as `map`. The groups' sums are added in order, so they do not depend on the thread count."""
    weights, (inverse_spectra, log_determinants) = model.weights.ravel(), compute_inverse_spectra(model, config.bands)
    log_weights = np.where(weights > 0, np.log(weights.clip(1e-30)) - log_determinants, LOG_ZERO)
    gain_priors = pad_to_vectors([model.gain_mean.ravel(), model.gain_variance.ravel()], 1)
    components = np.vstack([gain_priors, pad_to_vectors(log_weights, LOG_ZERO)])
    inverse_spectra, padded_count = pad_to_vectors(inverse_spectra, 1), components.shape[1]
    parameters = config.bands.weights.sum(), components, model.stationary_distribution, model.transitions.astype(float)
    run_kernel = accumulate_statistics.load()

    def accumulate_group(clips: list[_Clip]) -> SufficientStatistics:
        sums, row_count = SufficientStatistics(config), 2 * max(len(clip.power) for clip in clips)
        workspaces = np.empty((row_count, padded_count), np.float32), np.empty((row_count, config.states))
        for power, band_power in clips:
            frame_weights, log_likelihoods = band_power @ inverse_spectra, np.empty(len(power))
            sizes, outputs = (
                (len(power), config.states, config.mixtures, padded_count),
                (log_likelihoods, sums.transitions, sums.padded_sums),
            )
            run_kernel(*sizes, *parameters, frame_weights, *workspaces, *outputs)
            sums.spectra += frame_weights[:, : len(weights)].T @ power
            sums.log_likelihood += log_likelihoods.sum()
        return sums

    total = SufficientStatistics(config)
    for sums in map_groups(accumulate_group, groups):
        total.add(sums)
    return total


def _run_m_step(sums: SufficientStatistics, config: TrainingConfig) -> SpeechModel:
    """The M step. A component that no frame chose gets a weight of 0, and the engine leaves it out."""
    shape, tied = (config.states, config.mixtures), config.gain == "log-normal" and config.ar_order is not None
    counts = sums.counts.clip(1e-9)
    prior_spectrum = config.prior_frame_count * config.prior_spectrum * np.exp(-sums.gains / counts)[:, None]
    spectra = (sums.spectra + prior_spectrum) / (counts + config.prior_frame_count)[:, None]
    if config.ar_order:
        spectra, scale = fit_ar(spectra, config.ar_order)
    else:
        scale = spectra @ config.bands.means @ config.bands.widths
        spectra = spectra / scale[:, None]

    def average(values: FloatArray) -> FloatArray:
        """The paper gives all the components of a state one gain prior."""
        if tied:
            values = values.reshape(shape).sum(axis=1) / counts.reshape(shape).sum(axis=1)
            return np.repeat(values, config.mixtures)
        return values / counts

    mean = average(sums.gains)
    variance = (average(sums.squares) - mean**2).clip(_MIN_VARIANCE)
    weights = np.where(sums.counts > 1e-3, sums.counts, 0).reshape(shape)
    weights[weights.sum(axis=1) == 0, 0] = 1
    transitions = sums.transitions + _TRANSITION_PRIOR
    return SpeechModel(
        spectra=spectra.reshape(*shape, -1),
        weights=weights / weights.sum(axis=1, keepdims=True),
        transitions=transitions / transitions.sum(axis=1, keepdims=True),
        gain_mean=(mean if tied else mean + np.log(scale)).reshape(shape),
        gain_variance=np.broadcast_to(FIXED_GAIN_VARIANCES.get(config.gain, variance.reshape(shape)), shape),
    )


def _initialize_model(config: TrainingConfig, clips: list[Float32Array], labels: NDArray[np.intp]) -> SpeechModel:
    """From a component for each frame. Each frame's gain is taken to be its own level, unless gains are rigid."""
    sums, components = SufficientStatistics(config), np.eye(config.states * config.mixtures, dtype=np.float32)
    for power, clip_labels in zip(clips, np.split(labels, np.cumsum([len(clip) for clip in clips])[:-1]), strict=True):
        levels: FloatArray
        if config.gain == "rigid":
            levels = np.ones(len(power))
        elif config.ar_order:
            levels = fit_ar(power, config.ar_order)[1]
        else:
            levels = power @ (config.bands.means @ config.bands.widths)
        for exponent, row in enumerate((sums.counts, sums.gains, sums.squares)):
            np.add.at(row, clip_labels, np.log(levels) ** exponent)
        sums.spectra += components[clip_labels].T @ (power / levels[:, None]).astype(np.float32)
        np.add.at(sums.transitions, (clip_labels[:-1] // config.mixtures, clip_labels[1:] // config.mixtures), 1)
    return _run_m_step(sums, config)


def run_em(
    config: TrainingConfig, clips: list[Float32Array], labels: NDArray[np.intp], *, progress: bool
) -> SpeechModel:
    """Run EM on clips of power spectra, starting from `labels`: a component for each frame."""
    model = _initialize_model(config, clips, labels)
    frame_count, prepared = sum(map(len, clips)), [_Clip(x, average_into_bands(config.bands, x)) for x in clips]
    group_count = min(max(frame_count // _GROUP_FRAME_COUNT, 1), len(clips))
    groups = [prepared[index::group_count] for index in range(group_count)]
    history: list[float] = []
    hidden = not (progress and sys.stderr.isatty())
    with (
        ThreadPoolExecutor(count_cores(), "gainhmm") as pool,
        click.progressbar(range(_MAX_ITERATION_COUNT), label="Training", file=sys.stderr, hidden=hidden) as iterations,
    ):
        for _ in iterations:
            sums = _run_e_step(model, config, groups, pool.map if group_count > 1 else map)
            model = _run_m_step(sums, config)
            history.append(sums.log_likelihood / frame_count)
            if len(history) > 1 and history[-1] - history[-2] < _TOLERANCE:
                break
    return replace(model, history=np.array(history, np.float32))
