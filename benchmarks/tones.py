"""python -m benchmarks.tones: how far hum and stationary tones are attenuated during words."""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from scipy import ndimage

import gainhmm
from benchmarks import page, sets
from benchmarks.options import data_option
from benchmarks.peers import PEERS
from benchmarks.sets import Audio
from benchmarks.systems import OURS, System
from gainhmm.paper.markdown import format_markdown_table

RATE = 16000
_CLIP_COUNT, _UTTERANCES_PER_CLIP = 4, 3


def _make_hum(mains_hz: float, time_s: np.ndarray) -> np.ndarray:
    phase = 2 * np.pi / RATE * np.cumsum(mains_hz + 0.03 * np.sin(2 * np.pi * 0.1 * time_s))
    return sum(np.cos(k * phase + k * k) / k for k in range(1, 25))


# For each kind: its waveform as a function of time, and its level under the speech in dB
INTERFERENCES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "50 Hz hum": (lambda time_s: _make_hum(50, time_s), 17),
    "60 Hz hum": (lambda time_s: _make_hum(60, time_s), 17),
    "Seven tones": (lambda time_s: sum(np.sin(2 * np.pi * 1003 * k * time_s) for k in range(1, 8)), 20),
}


def make_signals(data: Path, kind: str, clip_index: int) -> tuple[Audio, Audio]:
    """Return speech in white noise 40 dB down, and the interference."""
    paths = sorted((data / "speech/test").glob("*.flac"))
    paths = paths[clip_index * len(paths) // _CLIP_COUNT :][:_UTTERANCES_PER_CLIP]
    speech = np.concatenate([sets.resample(*sets.read_mono(path), RATE) for path in paths])
    make_waveform, snr_db = INTERFERENCES[kind]
    interference = make_waveform(np.arange(len(speech)) / RATE)
    interference *= 10 ** (-snr_db / 20) * speech.std() / interference.std()
    noise = 0.01 * speech.std() * np.random.default_rng(0).standard_normal(len(speech))
    return (speech + noise).astype(np.float32), interference.astype(np.float32)


def measure_attenuation_db(system: System, data: Path, kind: str) -> float:
    """Half the difference between the outputs for both polarities of the interference is what remains of it."""
    attenuations_db = []
    for clip_index in range(_CLIP_COUNT):
        speech, interference = make_signals(data, kind, clip_index)
        is_word = ndimage.uniform_filter1d(np.square(speech), 512) > 0.05 * speech.var()
        positive, negative = (system.denoise(sets.Case(kind, speech + sign * interference, RATE)) for sign in (1, -1))
        attenuations_db.append(20 * np.log10(2 * interference[is_word].std() / (positive - negative)[is_word].std()))
    return float(np.mean(attenuations_db))


def measure_model_gain(data: Path) -> float:
    """Return the PESQ that `best` gains from a model of the noise and the hum, on `mixtures`."""
    gains = []
    for case in sets.load_set(data, "own-noise"):
        sample = case.sample.audio * case.noise_gain
        hum = _make_hum(60, np.arange(len(sample) + len(case.noisy)) / RATE).astype(np.float32)
        hum *= np.float32(10 ** (-17 / 20) * case.clean.std() / hum.std())
        outputs = (
            gainhmm.denoise(case.noisy + hum[len(sample) :], RATE, noise=noise)
            for noise in ((sample + hum[: len(sample)], RATE), None)
        )
        with_model, without_model = (gainhmm.score(case.clean, each, RATE)["pesq"] for each in outputs)
        gains.append(with_model - without_model)
    return float(np.mean(gains))


@click.command()
@data_option
def main(data: Path) -> None:
    systems = {f"`{name}`": OURS[name] for name in ("live", "best")} | {"DeepFilterNet3": PEERS["DeepFilterNet3"]}
    rows = [
        [name, *(f"{measure_attenuation_db(system, data, kind):.0f}" for kind in INTERFERENCES)]
        for name, system in systems.items()
    ]
    table = format_markdown_table(["", *INTERFERENCES], rows)
    note = f"On `mixtures` with the 60 Hz hum, a noise model that contains it adds {measure_model_gain(data):.2f} PESQ."
    page.publish("tones", f"{table}\n\n{note}")


if __name__ == "__main__":
    main()
