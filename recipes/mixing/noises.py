"""What the networks learn to remove: recorded noise, babble, music, and synthetic noise."""

import numpy as np
from scipy import signal

from recipes.corpus.reader import Corpus
from recipes.mixing.rooms import make_room
from recipes.mixing.signals import SignalGenerator, db_to_gain, normalize_power


def make_scene(generator: SignalGenerator, corpus: Corpus, length: int, *, has_music: bool = True) -> np.ndarray:
    """Return one to three simultaneous noises, with a mean square of 1."""
    count = generator.draw_weighted({1: 0.4, 2: 0.4, 3: 0.2})
    scene = np.zeros(length, np.float32)
    for index in range(count):
        make_noise = generator.draw_weighted(_NOISE_WEIGHTS if has_music else _NOISE_WEIGHTS | {make_music: 0})
        level_db = generator.rng.uniform(-15, 0) if index else 0
        scene += normalize_power(make_noise(generator, corpus, length)) * db_to_gain(level_db)
    if generator.draw_bool(0.6):  # the microphone's own floor
        scene += make_hiss(generator, corpus, length) * db_to_gain(generator.rng.uniform(-50, -15))
    return normalize_power(scene)


def _draw_room(generator: SignalGenerator, corpus: Corpus, probability: float) -> np.ndarray | None:
    return (
        make_room(generator, corpus, generator.rng.uniform(-8, 12), 1.2) if generator.draw_bool(probability) else None
    )


def make_recorded_noise(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    rng = generator.rng
    clip = (corpus.beds if generator.draw_bool(0.25) else corpus.ambiences).draw_clip(rng)
    speed = generator.draw_speed(0.65, 1.4) if generator.draw_bool(0.7) else 1
    noise = generator.read_excerpt(corpus.get_group(clip), length, speed)
    response = generator.make_equalizer(rng.uniform(0, 5), rng.uniform(-3, 1.5))
    return generator.apply_filter(noise, response, _draw_room(generator, corpus, 0.2))


def make_babble(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """So many speakers, or so distant, that none is a voice close by."""
    rng, wide_band = generator.rng, SignalGenerator(generator.rng, 16000)
    speed = generator.draw_speed(0.88, 1.25)
    babble = np.zeros(int(length * speed * wide_band.rate / generator.rate) + 128, np.float32)
    for _ in range(int(generator.draw_log_uniform(5, 30))):
        clip = (corpus.vocals if generator.draw_bool(0.02) else corpus.speech).draw_clip(rng)
        babble += normalize_power(wide_band.read_excerpt([clip], len(babble))) * db_to_gain(rng.normal(0, 2.5))
    babble = generator.resample_signal(babble, wide_band.rate * speed)[:length]
    room = make_room(generator, corpus, rng.uniform(-15, 3), 1.5) if generator.draw_bool(0.85) else None
    return generator.apply_filter(babble, generator.make_equalizer(2.5, rng.uniform(-2, 1.5)), room)


def make_crowd(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    crowd = generator.read_excerpt([corpus.crowds.draw_clip(generator.rng)], length, generator.draw_speed(0.8, 1.3))
    return generator.apply_filter(crowd, generator.make_equalizer(3, generator.rng.uniform(-2, 1.5)))


def make_music(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    music = generator.read_excerpt([corpus.music.draw_clip(generator.rng)], length, generator.draw_speed(0.7, 1.5))
    response = generator.make_equalizer(3, generator.rng.uniform(-1, 2.5))
    return generator.apply_filter(music, response, _draw_room(generator, corpus, 0.3))


def make_hiss(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    if generator.draw_bool(0.4):
        return generator.make_white_noise(length)
    return generator.make_shaped_noise(length, generator.make_equalizer(1.5, generator.rng.uniform(-4, 1)))


def make_colored_noise(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """One or two layers of noise, each stationary, drifting or periodically modulated."""
    rng, total = generator.rng, np.zeros(length, np.float32)
    for _ in range(rng.integers(1, 3)):
        layer = generator.make_shaped_noise(length, generator.make_equalizer(rng.uniform(0, 9), rng.uniform(-8, 1.5)))
        if generator.draw_bool(0.45):
            curve = generator.make_random_curve(length, generator.draw_log_uniform(0.2, 12))
            layer *= db_to_gain(rng.uniform(1, 6) * curve)
        elif generator.draw_bool(0.3):
            cycles = generator.make_times(length) * generator.draw_log_uniform(0.3, 25) + rng.random()
            layer *= 1 + rng.uniform(0.2, 0.9) * np.sin(2 * np.pi * cycles)
        total += layer * db_to_gain(rng.uniform(-10, 0))
    return total


def make_hum(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """Mains hum, a motor or whines. They last throughout and have no vibrato, which tells them from sung notes."""
    rng, orders = generator.rng, np.arange(1, 200)
    kind = generator.draw_weighted({"mains": 0.35, "motor": 0.3, "whines": 0.35})
    total = np.zeros(length, np.float32)
    for _ in range(generator.draw_item([1, 1, 2, 6]) if kind == "whines" else 1):
        pitch_hz, drift = {
            "mains": (generator.draw_item([50, 60, 100, 120]), 0.0005),
            "motor": (generator.draw_log_uniform(15, 130), generator.draw_log_uniform(0.001, 0.08)),
            "whines": (rng.uniform(300, 0.45 * generator.rate), generator.draw_log_uniform(1e-5, 0.005)),
        }[kind]
        amplitudes = orders ** -rng.uniform(0.3, 2.5) * np.exp(rng.normal(0, 1, 199) + 2j * np.pi * rng.random(199))
        pitch_curve = pitch_hz * np.exp(drift * generator.make_random_curve(length, 0.5))
        total += generator.make_periodic(pitch_curve, amplitudes) * db_to_gain(rng.uniform(-8, 0))
    return total


def make_whine(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """A steady tone above the pitch of a whistle, in a room that is otherwise almost silent."""
    frequency_hz = generator.rng.uniform(2500, 0.46 * generator.rate)
    tone = generator.make_periodic(np.full(length, frequency_hz), np.ones(1))
    return tone + make_hiss(generator, corpus, length) * db_to_gain(generator.rng.uniform(-90, -20))


def make_wind(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """Low-frequency gusts, sometimes with narrow-band resonances."""
    rng = generator.rng
    response = generator.make_band_pass(10, generator.draw_log_uniform(60, 700), 2, rng.uniform(1, 3))
    wind = generator.make_shaped_noise(length, response)
    for _ in range(rng.integers(3)):
        pitch_hz = generator.draw_log_uniform(200, 1200) * np.exp(0.15 * generator.make_random_curve(length, 0.8))
        envelope = generator.make_random_curve(length, generator.draw_log_uniform(30, 250))
        wind += rng.random() * envelope * generator.make_periodic(pitch_hz, np.ones(1))
    return wind * db_to_gain(
        rng.uniform(2, 7) * generator.make_random_curve(length, generator.draw_log_uniform(0.4, 4))
    )


def _make_impact(generator: SignalGenerator) -> np.ndarray:
    """A decaying burst of noise, and the modes that it excites."""
    rng, times = generator.rng, generator.make_times(generator.draw_length(0.03, 0.5))
    decay = np.exp(np.maximum(-times / generator.draw_log_uniform(0.001, 0.2 * times[-1]), -30))
    burst = signal.lfilter([1], [1, -rng.uniform(-0.5, 0.97)], generator.make_white_noise(len(times)) * decay)
    impact = normalize_power(burst)
    for _ in range(generator.draw_item([0, 0, 2, 6])):
        mode = np.sin(2 * np.pi * generator.draw_log_uniform(100, min(0.47 * generator.rate, 12000)) * times)
        impact += rng.random() * normalize_power(mode * np.exp(-times / times[-1] * rng.uniform(4, 20)))
    return impact


def _make_chirp(generator: SignalGenerator) -> np.ndarray:
    rng, length = generator.rng, generator.draw_length(0.02, 0.3)
    sweep = rng.uniform(0.05, 0.25) * generator.make_random_curve(length, generator.draw_log_uniform(10, 60))
    pitch_hz = (generator.draw_log_uniform(1800, 7000) * np.exp(sweep)).clip(max=0.48 * generator.rate)
    return generator.apply_fades(generator.make_periodic(pitch_hz, np.array([1, 0.3 * rng.random()])), 0.05)


def make_events(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """A few short sounds, repeated at random or regular intervals."""
    rng, count = generator.rng, generator.rng.integers(1, 7)
    if generator.draw_bool(0.55):
        clips, speed = [corpus.events.draw_clip(rng) for _ in range(count)], generator.draw_speed(0.7, 1.6)
        events = [generator.resample_signal(clip.samples.astype(np.float32), clip.rate * speed) for clip in clips]
    else:
        make_event = _make_chirp if generator.draw_bool(0.2) else _make_impact
        events = [make_event(generator) for _ in range(count)]
    events = [generator.apply_fades(normalize_power(event), 0.0005) for event in events]
    total, interval = np.zeros(length, np.float32), generator.draw_length(0.07, 1.5)
    regularity, spread_db, start = generator.draw_item([1, 3, 200]), rng.uniform(1, 7), rng.integers(interval)
    while start < length:
        event = generator.draw_item(events)[: length - start]
        total[start : start + len(event)] += event * db_to_gain(rng.normal(0, spread_db))
        start += int(rng.gamma(regularity, interval / regularity)) + 1
    return generator.apply_filter(total, generator.make_equalizer(4), _draw_room(generator, corpus, 0.6))


_NOISE_WEIGHTS = {
    make_recorded_noise: 0.45,
    make_babble: 0.15,
    make_crowd: 0.03,
    make_events: 0.12,
    make_colored_noise: 0.1,
    make_hiss: 0.04,
    make_hum: 0.055,
    make_wind: 0.03,
    make_music: 0.035,
}
