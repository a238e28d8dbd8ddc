"""The masks as PyTorch modules: the regression of `fast`, and the LSTMs of `live` and `best` that correct it."""

from functools import cache

import torch
from torch import nn

from gainhmm.engine.filters.bin_features import BIN_FEATURE_COUNT, POSTERIOR_SNR, PRIOR_SNR
from gainhmm.engine.filters.frame_features import FRAME_FEATURE_COUNT, GLOBAL_FEATURE_OFFSET
from gainhmm.engine.filters.lstm import INPUT_COUNT, OUTPUT_COUNT, UNIT_COUNT, make_low_bin_matrices
from gainhmm.engine.filters.network.records import IS_NONSILENT
from gainhmm.engine.filters.network.weights import OUTPUT_STATISTIC_COUNT
from gainhmm.engine.filters.regression import COEFFICIENT_COUNT
from gainhmm.engine.filters.speaker_level import SPEAKER_FEATURE_COUNT
from gainhmm.engine.stft.grid import MEL_BAND_COUNT, get_bin_frequencies, make_bands
from recipes.networks.batches import Batch

_GLOBAL_FEATURE_COUNT = 16
_CAUSAL_FRACTION = 0.4  # of the examples, which are filtered as in `live`; the others are filtered as in `best`


@cache
def _get_bands_to_bins(rate: int, device: torch.device) -> torch.Tensor:
    frequencies = get_bin_frequencies(rate)
    bands = make_bands(frequencies[1], len(frequencies), 8000, band_per_bin=False)
    return torch.tensor(bands.filterbank.T, dtype=torch.float32, device=device)


class Regression(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.regression = nn.Linear(FRAME_FEATURE_COUNT, COEFFICIENT_COUNT)
        self.regression.weight.data.zero_()  # start from the Wiener filter of the prior SNR
        self.regression.bias.data.copy_(torch.arange(COEFFICIENT_COUNT) // MEL_BAND_COUNT == 1 + PRIOR_SNR)

    def forward(self, batches: list[Batch]) -> tuple[list[torch.Tensor], None]:
        """Return the filtered spectra of each batch. There are no frame statistics."""
        logits = [_compute_logits(batch, self.regression(_get_frame_features(batch))) for batch in batches]
        return [batch.spectra * torch.sigmoid(x) for batch, x in zip(batches, logits, strict=True)], None


class LstmNetwork(nn.Module):
    def __init__(self, input_count: int, unit_count: int = UNIT_COUNT, output_count: int = OUTPUT_COUNT) -> None:
        super().__init__()
        self.input_layer, self.output_layer = nn.Linear(input_count, unit_count), nn.Linear(unit_count, output_count)
        self.lstm1, self.lstm2 = nn.Linear(2 * unit_count, 4 * unit_count), nn.Linear(2 * unit_count, 4 * unit_count)
        self.output_layer.weight.data *= 0.03

    def forward(self, features: torch.Tensor, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the outputs, the last layer and the last `states`, of shape (layers, 2, 1, examples, units)."""
        x, last_states = torch.relu(self.input_layer(features)), []
        for layer, state in zip((self.lstm1, self.lstm2), states, strict=True):
            weights = [each.contiguous() for each in layer.weight.chunk(2, 1)]
            parameters = [*weights, layer.bias, torch.zeros_like(layer.bias)]
            y, *last = torch.lstm(x, state.unbind(), parameters, True, 1, 0.0, self.training, False, False)
            x, last_states = x + y, [*last_states, torch.stack(last)]
        return self.output_layer(x), x, torch.stack(last_states).detach()


class Postfilter(Regression):
    """A batch's features are those of the forward pass, and then those of the backward pass, newest first."""

    def __init__(self) -> None:
        super().__init__()
        self.forward_network, self.backward_network = LstmNetwork(INPUT_COUNT), LstmNetwork(INPUT_COUNT + UNIT_COUNT)
        self.statistics = nn.Linear(UNIT_COUNT, OUTPUT_STATISTIC_COUNT)
        self.statistics.weight.data.zero_()
        self.last_states: torch.Tensor | None = None  # an example with a lead resumes from these, as in a long stream

    def forward(self, batches: list[Batch], is_causal: bool | None = None) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Return the filtered spectra of each batch, and the forward pass's frame statistics.

        `is_causal` selects `live` or `best`; by default it is drawn for each example.
        """
        features = torch.cat([_get_frame_features(batch) for batch in batches], 1)
        low_snrs = [
            batch.bin_features[POSTERIOR_SNR].float() @ _get_low_bin_matrices(batch.rate, features.device)[0]
            for batch in batches
        ]
        speaker_features = torch.cat([_get_speaker_features(batch) for batch in batches], 1)
        forward_inputs, backward_inputs = torch.cat([features, torch.cat(low_snrs, 1), speaker_features], 2).chunk(2)
        zeros = features.new_zeros(2, 2, 1, features.shape[1], UNIT_COUNT)
        self.last_states = zeros.clone() if self.last_states is None else self.last_states
        states = (
            self.last_states * torch.cat([batch.has_lead for batch in batches])[:, None] if self.training else zeros
        )
        forward_outputs, embedding, states = self.forward_network(forward_inputs, states)
        self.last_states.copy_(states.nan_to_num())
        backward_outputs = self.backward_network(torch.cat([backward_inputs, embedding.flip(0)], 2), zeros)[0]
        coefficients, low_logits = torch.cat([forward_outputs, backward_outputs]).split(COEFFICIENT_COUNT, 2)

        sizes, results = [len(batch.has_lead) for batch in batches], []
        parts = (coefficients + self.regression(features)).split(sizes, 1), low_logits.split(sizes, 1)
        for batch, batch_coefficients, batch_low_logits in zip(batches, *parts, strict=True):
            correction = batch_low_logits @ _get_low_bin_matrices(batch.rate, features.device)[1]
            forward_logits, backward_logits = (_compute_logits(batch, batch_coefficients) + correction).chunk(2)
            threshold = _CAUSAL_FRACTION if is_causal is None else is_causal
            backward_weight = 0.5 * (torch.rand(len(batch.has_lead), 1, device=features.device) >= threshold)
            results.append(batch.spectra * torch.sigmoid(forward_logits.lerp(backward_logits.flip(0), backward_weight)))
        return results, self.statistics(embedding)


@cache
def _get_low_bin_matrices(rate: int, device: torch.device) -> list[torch.Tensor]:
    """Return (bins, LOW_BIN_COUNT) and (LOW_BIN_COUNT, bins)."""
    inward, outward = (torch.tensor(x, dtype=torch.float32, device=device) for x in make_low_bin_matrices(rate))
    return [nn.functional.pad(inward, (0, 0, 0, outward.shape[1] - len(inward))), outward]


def _get_frame_features(batch: Batch) -> torch.Tensor:
    """Return the vector of `filters.frame_features`."""
    per_band = batch.band_features.flatten(2).float()
    per_frame = batch.frame_features[..., :_GLOBAL_FEATURE_COUNT].float()
    hinges = (per_frame - 0.5).relu().square()
    return torch.cat(
        [per_band[..., :GLOBAL_FEATURE_OFFSET], per_frame, hinges, per_band[..., GLOBAL_FEATURE_OFFSET:]], 2
    )


def _get_speaker_features(batch: Batch) -> torch.Tensor:
    """Return the vector of `filters.speaker_level`. In a record, the dual-path network's own features follow it."""
    features = batch.frame_features[..., _GLOBAL_FEATURE_COUNT:IS_NONSILENT].float()
    return nn.functional.pad(features, (0, SPEAKER_FEATURE_COUNT - features.shape[2]))


def _compute_logits(batch: Batch, coefficients: torch.Tensor) -> torch.Tensor:
    bands_to_bins = _get_bands_to_bins(batch.rate, coefficients.device)
    bias, *weights = (x @ bands_to_bins for x in coefficients.chunk(1 + BIN_FEATURE_COUNT, 2))
    for weight, feature in zip(weights, batch.bin_features, strict=True):
        bias = bias.addcmul(weight, feature.float())
    return bias
