"""Search the engine's constants with CMA-ES on held-out examples, and print the best. Repeat the command to resume.

The regression of `fast` is held fixed. The constants change the features, so train all filters again afterwards.
Constants that decide how the engine treats rare inputs, such as a jump in the noise or a sustained vowel, are set by
their tests and not searched.
"""

import argparse
import pickle
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cma
import numpy as np
import torch

import gainhmm
from gainhmm.audio_io.atomic import atomic_path
from gainhmm.engine.builder import get_tuning
from gainhmm.models.bundled import get_weights_path
from gainhmm.presets import replace_tuning
from recipes.corpus.reader import Corpus
from recipes.mixing.mixer import Example, generate_examples
from recipes.networks.batches import Batch, FeatureSpec, convert_examples
from recipes.networks.losses import LOSS_WEIGHTS, compute_losses
from recipes.networks.masks import Regression

FAST = gainhmm.PRESETS["fast"]
# Fractions are searched as logits, offsets as they are, and scales as logarithms.
FRACTIONS = (
    *("noise_memory", "speech_memory", "model_forgetting_factor", "noise_switch_probability"),
    *("decision_directed_factor", "hmm_snr_weight", "subtraction_floor"),
)
OFFSETS = (
    "model_log_odds",
    "online_noise_log_odds",
    "tracker_presence_weight",
    "tracker_gain_weight",
    "tracker_log_odds",
)
SCALES = (
    *("likelihood_scale", "fit_weight", "overshoot_weight", "max_noise_log_error", "half_confidence_distance"),
    *("confidence_s", "confidence_exponent", "tracker_variance", "online_noise_variance", "extra_model_variance"),
    *("tracker_gain_decay_s", "online_noise_s", "tilt_s", "tilt_decay_s", "presence_slope", "tracker_s"),
    *(
        "tracker_prior_snr",
        "minimum_ceiling_ratio",
        "posterior_variance_weight",
        "pitch_softmax_scale",
        "unvoiced_score",
    ),
)
NAMES = FRACTIONS + OFFSETS + SCALES
_RATE, _BATCH_SIZE, _BATCH_COUNT = 16000, 16, 16
_REGULARIZATION = 5e-4  # towards the current values, so that a constant without effect does not drift


def compute_constants(point: np.ndarray) -> dict[str, float]:
    """Return the constants at `point`, whose origin is the current values."""
    current, values = vars(FAST) | get_tuning(FAST), {}
    for name, offset in zip(NAMES, map(float, point), strict=True):
        if name in FRACTIONS:
            values[name] = 1 / (1 + (1 / current[name] - 1) * float(np.exp(-offset)))
        else:
            values[name] = current[name] + offset if name in OFFSETS else current[name] * float(np.exp(offset))
    return values


def compute_cost(point: np.ndarray, regression: Regression, examples: list[Example]) -> float:
    constants = compute_constants(point)
    fields = {name: constants.pop(name) for name in NAMES if name in vars(FAST)}
    preset, costs = replace_tuning(replace(FAST, **fields), **constants), []
    for start in range(0, len(examples), _BATCH_SIZE):
        batches = [
            Batch.from_arrays(_RATE, convert_examples(examples[start : start + _BATCH_SIZE], FeatureSpec(preset)))
        ]
        losses = compute_losses(batches, *regression(batches))
        costs.append(sum(LOSS_WEIGHTS[name] * float(loss) for name, loss in losses.items()))
    return np.mean(costs) + _REGULARIZATION * np.sum(np.square(point))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of recipes.corpus")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--generations", type=int, default=80)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    corpus = Corpus(arguments.corpus, is_held_out=True)
    corpus.crowds = Corpus(arguments.corpus, is_held_out=False).crowds  # too few to hold any out
    held_out = list(
        islice(generate_examples(corpus, np.random.default_rng(1), _RATE, False), _BATCH_COUNT * _BATCH_SIZE)
    )
    fixed_regression = Regression().requires_grad_(False)
    fixed_regression.load_state_dict(
        {key: torch.from_numpy(x) for key, x in np.load(get_weights_path("regression")).items()}
    )
    search = cma.CMAEvolutionStrategy(np.zeros(len(NAMES)), 0.3, {"seed": 1, "CMA_diagonal": True, "verbose": -9})
    if arguments.checkpoint.exists():
        search = pickle.loads(arguments.checkpoint.read_bytes())
    while search.countiter < arguments.generations:
        points = search.ask()
        search.tell(points, [compute_cost(point, fixed_regression, held_out) for point in points])
        with atomic_path(arguments.checkpoint) as path:
            path.write_bytes(search.pickle_dumps())
        print(search.countiter, f"{compute_cost(search.mean, fixed_regression, held_out):.4f}", flush=True)
    print({name: float(f"{value:.3g}") for name, value in compute_constants(search.mean).items()})
