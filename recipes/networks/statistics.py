"""Train the statistics network of `live` and `best` on a finished postfilter, and add it to that weight file.

The postfilter is not changed, so its outputs are computed once and trained on for many epochs.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import gainhmm
from gainhmm.engine.filters.network.weights import LEVEL_SCALE_DB, OUTPUT_STATISTIC_COUNT, SPEECH_LEVEL
from gainhmm.engine.filters.statistics import (
    NOISE_FRACTION,
    SPEECH_FRACTION,
    STATISTICS_INPUT_COUNT,
    STATISTICS_UNIT_COUNT,
)
from gainhmm.engine.stft.grid import get_hop_length, make_analysis_window
from gainhmm.presets import replace_engine
from recipes.corpus.reader import Corpus
from recipes.mixing.mixer import Example, generate_examples, generate_noise_examples
from recipes.networks.losses import sum_statistics_errors
from recipes.networks.masks import LstmNetwork
from recipes.networks.optimizer import Optimizer
from recipes.networks.scripts import configure_torch, parse_arguments, save_weights

_RATE_WEIGHTS = {8000: 0.1, 16000: 0.8, 48000: 0.1}
_SPEECHLESS_FRACTION = 0.25  # of the examples; more makes it miss speech in babble
_BATCH_SIZE = 48
_LEARNING_RATE = 6e-3
_EMBEDDING_DROPOUT = 0.1
_ENERGY_WEIGHT = 0.08  # for each dB of error in an example's total energy of speech or noise, which gives its SNR

Sequence = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # for each frame: the inputs, labels and powers


def create_statistics_network() -> LstmNetwork:
    return LstmNetwork(STATISTICS_INPUT_COUNT, STATISTICS_UNIT_COUNT, OUTPUT_STATISTIC_COUNT)


def run_statistics_network(network: LstmNetwork, inputs: torch.Tensor) -> torch.Tensor:
    """From (frames, examples, STATISTICS_INPUT_COUNT) to (frames, examples, OUTPUT_STATISTIC_COUNT)."""
    scale = torch.ones(inputs.shape[1:])
    scale[:, :SPEECH_FRACTION] = functional.dropout(scale[:, :SPEECH_FRACTION], _EMBEDDING_DROPOUT, network.training)
    outputs = network(scale * inputs, torch.zeros(2, 2, 1, inputs.shape[1], STATISTICS_UNIT_COUNT))[0]
    return outputs + functional.pad(inputs[..., [SPEECH_FRACTION, NOISE_FRACTION]], (SPEECH_LEVEL, 0))


def extract_sequence(example: Example, preset: gainhmm.Preset) -> Sequence:
    """The engine skips digitally silent frames, so they are left out."""
    denoiser = gainhmm.Denoiser(example.rate, preset=preset, noise=example.noise_model)
    (inputs,), (statistics,) = map(denoiser._get_fields, ("filter.statistics_network.inputs", "filter.statistics"))
    rows, has_signal = [], []
    for hop in example.noisy.reshape(-1, denoiser.hop):
        denoiser.process(hop)
        rows.append(inputs[:STATISTICS_INPUT_COUNT].astype(np.float16))
        has_signal.append(statistics[0] > 0)
    signals = example.noisy, example.target, example.noisy - example.target
    powers = np.stack([_compute_frame_powers(each, example.rate) for each in signals], 1)
    labels = np.stack([example.is_speech, example.is_music_alone], 1)
    return tuple(torch.from_numpy(each[has_signal]) for each in (np.array(rows), labels, powers))


def _compute_frame_powers(signal: np.ndarray, rate: int) -> np.ndarray:
    hop, weights = get_hop_length(rate), make_analysis_window(rate, hann=True).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (hop, 0)), 2 * hop)[::hop]
    return np.square(frames - (frames @ weights)[:, None] / weights.sum()) @ weights


def generate_sequences(
    corpus: Corpus, rng: np.random.Generator, preset: gainhmm.Preset, count: int
) -> Iterator[Sequence]:
    for rate, weight in _RATE_WEIGHTS.items():
        with_speech = generate_examples(corpus, rng, rate, can_suppress_background=False)
        without_speech = generate_noise_examples(corpus, rng, rate)
        for examples, fraction in ((with_speech, 1 - _SPEECHLESS_FRACTION), (without_speech, _SPEECHLESS_FRACTION)):
            yield from (extract_sequence(each, preset) for each in islice(examples, round(count * weight * fraction)))


def compute_loss(statistics: torch.Tensor, labels: torch.Tensor, powers: torch.Tensor) -> torch.Tensor:
    totals = powers[..., :1].sum(0)
    estimates = powers[..., :1] * torch.exp(
        math.log(10) / 10 * LEVEL_SCALE_DB * statistics[..., SPEECH_LEVEL:].clamp(max=0)
    )
    floors = totals * torch.tensor([1e-2, 1e-5])
    errors_db = 10 * torch.log10((estimates.sum(0) + floors) / (powers[..., 1:].sum(0) + floors))
    return (sum_statistics_errors(statistics, labels, powers) + _ENERGY_WEIGHT * errors_db.abs().sum()) / len(totals)


def train_network(sequences: list[Sequence], epoch_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the averaged weights."""
    network, lengths = create_statistics_network(), np.array([len(each[0]) for each in sequences])
    optimizer = Optimizer(network)
    for epoch in range(epoch_count):
        order = np.argsort(lengths * rng.uniform(0.8, 1.2, len(lengths)))  # similar lengths need little padding
        batches, losses = np.array_split(order, max(len(order) // _BATCH_SIZE, 1)), []
        optimizer.learning_rate.fill_(_LEARNING_RATE * (1 - epoch / epoch_count))
        for index in rng.permutation(len(batches)):
            inputs, labels, powers = map(pad_sequence, zip(*(sequences[i] for i in batches[index]), strict=True))
            loss = compute_loss(run_statistics_network(network, inputs), labels, powers)
            loss.backward()
            optimizer.update_weights()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    return optimizer.export_averages("statistics_network.")


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, "a run's postfilter.npz", example_count=8000, epoch_count=12)
    configure_torch(0)
    generator = np.random.default_rng(0)
    live = replace_engine(gainhmm.PRESETS["live"], weights=str(arguments.weights))
    examples = list(
        generate_sequences(Corpus(arguments.corpus, is_held_out=False), generator, live, arguments.examples)
    )
    arrays = dict(np.load(arguments.weights)) | train_network(examples, arguments.epochs, generator)
    save_weights(arguments.weights, arrays)
