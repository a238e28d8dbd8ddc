"""What the networks learn to keep: speech, and the other sounds that a speaker or a telephone makes on purpose."""

import numpy as np
from scipy import ndimage

from recipes.corpus.reader import Corpus
from recipes.mixing.signals import SignalGenerator, compute_stft, db_to_gain, invert_stft, normalize_power

_KEYPAD_ROWS_HZ, _KEYPAD_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477)


def make_speech(generator: SignalGenerator, corpus: Corpus, length: int, *, from_start: bool = False) -> np.ndarray:
    """Return one speaker at a random speed, with a mean square of 1."""
    is_full_band = generator.draw_bool(0.5 if generator.rate > 20000 else 0)
    clip = (corpus.full_band_speech if is_full_band else corpus.speech).draw_clip(generator.rng)
    speeds = generator.draw_weighted({(1, 1): 0.3, (0.85, 1.2): 0.65, (0.7, 0.85): 0.01, (1.2, 1.7): 0.04})
    speed = generator.draw_speed(*speeds)
    speech = normalize_power(generator.read_excerpt(corpus.get_group(clip), length, speed, from_start=from_start))
    bandwidth_hz = min(clip.recording.bandwidth_hz, 0.47 * clip.rate) * speed
    if 5000 < bandwidth_hz < min(10000, 0.46 * generator.rate) and generator.draw_bool(0.8):
        return _extend_bandwidth(generator, speech, bandwidth_hz)
    return speech


def _extend_bandwidth(generator: SignalGenerator, speech: np.ndarray, bandwidth_hz: float) -> np.ndarray:
    """Continue the spectrum with noise that follows the envelope of its top third. Few speakers are full-band."""
    hop = 64 * round(generator.rate / 16000)
    spectra, frequencies = compute_stft(speech, hop), np.linspace(0, generator.rate / 2, hop + 1, dtype=np.float32)
    top = spectra[:, (frequencies > 0.7 * bandwidth_hz) & (frequencies < bandwidth_hz)]
    envelope = np.sqrt(np.mean(np.abs(top) ** 2, axis=1, keepdims=True))
    octaves = np.log2(np.maximum(frequencies / bandwidth_hz, 1))
    slope = db_to_gain(generator.rng.uniform(-5, 1) - generator.rng.uniform(5, 25) * octaves) * (octaves > 0)
    noise = generator.make_white_noise(2 * spectra.size).view(np.complex64).reshape(spectra.shape)
    return invert_stft(spectra + noise * (envelope * slope), len(speech))


def _apply_formants(generator: SignalGenerator, corpus: Corpus, excitation: np.ndarray, slowing: int) -> np.ndarray:
    """Impose on `excitation` the spectral envelope of speech that is `slowing` times as long."""
    hop = 64 * max(round(generator.rate / 16000), 1)
    power = np.abs(compute_stft(make_speech(generator, corpus, len(excitation) + generator.rate), hop)) ** 2
    if slowing > 1:  # a singer holds the vowels
        levels = power[:, :16].sum(axis=1)
        power = (power / (levels[:, None] + 1e-9) ** 0.8)[levels >= np.median(levels)].repeat(slowing, axis=0)
    spectra = compute_stft(excitation, hop)
    envelope = np.sqrt(ndimage.uniform_filter(power[: len(spectra)], (3 * slowing, 3)).clip(0))
    return invert_stft(spectra * envelope, len(excitation))


def _make_melody(generator: SignalGenerator, length: int, pitch_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the pitch and the envelope of notes with glides, vibrato and jitter."""
    rng, pitch, envelope = generator.rng, np.zeros(length, np.float32), np.zeros(length, np.float32)
    start, note_s = 0, generator.draw_log_uniform(0.2, 3)
    while start < length:
        stop = start + generator.draw_length(0.6 * note_s, 1.6 * note_s)
        pitch[start:stop], envelope[start:stop] = rng.integers(-5, 6) * np.log(2) / 12, db_to_gain(rng.normal(0, 2.5))
        envelope[stop - generator.draw_length(0.02, 0.1) * generator.draw_bool(0.3) : stop] = 0
        start = stop
    pitch, envelope = (ndimage.uniform_filter1d(x, generator.draw_length(0.01, 0.1)) for x in (pitch, envelope))
    cycles = rng.uniform(4, 7.5) * generator.make_times(length) + rng.random()
    vibrato = generator.draw_log_uniform(0.005, 0.07) * generator.draw_bool(0.75) * np.sin(2 * np.pi * cycles)
    jitter = generator.draw_log_uniform(0.0005, 0.012) * generator.make_random_curve(length, 10)
    return pitch_hz * np.exp(pitch + vibrato + jitter), envelope


def make_singing(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    rng, orders = generator.rng, np.arange(1.0, 200)
    pitch_hz, envelope = _make_melody(generator, length, generator.draw_log_uniform(85, 900))
    phases = np.exp(2j * np.pi * rng.random(199) * generator.draw_item([0, 0.3, 1]))
    breath = generator.make_white_noise(length) * db_to_gain(rng.uniform(-50, -18))
    if generator.draw_bool(0.65):
        excitation = generator.make_periodic(pitch_hz, orders ** -rng.uniform(0, 0.6) * phases) + breath
        return envelope * _apply_formants(generator, corpus, excitation, rng.integers(3, 30))
    amplitudes = (orders ** -rng.uniform(0.7, 2.5) * phases)[: int(generator.draw_log_uniform(5, 100))]
    note = envelope * (generator.make_periodic(pitch_hz, amplitudes) + 0.1 * breath)
    return generator.apply_filter(note, generator.make_equalizer(rng.uniform(0, 8)))


def make_whistling(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    pitch_hz, envelope = _make_melody(generator, length, generator.draw_log_uniform(800, 2300))
    return envelope * generator.make_periodic(pitch_hz, np.array([1, generator.draw_log_uniform(1e-3, 0.1)]))


def make_whisper(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    response = generator.make_band_pass(generator.rng.uniform(400, 1200), 12000, 2, 2)
    return _apply_formants(generator, corpus, generator.make_shaped_noise(length, response), 1)


def make_high_speech(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    clips = corpus.get_group(corpus.speech.draw_clip(generator.rng))
    return generator.read_excerpt(clips, length, generator.draw_speed(1.6, 2.5))


def make_laughter(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    return generator.read_excerpt([corpus.vocals.draw_clip(generator.rng)], length, generator.draw_speed(0.6, 1.3))


def make_keypad_tones(generator: SignalGenerator, corpus: Corpus, length: int) -> np.ndarray:
    """DTMF digits, or one beep."""
    tones, start, is_beep = np.zeros(length, np.float32), 0, generator.draw_bool(0.3)
    while start < length - generator.rate // 10:
        duration = generator.draw_length(0.2, 0.7) if is_beep else generator.draw_length(0.05, 0.2)
        times = generator.make_times(min(duration, length - start))
        keys_hz = [generator.draw_item(_KEYPAD_ROWS_HZ), generator.draw_item(_KEYPAD_COLUMNS_HZ)]
        tone = sum(
            np.sin(2 * np.pi * hz * times) for hz in ([generator.rng.uniform(400, 1500)] if is_beep else keys_hz)
        )
        tones[start : start + len(times)] = generator.apply_fades(tone, generator.draw_log_uniform(1e-4, 0.005))
        start += length if is_beep else len(times) + generator.draw_length(0.04, 0.4)
    return tones


NON_SPEECH_WEIGHTS = {
    make_singing: 0.42,
    make_whistling: 0.09,
    make_whisper: 0.13,
    make_high_speech: 0.1,
    make_laughter: 0.14,
    make_keypad_tones: 0.12,
}
