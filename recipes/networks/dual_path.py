"""The dual-path network as a PyTorch module. `gainhmm.engine.filters.network` has the same graph for inference."""

import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from gainhmm.engine.filters.network.decoder import LOGIT_SCALE, TAP_SCALE
from gainhmm.engine.filters.network.encoder import FLOOR_DB, RANGE_DB
from gainhmm.engine.filters.network.records import BAND_FEATURE_COUNT, NETWORK_FRAME_FEATURE_COUNT
from gainhmm.engine.filters.network.weights import (
    BIN_COUNT,
    GAIN_FEATURE_COUNT,
    LOW_BIN_COUNT,
    OUTPUT_STATISTIC_COUNT,
    REGIONS,
    SUB_BAND_COUNT,
)
from recipes.networks.batches import Batch
from recipes.networks.compilation import compile_on_gpu
from recipes.networks.layers import FrequencyLayer, FullBandLayer, TimeLayer, normalize_rms
from recipes.networks.stft import get_fft_size


@dataclass(frozen=True)
class NetworkConfig:
    channel_count: int
    block_count: int  # of a time layer and a frequency layer; one more frequency layer comes first
    time_size: int
    frequency_size: int
    pooled_size: int
    full_band_size: int
    direction_count: int  # 1 for a causal network


CONFIGS = {
    "dual-path": NetworkConfig(64, 4, 32, 64, 32, 128, 2),
    "dual-path-causal": NetworkConfig(48, 2, 32, 32, 16, 128, 1),
}


def _pad_bins(x: torch.Tensor) -> torch.Tensor:
    """Leave out the Nyquist bin, and pad or cut the rest to `BIN_COUNT`."""
    return functional.pad(x[..., :-1], (0, BIN_COUNT - x.shape[-1] + 1))


def _shift_frames(x: torch.Tensor, offset: int) -> torch.Tensor:
    """Return `x[t + offset]`, and zeros past the ends."""
    return functional.pad(x, (0, 0, 0, 0, -offset, offset))


def _multiply_complex(a: tuple, b: tuple) -> tuple:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _get_aligned_frame(spectrum: tuple, phase_advance: torch.Tensor, offset: int) -> tuple:
    """Return frame `t + offset`, rotated so that a tone at a bin's center has the phase that it has in frame t."""
    angle = -offset * phase_advance * torch.arange(spectrum[0].shape[-1], device=phase_advance.device)
    return _multiply_complex([_shift_frames(x, offset) for x in spectrum], (angle.cos(), angle.sin()))


@compile_on_gpu
def _compute_bin_features(real, imaginary, snrs, log_reference, phase_advance) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (3, frames, examples, BIN_COUNT), and 5 more features for the low bins. All are 0 under the floor."""
    power = real * real + imaginary * imaginary + 1e-30
    relative_db = (torch.log(power) - log_reference[..., None]) * (10 / math.log(10))
    level = ((relative_db - FLOOR_DB) / RANGE_DB).clamp(min=0)
    gate = (5 * level).clamp(max=1)
    wide = torch.stack([level, 0.25 * gate * snrs[0], 0.25 * gate * snrs[1]])

    count = LOW_BIN_COUNT + 2
    phasor = [(x * torch.rsqrt(power))[..., : count + 1] for x in (real, imaginary)]
    previous = _get_aligned_frame(phasor, phase_advance, -1)
    time_step = _multiply_complex(phasor, (previous[0], -previous[1]))
    bin_step = _multiply_complex([x[..., 1:] for x in phasor], (phasor[0][..., :-1], -phasor[1][..., :-1]))
    bin_step = _multiply_complex(bin_step, (phase_advance.cos(), phase_advance.sin()))
    magnitude = 10 ** (0.015 * relative_db[..., :count].clamp(max=40))
    return wide, gate[..., :count] * torch.stack([magnitude, *(x[..., :count] for x in (*time_step, *bin_step))])


class DualPathNetwork(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.is_causal = config.direction_count == 1
        channel_count, direction_count = config.channel_count, config.direction_count
        self.encoders = nn.ModuleList(
            nn.Linear(each.feature_count * (each.width + 2 * each.margin), channel_count, bias=False)
            for each in REGIONS
        )
        self.positions = nn.Parameter(0.3 * torch.randn(SUB_BAND_COUNT, channel_count))
        self.band_mixing = nn.Parameter(_interpolate_bands())
        self.band_encoder = nn.Linear(BAND_FEATURE_COUNT, channel_count, bias=False)
        self.frame_encoder = nn.Linear(NETWORK_FRAME_FEATURE_COUNT, channel_count, bias=False)
        self.frequency_layers = nn.ModuleList(
            FrequencyLayer(channel_count, config.frequency_size, SUB_BAND_COUNT) for _ in range(config.block_count + 1)
        )
        self.time_layers = nn.ModuleList(
            TimeLayer(channel_count, config.time_size, direction_count) for _ in range(config.block_count)
        )
        self.full_band_layer = FullBandLayer(
            channel_count, config.pooled_size, config.full_band_size, SUB_BAND_COUNT, direction_count
        )
        self.statistics = nn.Linear(direction_count * config.full_band_size, OUTPUT_STATISTIC_COUNT)
        self.decoders = nn.ModuleList(
            nn.Linear(channel_count, each.width * (1 + 2 * each.tap_count) + GAIN_FEATURE_COUNT) for each in REGIONS
        )
        for decoder in self.decoders:  # start near the Wiener filter of the prior SNR
            decoder.weight.data *= 0.1
            decoder.bias.data.zero_()[-1] = 1.5

    @compile_on_gpu
    def _encode(self, wide, low, band_features, frame_features) -> torch.Tensor:
        padded = functional.pad(torch.cat([wide[..., : low.shape[-1]], low]), (2, 0))
        encoded = []
        for region, encoder in zip(REGIONS, self.encoders, strict=True):
            features = (padded if region.margin else wide)[..., region.first_bin :]
            patches = features.unfold(-1, region.width + 2 * region.margin, region.width)[
                ..., : region.sub_band_count, :
            ]
            encoded.append(encoder(patches.permute(1, 2, 3, 0, 4).flatten(3)))
        by_band = self.band_encoder((band_features @ self.band_mixing.T).mT)
        return self.positions + torch.cat(encoded, 2) + by_band + self.frame_encoder(frame_features)[:, :, None]

    @compile_on_gpu
    def _decode(self, x, wide, real, imaginary, phase_advance) -> tuple[torch.Tensor, ...]:
        """Return the gains, and the low bins with the complex filter applied."""
        logits, taps = [], []
        parts = normalize_rms(x).split([region.sub_band_count for region in REGIONS], 2)
        for region, decoder, part in zip(REGIONS, self.decoders, parts, strict=True):
            outputs = decoder(part).float()
            features = wide[..., region.first_bin :][..., : region.sub_band_count * region.width].unflatten(
                -1, (region.sub_band_count, -1)
            )
            weighted = sum(outputs[..., i - GAIN_FEATURE_COUNT, None] * each for i, each in enumerate(features))
            logits.append((LOGIT_SCALE * (outputs[..., : region.width] + weighted)).flatten(2))
            if region.tap_count:
                coefficients = outputs[..., region.width : -GAIN_FEATURE_COUNT].unflatten(-1, (-1, region.width))
                taps.append(TAP_SCALE * coefficients.permute(3, 0, 1, 2, 4).flatten(3))
        coefficients = torch.cat(taps, -1)
        filtered = low = real[..., :LOW_BIN_COUNT], imaginary[..., :LOW_BIN_COUNT]
        for i in range(REGIONS[0].tap_count):
            frame = _get_aligned_frame(low, phase_advance, i - 1 - self.is_causal)
            term = _multiply_complex(frame, (coefficients[2 * i], coefficients[2 * i + 1]))
            filtered = filtered[0] + term[0], filtered[1] + term[1]
        return torch.sigmoid(torch.cat(logits, 2)), *filtered

    def forward(self, batches: list[Batch]) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Return the filtered spectra of each batch, and the frame statistics, (frames, examples, 4)."""
        real = torch.cat([_pad_bins(batch.spectra.real) for batch in batches], 1)
        imaginary = torch.cat([_pad_bins(batch.spectra.imag) for batch in batches], 1)
        snrs = torch.cat([_pad_bins(batch.bin_features[:2]) for batch in batches], 2)
        band_features, frame_features, levels = (
            torch.cat([getattr(batch, name) for batch in batches], 1).float()
            for name in ("band_features", "frame_features", "levels")
        )
        is_resumed = torch.cat([batch.has_lead for batch in batches])
        phase_advance = torch.cat([
            real.new_full((len(batch.has_lead), 1), 2 * math.pi * batch.hop_length / get_fft_size(batch.rate))
            for batch in batches
        ])  # fmt: skip
        power, peak_level = levels.unbind(2)
        reference = peak_level if self.is_causal else power.mean(0).expand_as(power)
        wide, low = _compute_bin_features(real, imaginary, snrs, torch.log(reference + 1e-30), phase_advance)

        with torch.autocast("cuda", torch.bfloat16, enabled=real.is_cuda, cache_enabled=False):
            x = self.frequency_layers[0](self._encode(wide, low, band_features, frame_features))
            for i, time_layer in enumerate(self.time_layers):
                if i == len(self.time_layers) // 2:
                    x, states = self.full_band_layer(x, is_resumed)
                x = self.frequency_layers[i + 1](time_layer(x, is_resumed))
            gains, *filtered = self._decode(x, wide, real, imaginary, phase_advance)
            statistics = self.statistics(states).float()

        sizes, results = [len(batch.has_lead) for batch in batches], []
        for batch, gain, low_bins in zip(
            batches, gains.split(sizes, 1), torch.complex(*filtered).split(sizes, 1), strict=True
        ):
            gain = gain[..., : batch.spectra.shape[2] - 1]
            spectra = torch.cat([low_bins, batch.spectra[..., LOW_BIN_COUNT:]], 2)
            results.append(spectra * torch.cat([gain, gain[..., -1:]], 2))
        return results, statistics


def _interpolate_bands() -> torch.Tensor:
    """Return (sub-bands, bands): a weighted mean of the HMM's mel bands around each sub-band's center."""
    centers_hz = 31.25 * torch.cat(
        [each.first_bin + each.width * (torch.arange(each.sub_band_count) + 0.5) for each in REGIONS]
    )
    positions = 31 * torch.log((700 + centers_hz.clamp(max=7400)) / 760) / math.log(8100 / 760)
    return torch.softmax(-(positions[:, None] - torch.arange(32)).square(), 1)
