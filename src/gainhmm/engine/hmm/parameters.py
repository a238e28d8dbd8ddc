"""The time-varying parameters of the HMMs, which `adaptation.py` estimates."""

import math
from dataclasses import dataclass

from gainhmm.engine.hmm.tables import NOISE_SOURCE_COUNT, HmmTables
from gainhmm.engine.runtime.memory import Float32Array, allocate_zeros, pad_to_vectors


@dataclass
class AdaptiveParameters:
    noise_gain_means: Float32Array  # (NOISE_SOURCE_COUNT,): φ of eq. 6 and 25
    noise_frame_counts: Float32Array  # (NOISE_SOURCE_COUNT,): Ξ of eq. 25
    speech_bias: float  # q of eq. 4 and 26
    speech_fisher_information: float  # Ξ' of eq. 26
    online_noise_psd: Float32Array  # (padded_band_count,): the component NOISE_ONLINE_EM, in absolute units
    speech_tilt: Float32Array  # (padded_band_count,): added to every log speech spectrum
    min_frame_levels: Float32Array  # (2,): the minimum fitted log gain, in the current and the previous window
    window_elapsed_s: float
    pause_s: float  # the duration of the current pause


def create_adaptive_parameters(hmm: HmmTables, speech_bias: float) -> AdaptiveParameters:
    return AdaptiveParameters(
        noise_gain_means=allocate_zeros(NOISE_SOURCE_COUNT),
        noise_frame_counts=allocate_zeros(NOISE_SOURCE_COUNT),
        speech_bias=speech_bias,
        speech_fisher_information=0,
        online_noise_psd=allocate_zeros(hmm.band_count),
        speech_tilt=allocate_zeros(hmm.band_count),
        min_frame_levels=pad_to_vectors([math.inf, -math.inf]),
        window_elapsed_s=0,
        pause_s=0,
    )
