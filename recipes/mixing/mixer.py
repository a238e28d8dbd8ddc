"""Mix examples: choose the speakers and their room, add a scene of noise, and pass the sum through a channel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import gainhmm
from gainhmm.engine.stft.grid import get_hop_length
from recipes.corpus.reader import Corpus
from recipes.mixing.channel import EFFECT_PROBABILITIES, draw_band_limit
from recipes.mixing.noises import make_music, make_scene, make_whine
from recipes.mixing.rooms import get_early_part, make_room
from recipes.mixing.signals import SignalGenerator, db_to_gain, normalize_power
from recipes.mixing.voices import NON_SPEECH_WEIGHTS, make_speech

FRAME_COUNT = 280  # that a network is trained on at once: 4.5 s
_EXAMPLES_PER_SCENE = 3
_MAX_LEAD_FRAMES = 440  # before those, which only the HMM processes
_SNR_RANGE_WEIGHTS = {(-5, 0): 0.08, (0, 12): 0.45, (12, 22): 0.24, (22, 55): 0.18, (100, 100): 0.05}
_ACTIVITY_THRESHOLD = 1e-3  # of the local peak power: a hop under this is a pause
_MAX_GAP_FRAMES = 13  # a shorter pause inside a phrase counts as speech
_MUSIC_MARGIN_FRAMES = 60  # music this close to speech is behind it


@dataclass
class Example:
    """Signals of whole hops, of which the last `FRAME_COUNT` are scored. The speech has a mean square of about 1."""

    rate: int
    noisy: np.ndarray
    target: np.ndarray
    is_speech: np.ndarray  # for each hop
    is_music_alone: np.ndarray  # for each hop
    noise_model: gainhmm.NoiseModel | None
    suppress_background_speech: bool


def generate_examples(
    corpus: Corpus, rng: np.random.Generator, rate: int, can_suppress_background: bool = True
) -> Iterator[Example]:
    """Yield examples without end. A scene serves several, often with a noise model: its own, or an earlier scene's."""
    generator, hop, previous_model = SignalGenerator(rng, rate), get_hop_length(rate), None
    while True:
        band_limit = draw_band_limit(generator)
        lead_frames = generator.draw_weighted(
            {0: 0.58, rng.integers(8, 200): 0.3, rng.integers(_MAX_LEAD_FRAMES): 0.12}
        )
        length = (FRAME_COUNT + lead_frames) * hop
        sample_length = generator.draw_length(1, 8) * generator.draw_bool(0.25)
        make_noise = generator.draw_weighted({make_scene: 0.9, make_music: 0.04, make_whine: 0.06})
        scene = make_noise(generator, corpus, sample_length + length + 2 * rate)
        if band_limit is not None:
            scene = generator.apply_filter(scene, band_limit)
        noise_model = previous_model if generator.draw_bool(0.1) else None
        if sample_length and scene[:sample_length].std() > 0.03 * scene.std():
            noise_model = previous_model = gainhmm.train_noise((scene[:sample_length], rate))
        for _ in range(_EXAMPLES_PER_SCENE):
            noise = scene[sample_length + rng.integers(2 * rate) :][:length]
            yield _mix_example(generator, corpus, noise, band_limit, noise_model, make_noise, can_suppress_background)


def generate_noise_examples(corpus: Corpus, rng: np.random.Generator, rate: int) -> Iterator[Example]:
    """Yield examples of 3 to 20 s without speech, without end."""
    generator, hop = SignalGenerator(rng, rate), get_hop_length(rate)
    while True:
        frame_count = int(generator.draw_log_uniform(3, 20) * rate) // hop
        make_noise = generator.draw_weighted({make_scene: 0.92, make_music: 0.08})
        noise, is_music = make_noise(generator, corpus, frame_count * hop), make_noise is make_music
        if (band_limit := draw_band_limit(generator)) is not None:
            noise = generator.apply_filter(noise, band_limit)
        noise, labels = normalize_power(noise).astype(np.float32), np.zeros(frame_count, bool)
        yield Example(rate, noise, np.zeros_like(noise), labels, labels | is_music, None, False)


def _mix_example(
    generator: SignalGenerator,
    corpus: Corpus,
    noise: np.ndarray,
    band_limit: np.ndarray | None,
    noise_model: gainhmm.NoiseModel | None,
    make_noise: Callable[..., np.ndarray],
    can_suppress_background: bool,
) -> Example:
    rng, rate, length, hop = generator.rng, generator.rate, len(noise), get_hop_length(generator.rate)
    has_lead, is_music = length > FRAME_COUNT * hop, make_noise is make_music
    has_background = generator.draw_bool((0.24 if has_lead else 0.04) if can_suppress_background else 0.02)
    suppress_background = generator.draw_bool(0.7 if has_background else 0.15) and can_suppress_background
    dry = _arrange_foreground(generator, corpus, length, 10 if suppress_background else 26)
    if has_background or generator.draw_bool(0.5 if is_music else 0.03):  # the foreground stops, and may resume
        start = generator.draw_length(1, 3)
        _silence_interval(generator, dry, start, start + generator.draw_length(1, 9))
    is_reverberant = generator.draw_bool(0.3)
    room = make_room(generator, corpus, rng.uniform(-7, 15), 1.3) if is_reverberant else None
    speech, target = _place_speaker(generator, dry, room, band_limit)
    if has_background:
        room = make_room(generator, corpus, rng.uniform(-10, 8), 1.0) if generator.draw_bool(0.92) else None
        background, background_target = _place_speaker(
            generator, make_speech(generator, corpus, length), room, band_limit
        )
        gain = db_to_gain(-rng.uniform(12, 26))
        speech, target = speech + gain * background, target + gain * (not suppress_background) * background_target

    snr_db = rng.uniform(*generator.draw_weighted(_SNR_RANGE_WEIGHTS)) + 6 * (is_reverberant + has_background)
    snr_db += 15 * (make_noise is make_whine)
    noise = normalize_power(noise) * db_to_gain(-snr_db) * np.float32(snr_db < 100)
    if generator.draw_bool(0.06):  # the noise jumps
        index = rng.integers(rate // 2, length - rate)
        noise[slice(index) if generator.draw_bool(0.7) else slice(index, None)] *= db_to_gain(rng.uniform(-25, -6))
    if snr_db < 30 and generator.draw_bool(0.5 if is_music else 0.03):
        speech = target = np.zeros(length, np.float32)
    is_speech = _detect_speech(target, hop)
    is_music_alone = ~ndimage.maximum_filter1d(is_speech, 2 * _MUSIC_MARGIN_FRAMES) & (is_music and snr_db < 100)

    noisy, target = speech + noise, target.copy()
    for apply_effect, probability in EFFECT_PROBABILITIES.items():
        if generator.draw_bool(probability):
            noisy, target = apply_effect(generator, noisy, target)
    noisy, target = noisy.astype(np.float32, copy=False), target.astype(np.float32, copy=False)
    return Example(rate, noisy, target, is_speech, is_music_alone, noise_model, suppress_background)


def _arrange_foreground(generator: SignalGenerator, corpus: Corpus, length: int, max_drop_db: float) -> np.ndarray:
    """Return dry speech with pauses, and sometimes a second speaker up to `max_drop_db` lower, or another sound."""
    rng, rate = generator.rng, generator.rate
    first_scored = length - FRAME_COUNT * get_hop_length(rate)
    dry = make_speech(generator, corpus, length, from_start=generator.draw_bool(0.4))
    index = rng.integers(max(first_scored - rate, rate), length - rate)
    kind = generator.draw_weighted({"plain": 0.58, "pause": 0.18, "turn": 0.1, "word": 0.03, "non-speech": 0.11})
    if kind == "pause":
        _silence_interval(generator, dry, index, index + generator.draw_length(0.3, 2.5))
    elif kind == "word":
        _silence_interval(generator, dry, 0, index)
        _silence_interval(generator, dry, index + generator.draw_length(0.3, 0.9), length)
    elif kind != "plain":
        is_turn = kind == "turn"
        index *= is_turn or generator.draw_bool(0.7)
        make_sound = make_speech if is_turn else generator.draw_weighted(NON_SPEECH_WEIGHTS)
        sound = normalize_power(make_sound(generator, corpus, length - index))
        _silence_interval(generator, dry, max(index - generator.draw_length(0.05, 0.8), 0), length)
        level_db = rng.uniform(-max_drop_db, 8) if is_turn else rng.uniform(-8, 5)
        dry[index:] += generator.apply_fades(sound, 0.02) * db_to_gain(level_db)
    if not first_scored and generator.draw_bool(0.45):  # a recording usually starts before its first word
        _silence_interval(generator, dry, 0, generator.draw_length(0.08, 1.0))
    return dry


def _silence_interval(generator: SignalGenerator, signal: np.ndarray, start: int, stop: int) -> None:
    signal[start:stop] -= generator.apply_fades(signal[start:stop].copy(), 0.03)
    # An interval that touches an end of the signal has no fade there.
    edge = int(0.03 * generator.rate)
    signal[: edge * (start == 0)] = 0
    signal[len(signal) - edge * (stop >= len(signal)) :] = 0


def _place_speaker(
    generator: SignalGenerator, dry: np.ndarray, room: np.ndarray | None, band_limit: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return what the microphone receives and its early part, scaled to an active level of about 0 dB."""
    response = generator.make_equalizer(generator.rng.uniform(0, 4), generator.rng.normal(0, 0.9))
    if generator.draw_bool(0.2):
        response *= generator.make_band_pass(generator.draw_log_uniform(50, 300), 1e5, 2)
    convolve = generator.prepare_filter(dry, response if band_limit is None else response * band_limit)
    speech = convolve(room)
    target = speech if room is None else convolve(get_early_part(room, generator.rate))
    power = np.square(speech).reshape(-1, get_hop_length(generator.rate)).mean(axis=1)
    scale = np.float32((0.75 * power[power >= 1e-3 * power.max()].mean() + 1e-3) ** -0.5)
    return speech * scale, target * scale


def _detect_speech(target: np.ndarray, hop: int) -> np.ndarray:
    power = np.square(target).reshape(-1, hop).mean(axis=1)
    is_active = power > np.maximum(_ACTIVITY_THRESHOLD * ndimage.maximum_filter1d(power, 100), 3e-5)
    return ndimage.minimum_filter1d(ndimage.maximum_filter1d(is_active, _MAX_GAP_FRAMES), _MAX_GAP_FRAMES - 2)
