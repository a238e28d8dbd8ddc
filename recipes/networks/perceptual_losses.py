"""Differentiable imitations of PESQ and STOI, on power spectra of shape (examples, frames, 257) at 16 kHz.

The speech must have a mean square near 1.
"""

import numpy as np
import torch
import torch.nn.functional as F

from gainhmm.models import GRID_HZ

_HZ = GRID_HZ * np.arange(257)
_BARKS = 13 * np.arctan(0.00076 * _HZ) + 3.5 * np.arctan((_HZ / 7500) ** 2)
_LOUDNESS_BANDS = 48


def _to_tensor(array):
    return torch.tensor(np.asarray(array), dtype=torch.float32, device="cuda" if torch.cuda.is_available() else "cpu")


def _make_bark_bands():
    """Triangles, under a 100 Hz high-pass filter; and the threshold of hearing at each center (Terhardt, 1979)."""
    centers = np.linspace(0.6, _BARKS[254], _LOUDNESS_BANDS)
    filterbank = np.maximum(1 - np.abs(_BARKS[:, None] - centers) / (centers[1] - centers[0]), 0)
    khz = np.interp(centers, _BARKS, _HZ) / 1000
    threshold = 3.64 * khz**-0.8 - 6.5 * np.exp(-0.6 * (khz - 3.3) ** 2) + 1e-3 * khz**4
    return _to_tensor(filterbank * (_HZ**4 / (_HZ**4 + 100.0**4))[:, None]), _to_tensor(10 ** (threshold / 10)), khz


_TO_BARKS, _THRESHOLD, _KHZ = _make_bark_bands()
_LOUDNESS_SCALE = 0.187 * (2 * _THRESHOLD) ** 0.23
_LEVEL_BANDS = _to_tensor((_KHZ > 0.33) & (_KHZ < 3.3))
_THIRD_OCTAVES = _to_tensor(np.floor(3 * np.log2(_HZ.clip(1) / 150) + 0.5)[:, None] == np.arange(15))


def _raise_to_power(x, exponent):
    """Several times quicker than `**` on a CPU."""
    return torch.exp(exponent * torch.log(x))


def _compute_loudness(power):
    return _LOUDNESS_SCALE * F.relu(_raise_to_power(0.5 + 0.5 * power / _THRESHOLD, 0.23) - 1)


def _aggregate_frames(frames):
    """The worst moments count most: a sixth-power mean within a third of a second, and a square mean across them."""
    return (F.avg_pool1d(frames[:, None] ** 6, 16, 8)[:, 0] + 1e-6).pow(1 / 3).mean(1).sqrt()


def compute_disturbance(target, output):
    """Audible differences in loudness, with added sound weighing more than lost sound, after ITU-T P.862's model."""

    def scale_to_listening_level(power):
        bands = power @ _TO_BARKS
        return bands * (2e8 / (bands @ _LEVEL_BANDS).mean(1).clamp(min=2))[:, None, None]

    target, output = scale_to_listening_level(target), scale_to_listening_level(output)
    frame_power = target.sum(2, keepdim=True)
    active = (frame_power > 1e7).float()
    equalization = ((output * active).mean(1, keepdim=True) + 1e3) / ((target * active).mean(1, keepdim=True) + 1e3)
    target = target * equalization.clamp(0.25, 4)
    gain = (target.sum(2, keepdim=True) + 5e3) / (output.sum(2, keepdim=True) + 5e3)
    output = output * (0.8 * gain + 0.2 * gain.roll(1, 1)).clamp(3e-4, 5)

    loud_target, loud_output = _compute_loudness(target), _compute_loudness(output)
    difference = F.relu((loud_output - loud_target).abs() - 0.25 * torch.minimum(loud_target, loud_output)) * 0.44
    excess = _raise_to_power((output + 50) / (target + 50), 1.2)
    excess = excess.clamp(max=12) * (excess - 2.5).clamp(0, 1)
    emphasis = ((frame_power[..., 0] + 1e5) / 1e7) ** -0.04
    symmetric = (21 * difference.square().sum(2) + 1e-6).sqrt() * emphasis
    asymmetric = (difference * excess).sum(2) * emphasis
    return 0.1 * _aggregate_frames(45 * torch.tanh(symmetric / 45)) + 0.0309 * _aggregate_frames(
        60 * torch.tanh(asymmetric / 60)
    )


def compute_envelope_error(target, output):
    """One minus the correlation of third-octave envelopes over 0.4 s of speech, after STOI (Taal et al., 2011)."""
    target, output = ((each @ _THIRD_OCTAVES + 1e-8).sqrt().unfold(1, 24, 8) for each in (target, output))
    energy = target.square().sum(2, keepdim=True)
    speech = (energy > 1e-2).float()  # within 40 dB of the mean
    count = speech.sum(3, keepdim=True)

    def compute_norm(x):
        return (x.square().sum(3, keepdim=True) + 1e-8).sqrt()

    target, output = target * speech, output * speech
    output = torch.minimum(output * compute_norm(target) / compute_norm(output), 6.6 * target)
    target, output = ((x - x.sum(3, keepdim=True) / count.clamp(min=1)) * speech for x in (target, output))
    correlation = (target * output).sum(3, keepdim=True) / (compute_norm(target) * compute_norm(output))
    weight = count * (count > 8)
    return ((1 - correlation) * weight).mean(2).sum((1, 2)) / weight.sum((1, 2, 3)).clamp(min=1)
