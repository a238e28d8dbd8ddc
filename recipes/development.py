"""Score presets on the development set, through the public interface.

The set is mixed from the held-out side of the corpus. Its real recordings have no reference, so DNSMOS scores them.
"""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

import gainhmm
from gainhmm.presets import replace_engine
from recipes.corpus.reader import Corpus
from recipes.mixing.noises import make_babble, make_events, make_recorded_noise
from recipes.mixing.rooms import get_early_part, make_room
from recipes.mixing.signals import SignalGenerator, db_to_gain, normalize_power

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # DNSMOS runs in ONNX Runtime, which sends usage data by default

# For each condition: the rate, the number of clips, and the SNRs in dB
CONDITIONS = {
    "wide-band": (16000, 96, (0, 5, 10, 15)),
    "telephone": (8000, 32, (5, 10)),
    "full-band": (48000, 32, (5, 10)),
    "rooms": (16000, 32, (20, 25)),
    "clean": (16000, 16, (200,)),
    "real": (48000, 16, ()),
}
_NOISE_SAMPLE_S = 5
_LEVEL = 0.04


@dataclass(frozen=True)
class DevelopmentClip:
    rate: int
    noisy: np.ndarray
    target: np.ndarray | None = None
    noise_sample: np.ndarray | None = None  # a part of the noise that is not mixed in


def generate_clips(corpus: Corpus, condition: str) -> Iterator[DevelopmentClip]:
    rate, clip_count, snrs_db = CONDITIONS[condition]
    generator = SignalGenerator(np.random.default_rng(list(condition.encode())), rate)
    for index in range(clip_count):
        length = generator.draw_length(3.5, 7)
        if condition == "real":
            clip = corpus.real_recordings[index * len(corpus.real_recordings) // clip_count]
            yield DevelopmentClip(rate, clip.samples[: 10 * rate] / np.float32(32768))
            continue
        clip = (corpus.full_band_speech if rate > 16000 else corpus.speech).draw_clip(generator.rng)
        speech = generator.read_excerpt([clip], length, from_start=True)
        make_noise = generator.draw_weighted({make_recorded_noise: 0.7, make_babble: 0.2, make_events: 0.1})
        noise = make_noise(generator, corpus, length + _NOISE_SAMPLE_S * rate)
        response = generator.make_band_pass(*((250, 3500, 5, 40) if condition == "telephone" else (1, 1e6)))
        room = make_room(generator, corpus, generator.rng.uniform(-5, 10), 1.0) if condition == "rooms" else np.ones(1)
        convolve, noise = generator.prepare_filter(speech, response), generator.apply_filter(noise, response)
        speech, target = convolve(room), convolve(get_early_part(room, rate))
        scale = _LEVEL / speech.std()
        noisy = scale * speech + _LEVEL * db_to_gain(-snrs_db[index % len(snrs_db)]) * normalize_power(noise[-length:])
        yield DevelopmentClip(rate, noisy.astype(np.float32), (scale * target).astype(np.float32), noise[:-length])


def score_clip(clip: DevelopmentClip, preset: gainhmm.Preset, with_model: bool, **options) -> dict[str, float | None]:
    noise = gainhmm.train_noise((clip.noise_sample, clip.rate)) if with_model and clip.target is not None else None
    output = gainhmm.denoise(clip.noisy, clip.rate, preset=preset, noise=noise, **options)
    if clip.target is None:
        from speechmos import dnsmos

        return {"dnsmos": dnsmos.run(soxr.resample(output, clip.rate, 16000).clip(-1, 1), 16000)["ovrl_mos"]}
    scores = dict(gainhmm.score(clip.target, output, clip.rate))
    return {name: scores[name] for name in ("pesq", "stoi", "si_sdr")}


def score_condition(corpus: Corpus, condition: str, preset: gainhmm.Preset, with_model: bool = False, **options) -> str:
    """Return the mean scores as a line of text."""
    rows = [score_clip(clip, preset, with_model, **options) for clip in generate_clips(corpus, condition)]
    means = {name: np.mean([row[name] for row in rows if row[name] is not None]) for name in rows[0]}
    return f"{preset.name} {condition:9} " + " ".join(f"{name} {mean:.3f}" for name, mean in means.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of recipes.corpus")
    parser.add_argument("presets", nargs="+", choices=gainhmm.PRESETS)
    parser.add_argument("--weights", help="a run's NAME.npz, to use instead of the preset's bundled weights")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--with-model", action="store_true", help="give each clip a model of its own noise")
    parser.add_argument("--max-attenuation", type=float, help="in dB, instead of the preset's default")
    arguments = parser.parse_args()
    held_out = Corpus(arguments.corpus, is_held_out=True)
    for preset_name in arguments.presets:
        chosen = gainhmm.PRESETS[preset_name]
        if arguments.weights:
            chosen = replace_engine(chosen, weights=arguments.weights)
        for name in arguments.conditions:
            limit_db = arguments.max_attenuation
            print(
                score_condition(held_out, name, chosen, arguments.with_model, max_attenuation_db=limit_db), flush=True
            )
