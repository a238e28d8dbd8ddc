"""The speech estimator (eq. 19): the posterior mean of the composite states' Wiener filters, and other such means."""

from dataclasses import dataclass

from gainhmm.engine.hmm.forward import ForwardState, compute_softmax
from gainhmm.engine.hmm.gains import GainEstimates
from gainhmm.engine.hmm.preselection import NoiseCandidates, SpeechCandidates
from gainhmm.engine.hmm.tables import HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import fill, sum_each_vector
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import exp, load, minimum, reduce_max, reduce_sum, splat, store
from gainhmm.engine.stft.filterbank import BandSpectrum, Filterbank

_MIN_POSTERIOR = 1e-6  # a vector of composite states that are all under it is left out of eq. 19
_SPEECH_LEVEL_S = 1.0  # the duration of speech over which `speech_power` is averaged


@dataclass(frozen=True)
class EstimatorTuning:
    presence_slope: float = 8.52  # a composite state's SPP reaches 1 when its speech power ratio is 1 / this


@dataclass
class Estimate:
    wiener_gain: Float32Array  # (padded_band_count,): the filter of eq. 19 for ε = 0
    noise_psd: Float32Array  # (padded_band_count,): the posterior mean
    pretrained_noise_psd: Float32Array  # the same, conditional on the pretrained model
    speech_presence_probability: float
    pretrained_probability: float  # the posterior probability of the pretrained noise model


@dataclass
class SignalLevels:
    """Mean squares, relative to full scale."""

    noise_power: float = 0
    instantaneous_speech_power: float = 0
    speech_power: float = 0  # averaged over the frames with speech
    speech_frame_count: float = 0  # the effective number of frames in that average


def create_estimate(hmm: HmmTables) -> Estimate:
    wiener_gain, noise_psd, pretrained_noise_psd = allocate_zeros(3, hmm.band_count)
    return Estimate(wiener_gain, noise_psd, pretrained_noise_psd, 0, 0)


@step
def _compute_mean_noise_psd(
    hmm: HmmTables,
    candidates: NoiseCandidates,
    gains: GainEstimates,
    first_index: int,
    posteriors: Float32Array,
    noise_psd: Float32Array,
) -> None:
    """Average the candidates from `first_index` on into `noise_psd`. `posteriors` starts at that candidate."""
    band_count, lane_count = hmm.padded_band_count, hmm.speech.vector_count * LANES
    fill(noise_psd, band_count, 0.0)
    for index in range(first_index, hmm.noise.candidate_count):
        weighted_gains = splat(0)
        for i in range(0, lane_count, LANES):
            gain = exp(load(gains.noise_log_gains, index * lane_count + i))
            weighted_gains += load(posteriors, (index - first_index) * lane_count + i) * gain
        weight = reduce_sum(weighted_gains)
        for b in range(0, band_count, LANES):
            store(noise_psd, b, load(noise_psd, b) + weight * load(candidates.psds, index * band_count + b))


@step
def compute_noise_psd(
    hmm: HmmTables, candidates: NoiseCandidates, gains: GainEstimates, forward: ForwardState, estimate: Estimate
) -> None:
    """Set `estimate.noise_psd` and, if there are online and pretrained components, `estimate.pretrained_noise_psd`."""
    online_count, lane_count = hmm.noise.online_component_count, hmm.speech.vector_count * LANES
    pretrained_count = (hmm.noise.candidate_count - online_count) * lane_count
    _compute_mean_noise_psd(hmm, candidates, gains, 0, forward.posteriors, estimate.noise_psd)
    if online_count and pretrained_count:
        posteriors = allocate_scratch(pretrained_count)
        compute_softmax(forward.log_joints + online_count * lane_count, posteriors, pretrained_count)
        _compute_mean_noise_psd(hmm, candidates, gains, online_count, posteriors, estimate.pretrained_noise_psd)


@step
def compute_probabilities(
    hmm: HmmTables, tuning: EstimatorTuning, gains: GainEstimates, posteriors: Float32Array, estimate: Estimate
) -> None:
    """Set the two probabilities in `estimate`, from `posteriors` (composite_count,)."""
    lane_count = hmm.speech.vector_count * LANES
    presence = pretrained = splat(0)
    for i in range(0, hmm.noise.candidate_count * lane_count, LANES):
        posterior = load(posteriors, i)
        presence += posterior * minimum(tuning.presence_slope * load(gains.speech_power_ratios, i), 1)
        pretrained += posterior * (1.0 if i >= hmm.noise.online_component_count * lane_count else 0.0)
    estimate.speech_presence_probability = reduce_sum(presence)
    estimate.pretrained_probability = reduce_sum(pretrained)


@step
def compute_wiener_gain(
    hmm: HmmTables,
    speech_candidates: SpeechCandidates,
    noise_candidates: NoiseCandidates,
    gains: GainEstimates,
    posteriors: Float32Array,
    wiener_gain: Float32Array,
) -> None:
    """Write the filter of eq. 19 to `wiener_gain` (padded_band_count,), from `posteriors` (composite_count,)."""
    band_count, vector_count = hmm.padded_band_count, hmm.speech.vector_count
    sums = allocate_scratch(band_count * LANES)
    fill(sums, band_count * LANES, 0.0)
    for noise_index in range(hmm.noise.candidate_count):
        noise = noise_candidates.psds + noise_index * band_count
        for vector_index in range(vector_count):
            i = (noise_index * vector_count + vector_index) * LANES
            speech_psds, posterior = speech_candidates.psds + vector_index * band_count * LANES, load(posteriors, i)
            if reduce_max(posterior) < _MIN_POSTERIOR:
                continue
            gain_ratio = exp(load(gains.noise_log_gains, i) - load(gains.speech_log_gains, i))
            for b in range(hmm.band_count):
                speech = load(speech_psds, b * LANES)
                store(sums, b * LANES, load(sums, b * LANES) + posterior * (speech / (speech + gain_ratio * noise[b])))
    sum_each_vector(sums, band_count, wiener_gain)


@step
def update_signal_levels(filterbank: Filterbank, bands: BandSpectrum, estimate: Estimate, levels: SignalLevels) -> None:
    """Set the frame's noise and speech power in `levels`, and update the running average of the speech power."""
    noise = speech = splat(0)
    for b in range(0, filterbank.padded_band_count, LANES):
        noise += load(filterbank.widths, b) * load(estimate.noise_psd, b)
        speech += load(filterbank.widths, b) * load(estimate.wiener_gain, b) * load(bands.power, b)
    levels.noise_power = bands.scale * reduce_sum(noise)
    levels.instantaneous_speech_power = bands.scale * reduce_sum(speech)
    update_speech_power(filterbank.hop_s, estimate.speech_presence_probability, levels)


@step
def update_speech_power(hop_s: float, speech_probability: float, levels: SignalLevels) -> None:
    """Move the running average `levels.speech_power` towards `levels.instantaneous_speech_power`."""
    levels.speech_frame_count = min(levels.speech_frame_count + speech_probability, _SPEECH_LEVEL_S / hop_s)
    step_size = speech_probability / max(levels.speech_frame_count, 1.0)
    levels.speech_power += step_size * (levels.instantaneous_speech_power - levels.speech_power)
