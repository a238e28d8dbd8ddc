"""Room impulse responses, with the direct path at sample 0."""

import numpy as np
from scipy import signal

from recipes.corpus.reader import Corpus
from recipes.mixing.signals import SignalGenerator, db_to_gain

_EARLY_S = 0.05  # reflections up to this delay are part of the target


def make_room(generator: SignalGenerator, corpus: Corpus, direct_ratio_db: float, max_decay_s: float) -> np.ndarray:
    """Return a recorded or a synthetic response whose direct path is `direct_ratio_db` above the reverberation."""
    rng, rate = generator.rng, generator.rate
    decay_s = generator.draw_log_uniform(0.17, max_decay_s)
    times = generator.make_times(int(min(decay_s, 1.0) * rate))
    if generator.draw_bool(0.3):
        room = corpus.rooms.draw_clip(rng)
        times = times[: (len(room.samples) - 100) * rate // room.rate]
        tail = generator.read_excerpt([room], len(times), from_start=True) * db_to_gain(-30 * times / decay_s)
    else:
        noise, pole = generator.make_white_noise(len(times)), np.exp(-2 * np.pi * rng.uniform(500, 4000) / rate)
        # The echo density grows with the square of the delay, and high frequencies decay sooner.
        density = np.minimum((times / rng.uniform(0.01, 0.08)) ** 2 + 0.01, 1)
        noise *= (rng.random(len(times)) < density) / np.sqrt(density)
        low = signal.lfilter([1 - pole], [1, -pole], noise).astype(np.float32)
        tail = low * db_to_gain(-60 * times / decay_s)
        tail += (noise - low) * db_to_gain(-60 * times / (decay_s * rng.uniform(0.5, 1)) + rng.uniform(-8, 0))
    tail[: generator.draw_length(0.0005, 0.012)] = 0
    speech_band_energy = np.mean(np.abs(np.fft.rfft(tail)[: len(tail) * 3000 // rate]) ** 2)
    tail *= db_to_gain(-direct_ratio_db) / np.float32(np.sqrt(speech_band_energy + 1e-12))
    tail[0] = 1
    return tail


def get_early_part(impulse_response: np.ndarray, rate: int) -> np.ndarray:
    return impulse_response[: int(_EARLY_S * rate)]
