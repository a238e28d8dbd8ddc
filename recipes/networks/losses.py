"""The training loss. It is taken after synthesis, on signals whose speech has a mean square near 1."""

import math
from functools import partial

import torch
from torch.nn import functional

from gainhmm.engine.filters.network.weights import LEVEL_SCALE_DB
from recipes.networks.batches import Batch
from recipes.networks.compilation import compile_on_gpu
from recipes.networks.perceptual_losses import compute_disturbance, compute_envelope_error
from recipes.networks.stft import analyze_signal, compute_loss_spectra, get_fft_size, synthesize_signal

LOSS_WEIGHTS = {"spectral": 10.0, "error_db": 0.035, "disturbance": 0.06, "envelope": 0.4, "statistics": 0.1}
_COMPRESSION = 0.3
_COMPLEX_WEIGHT = 0.3  # of the error of complex values, against that of magnitudes
_ATTENUATION_WEIGHT = 0.7  # additional weight of a magnitude that is too low: lost speech is worse than left noise
_MAX_SNR_DB = 40.0
_MIN_LEVELS_DB = (-30.0, -60.0)  # of the speech and of the noise, relative to the frame's level


@partial(compile_on_gpu, dynamic=True)
def _sum_spectral_errors(output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Return the sum of the squared errors of compressed spectra, which have the shape (values, 2)."""
    output_log, target_log = (torch.log(x[:, 0].square() + x[:, 1].square() + 1e-8) for x in (output, target))
    shortfall = torch.exp(_COMPRESSION / 2 * target_log) - torch.exp(_COMPRESSION / 2 * output_log)
    output_scale, target_scale = (torch.exp((_COMPRESSION - 1) / 2 * x)[:, None] for x in (output_log, target_log))
    magnitude_error = shortfall.square() + _ATTENUATION_WEIGHT * shortfall.relu().square()
    complex_error = (output * output_scale - target * target_scale).square().sum(1)
    return ((1 - _COMPLEX_WEIGHT) * magnitude_error + _COMPLEX_WEIGHT * complex_error).sum()


def sum_statistics_errors(statistics: torch.Tensor, labels: torch.Tensor, frame_powers: torch.Tensor) -> torch.Tensor:
    """Return the sum over the examples of their mean error. Every argument starts with (frames, examples).

    Args:
        statistics: The logits of speech and of music alone, and the levels of speech and of noise.
        labels: Of speech and of music alone.
        frame_powers: Of the input, of the speech and of the noise.
    """
    total, *powers = frame_powers.unbind(2)
    levels_db = [
        (10 * torch.log10((x + 1e-20) / (total + 1e-20))).clamp(low, 3)
        for x, low in zip(powers, _MIN_LEVELS_DB, strict=True)
    ]
    level_errors = functional.smooth_l1_loss(
        statistics[..., 2:], torch.stack(levels_db, 2) / LEVEL_SCALE_DB, reduction="none", beta=0.05
    )
    label_errors = functional.binary_cross_entropy_with_logits(statistics[..., :2], labels.float(), reduction="none")
    return ((level_errors + label_errors).sum(2) * (total > 0)).mean(0).sum()


def compute_losses(
    batches: list[Batch], spectra: list[torch.Tensor], statistics: torch.Tensor | None
) -> dict[str, torch.Tensor]:
    """Return the mean over the examples of each term in `LOSS_WEIGHTS`."""
    sums = dict.fromkeys(LOSS_WEIGHTS, spectra[0].new_zeros((), dtype=torch.float32))
    start = 0
    for batch, filtered in zip(batches, spectra, strict=True):
        output = synthesize_signal(filtered, batch.rate)
        target, terms = batch.target[:, batch.hop_length : -batch.hop_length], {"spectral": 0}
        for relative_length in (0.5, 1, 2):
            pair = [compute_loss_spectra(x, batch.rate, relative_length) for x in (output, target)]
            # The bins above 8 kHz count for less, since most of them are nearly empty.
            bins_per_frame = relative_length * math.sqrt(get_fft_size(batch.rate) * 512) / 2
            error = _sum_spectral_errors(*(x.reshape(-1, 2) for x in pair))
            terms["spectral"] += error / (3 * pair[0].shape[1] * bins_per_frame)
            if relative_length == 1 and batch.rate == 16000:
                output_power, target_power = (x.square().sum(3) for x in pair)
                has_speech = target_power.mean((1, 2)) > 0.02
                terms["disturbance"] = (compute_disturbance(target_power, output_power) * has_speech).sum()
                terms["envelope"] = (compute_envelope_error(target_power, output_power) * has_speech).sum()
        terms["error_db"] = 10 * torch.log10((output - target).square().mean(1) + 10 ** (-_MAX_SNR_DB / 10)).sum()
        if statistics is not None:
            speech = analyze_signal(batch.target, batch.rate)
            parts = batch.spectra, speech, batch.spectra - speech
            powers = torch.stack([torch.view_as_real(x).square().sum((2, 3)) for x in parts], 2)
            terms["statistics"] = sum_statistics_errors(
                statistics[:, start : start + len(output)], batch.labels, powers
            )
        sums |= {name: sums[name] + value for name, value in terms.items()}
        start += len(output)
    return {name: value / start for name, value in sums.items()}
