"""Random scores, played on a General MIDI sound font. Free recordings have few solo instruments and drums alone."""

from collections.abc import Iterator

import numpy as np

_PIECE_COUNT, _PIECE_S = 400, 14
_DRUM_CHANNEL = 9
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 4, 7, 9), (0, 3, 5, 6, 7, 10))
# General MIDI programs
_PIANOS, _GUITARS, _BASSES = range(6), range(24, 31), range(32, 40)
_STRINGS, _VOICES, _ANY = (40, 41, 42, 44, 45, 48, 49), (52, 53, 54), (*range(88), *range(104, 112))
_ENSEMBLES = (  # the programs of the melody, the chords and the bass, and the probability of drums
    ((), (), (), 1.0),
    ((), (), (), 1.0),
    (_PIANOS, _PIANOS, _PIANOS, 0.0),
    (_PIANOS, (), (), 0.0),
    (_STRINGS, _STRINGS, _STRINGS, 0.0),
    ((), _STRINGS, (), 0.0),
    ((), _GUITARS, (), 0.2),
    (_VOICES, _ANY, _BASSES, 0.6),
    (_ANY, _ANY, _BASSES, 0.7),
    (_ANY, _ANY, (), 0.3),
)
_DRUM_KITS = (0, 8, 16, 24, 25, 32, 40)
# For each drum: its keys, and the probability of a hit on each sixteenth of half a bar
_DRUMS = (
    ((35, 36), (0.95, 0.05, 0.15, 0.2, 0.3, 0.05, 0.3, 0.1)),
    ((37, 38, 39, 40), (0.03, 0.05, 0.05, 0.1, 0.9, 0.05, 0.1, 0.15)),
    ((42, 44, 46, 51, 54, 69, 70), (0.9, 0.3) * 4),
    ((41, 45, 48, 56, *range(60, 67)), (0.15,) * 8),
)

Note = tuple[float, float, int, int, int]  # the start and duration in sixteenths, the channel, key and velocity


def _compose_drums(rng: np.random.Generator, step_count: int) -> Iterator[Note]:
    for keys, probabilities in _DRUMS:
        key, velocities = rng.choice(keys), rng.integers(60, 125, 16) * (rng.random(16) < np.tile(probabilities, 2))
        for step in range(step_count):
            if velocity := velocities[step % 16] if rng.random() > 0.04 else rng.integers(2) * 80:
                yield step, 1, _DRUM_CHANNEL, key, velocity


def _compose_parts(rng: np.random.Generator, step_count: int) -> Iterator[Note]:
    """Yield a melody on channel 0, chords on channel 1 and a bass on channel 2."""
    scale, tonic = _SCALES[rng.integers(len(_SCALES))], rng.integers(46, 62)

    def get_key(degree: int) -> int:
        return tonic + 12 * (degree // len(scale)) + scale[degree % len(scale)]

    step, degree, unit = 0, len(scale), rng.choice([1, 2, 2, 4])
    while step < step_count:
        duration, degree = unit * rng.choice([1, 1, 1, 2, 2, 3, 4]), np.clip(degree + rng.integers(-3, 4), 2, 15)
        yield step, duration * rng.uniform(0.7, 1.1), 0, get_key(degree), rng.integers(70, 115)
        step += duration
    chord_length, chord_unit, bass_unit = rng.choice([8, 16]), rng.choice([2, 4, 8, 16]), rng.choice([2, 4, 8])
    is_arpeggio = rng.random() < 0.4
    for start in range(0, step_count, chord_length):
        root, duration = rng.integers(-2, 4), min(chord_unit, chord_length)
        for index, offset in enumerate(range(0, chord_length, 2 if is_arpeggio else duration)):
            for voice in [index % 4] if is_arpeggio else range(3):
                yield start + offset + 0.1 * rng.random(), duration, 1, get_key(root + 2 * voice), rng.integers(55, 95)
        for offset in range(0, chord_length, bass_unit):
            yield start + offset, 0.9 * bass_unit, 2, get_key(root) - 12, rng.integers(70, 105)


def render_scores(sound_font: bytes, rate: int) -> Iterator[np.ndarray]:
    """Yield mono pieces, the same ones on every call."""
    from tinysoundfont import Synth

    rng, synthesizer = np.random.default_rng(0), Synth(gain=-12, samplerate=rate)
    font = synthesizer.sfload(sound_font)
    for index in range(_PIECE_COUNT):
        *parts, drum_probability = _ENSEMBLES[index % len(_ENSEMBLES)]
        channels = {channel for channel, programs in enumerate(parts) if programs}
        for channel in channels:
            synthesizer.program_select(channel, font, 0, int(rng.choice(parts[channel])))
        synthesizer.program_select(_DRUM_CHANNEL, font, 128, int(rng.choice(_DRUM_KITS)), is_drums=True)
        channels |= {_DRUM_CHANNEL} if rng.random() < drum_probability else set()
        step_s, swing = 15 / rng.uniform(60, 160), rng.choice([0, 0, 0.3])
        step_count, events = int(_PIECE_S / step_s), []
        for start, duration, channel, key, velocity in (
            *_compose_parts(rng, step_count),
            *_compose_drums(rng, step_count),
        ):
            if channel in channels:
                start_s = step_s * (start + swing * (int(start) % 2)) + rng.uniform(0, 0.01)
                events += [(start_s, channel, key, velocity), (start_s + step_s * duration - 0.011, channel, key, 0)]
        blocks, position = [], 0
        for time_s, *note in sorted(events):
            if (count := int(time_s * rate) - position) > 0:
                blocks.append(np.frombuffer(synthesizer.generate_simple(count), np.float32).reshape(-1, 2).mean(1))
                position += count
            synthesizer.noteon(*map(int, note)) if note[2] else synthesizer.noteoff(*map(int, note[:2]))
        synthesizer.sounds_off()
        yield np.concatenate(blocks)
