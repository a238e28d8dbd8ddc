"""Examples for the music network: programs in which music, speech and noise follow each other."""

import numpy as np

from recipes.corpus.reader import Corpus
from recipes.mixing.channel import EFFECT_PROBABILITIES, draw_band_limit
from recipes.mixing.noises import make_scene
from recipes.mixing.rooms import make_room
from recipes.mixing.signals import SignalGenerator, db_to_gain, normalize_power
from recipes.mixing.voices import NON_SPEECH_WEIGHTS, make_singing, make_speech

_SECTION_WEIGHTS = {
    "music": 0.35,
    "speech": 0.13,
    "speech over music": 0.13,
    "noise": 0.33,
    "voice": 0.04,
    "mute": 0.02,
}


def make_intro(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """Return music with a mean square of 1. Few of the pieces have a singer, so some get a synthetic one."""
    rng, clip = generator.rng, corpus.intros.draw_clip(generator.rng)
    music = generator.read_excerpt(
        [clip], length, generator.draw_speed(0.72, 1.4), from_start=generator.draw_bool(0.12)
    )
    music = normalize_power(music)
    if generator.draw_bool(0.2):
        music += normalize_power(make_singing(generator, corpus, length)) * db_to_gain(rng.uniform(-6, 6))
    room = make_room(generator, corpus, rng.uniform(-3, 12), 1.5) if generator.draw_bool(0.25) else None
    return normalize_power(generator.apply_filter(music, generator.make_equalizer(2.5, rng.uniform(-1, 2)), room))


def make_program(generator: SignalGenerator, corpus: Corpus, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `length` samples, and their labels, (length, 2): of music alone, and of a section of speech."""
    rng, audio, labels = generator.rng, np.zeros(length, np.float32), np.zeros((length, 2), bool)
    noise, music = make_scene(generator, corpus, length, has_music=False), make_intro(generator, corpus, length)
    noise_gain, is_noise_continuous = db_to_gain(-rng.uniform(-3, 35)), generator.draw_bool(0.4)
    start = 0
    while start < length:
        kind, stop = generator.draw_weighted(_SECTION_WEIGHTS), start + generator.draw_length(2, 12)
        section = slice(start, stop if stop < length - generator.rate else length)
        count = section.stop - start
        if kind == "music":
            faded = generator.apply_fades(music[section].copy(), generator.draw_log_uniform(0.001, 0.5))
            audio[section] = faded * db_to_gain(rng.uniform(-8, 6))
        elif kind == "speech over music":
            audio[section] = music[section] * db_to_gain(-rng.uniform(0, 22))
        if kind in ("speech", "speech over music", "voice"):
            make_sound = generator.draw_weighted(NON_SPEECH_WEIGHTS) if kind == "voice" else make_speech
            room = make_room(generator, corpus, rng.uniform(-7, 15), 1.3) if generator.draw_bool(0.3) else None
            sound = generator.apply_filter(make_sound(generator, corpus, count), generator.make_equalizer(3), room)
            audio[section] += normalize_power(sound)
        if kind in ("speech", "noise", "voice") or (is_noise_continuous and kind != "mute"):
            audio[section] += noise[section] * (min(noise_gain, 0.1) if kind == "music" else noise_gain)
        labels[section] = kind == "music", kind.startswith("speech")
        start = section.stop
    if (band_limit := draw_band_limit(generator)) is not None and generator.draw_bool(0.4):
        audio = generator.apply_filter(audio, band_limit)
    for apply_effect, probability in EFFECT_PROBABILITIES.items():
        if generator.draw_bool(probability) and audio.any():
            audio = apply_effect(generator, audio, audio - noise_gain * noise)[0]
    return audio.astype(np.float32), labels
