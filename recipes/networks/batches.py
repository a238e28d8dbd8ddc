"""From examples to tensors: the engine's features, the worker processes, and the replay buffer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import gainhmm
from gainhmm.engine.builder import build_engine
from gainhmm.engine.extraction import extract_features
from gainhmm.engine.filters.bin_features import BIN_FEATURE_COUNT
from gainhmm.engine.stft.grid import get_hop_length
from gainhmm.models.bundled import load_bundled_speech
from recipes.corpus.reader import Corpus
from recipes.mixing.mixer import FRAME_COUNT, Example, generate_examples
from recipes.networks.stft import analyze_signal

Arrays = dict[str, torch.Tensor]  # with the examples on the first axis
_CHUNK_SIZE = 6  # examples that a worker returns at once
_CHUNKS_PER_EPOCH = 150  # then the worker opens the corpus again, and so takes up sources that were added


@dataclass(frozen=True)
class FeatureSpec:
    """What a network needs from the engine."""

    preset: gainhmm.Preset
    bin_feature_count: int = BIN_FEATURE_COUNT
    has_backward_pass: bool = False
    can_suppress_background: bool = False


@dataclass
class Batch:
    """Examples of one rate."""

    rate: int
    noisy: torch.Tensor  # (examples, (frames + 1) × hop)
    target: torch.Tensor
    has_lead: torch.Tensor  # (examples,): whether the HMM processed audio before the first frame
    bin_features: torch.Tensor  # (features, frames, examples, bins)
    band_features: torch.Tensor  # (frames, examples, features, bands)
    frame_features: torch.Tensor  # (frames, examples, features)
    levels: torch.Tensor  # (frames, examples, 2): the frame's mean square, and the peak level
    labels: torch.Tensor  # (frames, examples, 2): speech, and music alone

    @classmethod
    def from_arrays(cls, rate: int, arrays: Arrays) -> "Batch":
        by_frame = {
            name: arrays[name].transpose(0, 1) for name in ("band_features", "frame_features", "levels", "labels")
        }
        return cls(rate, **arrays | by_frame | {"bin_features": arrays["bin_features"].permute(2, 1, 0, 3)})

    @property
    def hop_length(self) -> int:
        return get_hop_length(self.rate)

    @cached_property
    def spectra(self) -> torch.Tensor:
        return analyze_signal(self.noisy, self.rate)


def convert_examples(examples: list[Example], spec: FeatureSpec, frame_count: int = FRAME_COUNT) -> Arrays:
    """Run the engine over examples of one rate, and keep their last `frame_count` frames."""
    rows, hop, speech = [], get_hop_length(examples[0].rate), load_bundled_speech("fast")
    for example in examples:
        engine = build_engine(
            example.rate, spec.preset, speech, example.noise_model, example.suppress_background_speech
        )
        backward_count = frame_count * spec.has_backward_pass
        features = extract_features(engine, example.noisy, backward_count)
        row = {name: array[-frame_count - backward_count :] for name, array in vars(features).items()}
        row["bin_features"] = row["bin_features"][:, : spec.bin_feature_count]
        for name in ("noisy", "target"):
            row[name] = np.pad(getattr(example, name), (hop, 0))[-(frame_count + 1) * hop :]
        row["labels"] = np.stack([example.is_speech, example.is_music_alone], 1)[-frame_count:]
        rows.append(row | {"has_lead": len(example.noisy) > frame_count * hop})
    arrays = {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}
    return {name: array.half() if name.endswith("features") else array for name, array in arrays.items()}


class ExampleStream(torch.utils.data.IterableDataset):
    """Yields (rate, arrays) without end, with the rates in the proportions of `batch_sizes`."""

    def __init__(self, corpus_directory: Path, spec: FeatureSpec, batch_sizes: dict[int, int], seed: list[int]) -> None:
        self.corpus_directory, self.spec, self.batch_sizes, self.seed = corpus_directory, spec, batch_sizes, seed

    def __iter__(self) -> Iterator[tuple[int, Arrays]]:
        worker = torch.utils.data.get_worker_info()
        threadpool_limits(1)
        rng = np.random.default_rng([*self.seed, worker.id if worker else 0])
        rates = rng.permutation([rate for rate, size in self.batch_sizes.items() for _ in range(size)]).tolist()
        while True:
            corpus = Corpus(self.corpus_directory, is_held_out=False)
            streams = {
                rate: generate_examples(corpus, rng, rate, self.spec.can_suppress_background)
                for rate in self.batch_sizes
            }
            for rate in rates * -(-_CHUNKS_PER_EPOCH // len(rates)):
                yield rate, convert_examples(list(islice(streams[rate], _CHUNK_SIZE)), self.spec)


class ReplayBuffer:
    """The newest examples of one rate. Mixing is slower than training, so each is drawn several times."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity, self.added_count = capacity, 0
        self._arrays: Arrays = {}
        self._stored_count = torch.zeros((), device=device)  # a tensor, so that a CUDA graph reads its current value

    def add_examples(self, arrays: Arrays) -> None:
        start = self.added_count % self.capacity
        for name, array in arrays.items():
            if name not in self._arrays:
                shape = (self.capacity, *array.shape[1:])
                self._arrays[name] = torch.zeros(shape, dtype=array.dtype, device=self._stored_count.device)
            self._arrays[name][start : start + len(array)].copy_(array, non_blocking=True)
        self.added_count += _CHUNK_SIZE
        self._stored_count.fill_(min(self.added_count, self.capacity))

    def draw_examples(self, count: int) -> Arrays:
        indices = (torch.rand(count, device=self._stored_count.device) * 0.99999 * self._stored_count).long()
        return {name: array[indices] for name, array in self._arrays.items()}
