"""The speech and noise HMMs (eq. 2 to 6), projected onto the bands of one sample rate."""

from dataclasses import dataclass

from gainhmm.engine.runtime.linalg import BandedMatrix
from gainhmm.engine.runtime.memory import Float32Array, Int32Array

# The sources of noise components. Each has its own gain prior.
NOISE_SPP_TRACKER, NOISE_ONLINE_EM, NOISE_PRETRAINED = range(3)
NOISE_SOURCE_COUNT = 3
LOG_ZERO = -1e30  # the log weight of a lane that has no component


@dataclass(frozen=True)
class SpeechTable:
    group_count: int
    vector_count: int  # vectors of components that are preselected in each frame
    padded_state_count: int
    psds: Float32Array  # (group_count × 16, padded_band_count): at the mean of the gain prior, without the bias
    coarse_log_psds: Float32Array  # (group_count, padded_band_count / 2, 16): averaged over pairs of bands
    precisions: Float32Array  # (group_count, 16): of the gain prior
    log_weights: Float32Array  # (group_count, 16): the mixture weight times the peak density of the gain prior
    states: Int32Array  # (group_count, 16)
    states_to_components: BandedMatrix
    transitions: BandedMatrix
    reversed_transitions: BandedMatrix


@dataclass(frozen=True)
class NoiseTable:
    """The first `online_component_count` candidates and states are NOISE_SPP_TRACKER and NOISE_ONLINE_EM, in order."""

    online_component_count: int
    candidate_count: int
    state_count: int
    transitions: Float32Array  # (state_count, state_count)
    precisions: Float32Array  # (NOISE_SOURCE_COUNT,): of the gain prior
    log_priors: Float32Array  # (NOISE_SOURCE_COUNT,): the prior's peak density times the source's prior odds
    forgetting_factors: Float32Array  # (NOISE_SOURCE_COUNT,): of eq. 25
    # The pretrained model
    padded_component_count: int
    psds: Float32Array  # (component_count, padded_band_count)
    log_psds: Float32Array  # (padded_component_count / 16, band_count, 16)
    log_weights: Float32Array  # (padded_component_count,)
    states: Int32Array  # (component_count,)
    model_band_mask: Float32Array  # (padded_band_count,): 1 within the model's bandwidth
    mean_psd: Float32Array  # (padded_band_count,)


@dataclass(frozen=True)
class HmmTables:
    band_count: int
    padded_band_count: int
    speech: SpeechTable
    noise: NoiseTable
