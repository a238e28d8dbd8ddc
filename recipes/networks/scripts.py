"""What the training scripts share: their arguments, PyTorch's settings, and the weight file."""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from gainhmm.audio_io.atomic import atomic_path


def parse_arguments(description: str, weights_help: str, *, example_count: int, epoch_count: int) -> argparse.Namespace:
    """For a script that trains for some epochs on a fixed set of examples. The counts are the defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="the output of recipes.corpus")
    parser.add_argument("weights", type=Path, help=weights_help)
    parser.add_argument("--examples", type=int, default=example_count)
    parser.add_argument("--epochs", type=int, default=epoch_count)
    return parser.parse_args()


def configure_torch(seed: int) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)


def save_weights(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)
