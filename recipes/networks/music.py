"""Train the music network of `best`. `gainhmm.engine.music.network` has the same graph for inference."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gainhmm.engine.music import network as sizes
from gainhmm.engine.stft.grid import get_hop_length
from recipes.corpus.reader import Corpus
from recipes.mixing.programs import make_program
from recipes.mixing.signals import SignalGenerator
from recipes.networks.masks import LstmNetwork
from recipes.networks.optimizer import Optimizer
from recipes.networks.scripts import configure_torch, parse_arguments, save_weights
from recipes.networks.stft import analyze_signal

RATE = 8000
_STEP_COUNT = 240  # in an example: 15 s
_BATCH_SIZE = 12
_LEARNING_RATE = 5e-3
_LOSS_WEIGHTS = torch.tensor([1.0, 0.3])  # of music, and of speech, which is only an auxiliary target


class MusicNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_layer = nn.Linear(sizes.PATCH_SIZE**2, sizes.PATCH_CHANNEL_COUNT)
        self.pair_layer = nn.Linear(2 * sizes.TAP_COUNT * sizes.PATCH_CHANNEL_COUNT, sizes.PAIR_CHANNEL_COUNT)
        self.lstm = LstmNetwork(sizes.LSTM_INPUT_COUNT, sizes.LSTM_UNIT_COUNT, len(_LOSS_WEIGHTS))
        weights = self.patch_layer.weight.data
        weights.copy_(4 * (weights - weights.mean(1, keepdim=True)))  # start with filters for contrast, not for level

    def forward(self, log_powers: torch.Tensor) -> torch.Tensor:
        """From (frames, examples, BIN_COUNT) to the logits, (steps, examples, 2)."""
        padding = (0, 0, 0, 0, sizes.PATCH_SIZE - sizes.FRAMES_PER_STEP, 0)
        padded = functional.pad(log_powers, padding, value=math.log(sizes.MIN_POWER))
        frame_powers = padded.exp().sum(2).unfold(0, sizes.PATCH_SIZE, sizes.FRAMES_PER_STEP)
        log_reference = torch.log(frame_powers.amax(2) + sizes.MIN_REFERENCE_POWER)
        windows = padded.unfold(0, sizes.PATCH_SIZE, sizes.FRAMES_PER_STEP).mT
        levels = (2 + (windows - log_reference[..., None, None]) * (2 / sizes.LOG_RANGE)).relu()
        patches = levels.unfold(3, sizes.PATCH_SIZE, sizes.PATCH_STRIDE).transpose(2, 3).flatten(3)
        pairs = self.patch_layer(patches).relu().view(*patches.shape[:2], sizes.PATCH_COUNT // 2, -1)
        taps = [
            functional.pad(pairs, (0,) * 6 + (i * sizes.TAP_SPACING, -i * sizes.TAP_SPACING))
            for i in range(sizes.TAP_COUNT)
        ]
        regions = self.pair_layer(torch.cat(taps, 3)).relu().unflatten(2, (sizes.REGION_COUNT, -1)).mean(3).flatten(2)
        changes = log_reference.diff(
            dim=0, prepend=torch.full_like(log_reference[:1], math.log(sizes.MIN_REFERENCE_POWER))
        )
        changes = functional.pad(changes.clamp(-sizes.MAX_LOG_CHANGE, sizes.MAX_LOG_CHANGE)[..., None], (0, 1))
        states = torch.zeros(2, 2, 1, log_powers.shape[1], sizes.LSTM_UNIT_COUNT)
        return self.lstm(torch.cat([regions, changes], 2), states)[0]


def compute_log_powers(audio: np.ndarray, rate: int) -> torch.Tensor:
    """Return the engine's frames, (frames, BIN_COUNT)."""
    spectra = analyze_signal(torch.from_numpy(np.pad(audio, (get_hop_length(rate), 0)))[None], rate)
    return torch.log(torch.view_as_real(spectra[:, 0, : sizes.BIN_COUNT]).square().sum(2) + sizes.MIN_POWER)


def mix_examples(corpus: Corpus, rng: np.random.Generator, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the log powers, (examples, frames, BIN_COUNT), and the labels, (examples, steps, 2)."""
    generator, step_length = SignalGenerator(rng, RATE), sizes.FRAMES_PER_STEP * get_hop_length(RATE)
    log_powers = torch.empty(count, _STEP_COUNT * sizes.FRAMES_PER_STEP, sizes.BIN_COUNT, dtype=torch.float16)
    labels = torch.empty(count, _STEP_COUNT, len(_LOSS_WEIGHTS))
    for index in range(count):
        audio, sample_labels = make_program(generator, corpus, _STEP_COUNT * step_length)
        log_powers[index] = compute_log_powers(audio, RATE)
        labels[index] = torch.from_numpy(sample_labels[step_length // 2 :: step_length])
    return log_powers, labels


def train_network(log_powers: torch.Tensor, labels: torch.Tensor, epoch_count: int) -> dict[str, np.ndarray]:
    """Return the averaged weights."""
    network, delay = MusicNetwork(), sizes.OUTPUT_DELAY_STEPS
    optimizer, batch_count = Optimizer(network), len(labels) // _BATCH_SIZE
    for epoch in range(epoch_count):
        losses = []
        for index, batch in enumerate(torch.randperm(len(labels)).chunk(batch_count)):
            optimizer.learning_rate.fill_(_LEARNING_RATE * (1 - (epoch + index / batch_count) / epoch_count))
            equalizers = functional.interpolate(0.7 * torch.randn(1, len(batch), 6), sizes.BIN_COUNT, mode="linear")
            logits = network(log_powers[batch].transpose(0, 1).float() + equalizers)
            targets = labels[batch, :-delay].transpose(0, 1)
            loss = functional.binary_cross_entropy_with_logits(logits[delay:], targets, _LOSS_WEIGHTS)
            loss.backward()
            optimizer.update_weights()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    return optimizer.export_averages()


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, "the .npz file to write", example_count=11000, epoch_count=6)
    configure_torch(0)
    examples = mix_examples(Corpus(arguments.corpus, is_held_out=False), np.random.default_rng(0), arguments.examples)
    save_weights(arguments.weights, train_network(*examples, arguments.epochs))
