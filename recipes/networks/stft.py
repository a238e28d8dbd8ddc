"""The engine's analysis and synthesis, differentiable. Spectra have the shape (frames, examples, bins)."""

from functools import cache

import numpy as np
import torch

from gainhmm.engine.stft.grid import UNIT_HZ, get_bin_frequencies, get_hop_length


def get_fft_size(rate: int) -> int:
    return 2 * (len(get_bin_frequencies(rate)) - 1)


@cache
def _make_window(length: int, rate: int, exponent: int, device: torch.device) -> torch.Tensor:
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** exponent
    return torch.tensor(window * np.sqrt(2 * UNIT_HZ / rate / (window @ window)), dtype=torch.float32, device=device)


def analyze_signal(signal: torch.Tensor, rate: int) -> torch.Tensor:
    """From (examples, hops × hop) to a frame for each pair of adjacent hops, without its DC offset."""
    hop = get_hop_length(rate)
    window, frames = _make_window(2 * hop, rate, 1, signal.device), signal.unfold(1, 2 * hop, hop).transpose(0, 1)
    offsets = (frames * window.square()).sum(2, keepdim=True) / window.square().sum()
    return torch.fft.rfft((frames - offsets) * window, get_fft_size(rate))


def synthesize_signal(spectra: torch.Tensor, rate: int) -> torch.Tensor:
    """Return the hops that two frames cover, (examples, (frames − 1) × hop)."""
    hop = get_hop_length(rate)
    window = _make_window(2 * hop, rate, 1, spectra.device)
    frames = torch.fft.irfft(spectra)[..., : 2 * hop] * (window / (window[0] ** 2 + window[hop] ** 2))
    return (frames[:-1, :, hop:] + frames[1:, :, :hop]).transpose(0, 1).flatten(1)


def compute_loss_spectra(signal: torch.Tensor, rate: int, relative_length: float) -> torch.Tensor:
    """Return (examples, frames, bins, 2), with a Hann window that is `relative_length` times the FFT's size."""
    length = int(relative_length * get_fft_size(rate))
    frames = signal.unfold(1, length, length // 2) * _make_window(length, rate, 2, signal.device)
    return torch.view_as_real(torch.fft.rfft(frames))
