"""Ref. A, B and C of Table 1: the paper's system, with fixed or uninformative gain priors, and no eq. 25 and 26."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.denoiser import AlignedDenoiser, create_denoiser
from gainhmm.engine.analysis import VAD_PAUSE, VAD_SPEECH
from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.engine.stft.grid import UNIT_HZ, get_hop_length
from gainhmm.engine.stream import STATISTIC_COUNT
from gainhmm.errors import GainHmmError
from gainhmm.models import GRID_HZ
from gainhmm.options import NoiseOption, PresetOption, SpeechOption, resolve_options
from gainhmm.paper.narrowband import RATE, convert_to_narrowband, mix_to_mono
from gainhmm.presets import PRESETS, Preset
from gainhmm.samples import Audio, check_audio, get_channel_count
from gainhmm.training.speech import measure_active_power

# A clean frame this far under the active level is a pause. Less lets Ref. C adapt more often, but to weak speech too.
PAUSE_DB = 15.0

_PRESET_OVERRIDES: dict[str, dict[str, Any]] = {
    "A": {"speech_gain": "rigid", "noise_source": "minimum statistics", "adaptation": "none"},
    "B": {"speech_gain": "flat", "noise_source": "minimum statistics", "adaptation": "none"},
    "C": {"speech_gain": "rigid", "noise_source": "model", "adaptation": "in pauses"},
}


def reference(name: str, *, speech_level_db: float | None = None) -> Preset:
    """Return the preset of baseline method "A", "B" or "C".

    Args:
        speech_level_db: The result of `speech_level`. A and C require it, since they do not adapt. B ignores it.
    """
    if not isinstance(name, str) or name not in _PRESET_OVERRIDES:
        raise GainHmmError(f'The reference methods are "A", "B" and "C", not {name!r}.')
    has_fixed_gain = _PRESET_OVERRIDES[name]["speech_gain"] == "rigid"
    if has_fixed_gain and speech_level_db is None:
        raise GainHmmError(
            f"Ref. {name} cannot estimate the speech level. Give speech_level_db=speech_level(clean, rate)."
        )
    level = speech_level_db if has_fixed_gain else None
    return replace(
        PRESETS["paper"], name=f"Ref. {name}", noise_gain="rigid", speech_level_db=level, **_PRESET_OVERRIDES[name]
    )


def speech_level(clean: Audio, rate: float) -> float:
    """Return the active speech level in dB re full scale, as the trainer measures it.

    Args:
        clean: (frames,) or (frames, channels).
        rate: The sample rate in Hz.
    """
    return 10 * math.log10(
        _measure_active_power(_compute_frame_powers(convert_to_narrowband(clean, rate), get_hop_length(RATE)))
    )


def detect_pauses(clean: Float64Array, hop: int) -> NDArray[np.bool_]:
    """Return whether each of the engine's frames is a pause."""
    powers = _compute_frame_powers(clean, hop)
    return powers < _measure_active_power(powers) * 10 ** (-PAUSE_DB / 10)


def denoise_with_ideal_detector(
    noisy: Audio, clean: Audio, rate: float, *, preset: PresetOption, noise: NoiseOption, speech: SpeechOption = None
) -> Audio:
    """As `denoise`, but with oracle voice activity detection for the pauses in which Ref. C adapts.

    Args:
        noisy: (frames,) or (frames, channels).
        clean: The same speech without the noise, with the same number of frames.
        rate: The sample rate in Hz.
    """
    noisy, clean = check_audio(noisy), mix_to_mono(clean, rate)
    if len(noisy) != len(clean):
        raise GainHmmError(f"The clean speech has {len(clean)} samples and the noisy {len(noisy)}; they must be equal.")
    denoiser = create_denoiser(rate, get_channel_count(noisy), resolve_options(preset, noise, speech))
    pauses = detect_pauses(clean, denoiser.hop)
    vad_decisions = np.empty((len(pauses), denoiser.channels, STATISTIC_COUNT), np.float32)
    vad_decisions[:] = np.where(pauses, VAD_PAUSE, VAD_SPEECH)[:, None, None]
    return AlignedDenoiser(denoiser).process_recording(noisy, vad_decisions)


def _compute_frame_powers(signal: Float64Array, hop: int) -> Float64Array:
    """Return each frame's mean square. As in the engine, frame n consists of hops n − 1 and n."""
    hops = np.square(np.pad(signal, (hop, hop + -len(signal) % hop))).reshape(-1, hop).mean(axis=1)
    return (hops[:-1] + hops[1:]) / 2


def _measure_active_power(frame_powers: Float64Array) -> float:
    if not frame_powers.any():
        raise GainHmmError("The clean speech is silent, so it has no level.")
    single_bin_spectra = frame_powers[:, None] * (UNIT_HZ / GRID_HZ)
    return measure_active_power(single_bin_spectra.astype(np.float32))
