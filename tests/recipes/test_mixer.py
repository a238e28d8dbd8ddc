from itertools import islice

import numpy as np
import pytest
from scipy import signal

from gainhmm.engine.stft.grid import get_hop_length
from recipes.corpus.reader import Corpus
from recipes.mixing import channel
from recipes.mixing.mixer import FRAME_COUNT, generate_examples
from recipes.mixing.rooms import make_room
from recipes.mixing.signals import SignalGenerator
from recipes.mixing.voices import NON_SPEECH_WEIGHTS
from tests.signals import RATE, make_noisy_syllables, make_syllables, measure_level_db


@pytest.fixture(scope="module")
def corpus(corpus_directory):
    return Corpus(corpus_directory, is_held_out=False)


@pytest.mark.parametrize(("rate", "count"), [(8000, 60), (44100, 9)])
def test_examples_are_finite_labelled_and_span_the_snr_range(corpus, rate, count):
    snrs_db, hop = [], get_hop_length(rate)
    for example in islice(generate_examples(corpus, np.random.default_rng(0), rate), count):
        assert np.isfinite([example.noisy, example.target]).all()
        assert len(example.noisy) == hop * len(example.is_speech) >= hop * FRAME_COUNT
        assert not (example.is_speech & example.is_music_alone).any()
        assert example.is_speech.any() == (measure_level_db(example.target) > -60)
        if example.is_speech.any():
            snrs_db.append(measure_level_db(example.target) - measure_level_db(example.noisy - example.target))
    assert min(snrs_db) < 5 and max(snrs_db) > 15


@pytest.mark.parametrize("apply_effect", channel.EFFECT_PROBABILITIES)
def test_an_effect_keeps_the_input_aligned_with_the_target(apply_effect):
    changed_count = 0
    for seed in range(8):
        generator = SignalGenerator(np.random.default_rng(seed), RATE)
        noisy, target = apply_effect(generator, make_noisy_syllables(2), make_syllables(2))
        changed_count += not np.array_equal(noisy, make_noisy_syllables(2))
        assert np.argmax(signal.correlate(noisy, target)) == len(target) - 1
    assert changed_count >= 4  # a gate whose threshold is under the noise does nothing


@pytest.mark.parametrize("make_sound", NON_SPEECH_WEIGHTS)
@pytest.mark.parametrize("rate", [8000, 48000])
def test_every_non_speech_target_is_audible(corpus, make_sound, rate):
    sound = make_sound(SignalGenerator(np.random.default_rng(1), rate), corpus, 2 * rate)
    assert sound.shape == (2 * rate,)
    assert -60 < measure_level_db(sound) < 100


def test_a_room_has_its_direct_to_reverberant_ratio(corpus):
    for seed in range(6):
        room = make_room(SignalGenerator(np.random.default_rng(seed), RATE), corpus, 6.0, 1.0)
        _, tail_response = signal.freqz(room[1:], worN=np.linspace(0, 3000, 4000), fs=RATE)
        assert measure_level_db(room[0]) - measure_level_db(np.abs(tail_response)) == pytest.approx(6, abs=0.5)
