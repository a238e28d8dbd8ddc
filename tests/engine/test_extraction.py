import numpy as np
import pytest

import gainhmm
from gainhmm.engine.builder import build_engine
from gainhmm.engine.extraction import extract_features
from gainhmm.engine.runtime.memory import get_field
from gainhmm.engine.stft.grid import make_analysis_window
from gainhmm.engine.stream import ChannelState
from gainhmm.models.bundled import load_bundled_speech
from tests.known_models import NOISE
from tests.signals import make_noisy_syllables


def extract(samples, rate=16000, preset="live", noise=NOISE):
    return extract_features(build_engine(rate, gainhmm.PRESETS[preset], load_bundled_speech("fast"), noise), samples)


@pytest.mark.parametrize(("rate", "noise"), [(16000, None), (11025, NOISE), (48000, NOISE)])
def test_features_equal_those_of_a_running_denoiser(rate, noise):
    samples, denoiser = make_noisy_syllables(1, rate=rate), gainhmm.Denoiser(rate, noise=noise)
    features = extract(samples, rate, noise=noise)
    assert len(features.levels) == len(samples) // denoiser.hop
    for n in range(len(features.levels)):
        denoiser.process(samples[n * denoiser.hop : (n + 1) * denoiser.hop])
        expected = get_field(denoiser._states[0], ChannelState, "analysis.bin_features.values").reshape(5, -1)
        np.testing.assert_array_equal(features.bin_features[n], expected[:, : features.bin_features.shape[2]])
        expected = get_field(denoiser._states[0], ChannelState, "analysis.frame_features.values").reshape(9, 32)
        np.testing.assert_array_equal(features.band_features[n], np.delete(expected, 6, axis=0))
        np.testing.assert_array_equal(features.frame_features[n, :16], expected[6, :16])


def test_frame_power_is_the_windowed_mean_square():
    samples, window = make_noisy_syllables(1), make_analysis_window(16000, hann=False)
    frame = samples[19 * 256 : 21 * 256]
    expected = np.cov(frame, aweights=window**2, bias=True)
    assert extract(samples).levels[20, 0] == pytest.approx(expected, rel=0.01)


def test_digitally_silent_frames_are_zero():
    samples = make_noisy_syllables(1)
    samples[30 * 256 : 40 * 256] = 0
    for values in vars(extract(samples)).values():
        assert not values[31:40].any()
        assert values[30].any() and values[40].any()


@pytest.mark.parametrize(
    ("samples", "preset", "message"),
    [
        (np.zeros(999), "live", "float32"),
        (np.zeros((999, 2), np.float32), "live", "1-D"),
        (np.full(999, np.nan, np.float32), "live", "finite"),
        (np.zeros(999, np.float32), "paper", "noise_source"),
    ],
)
def test_invalid_input_raises(samples, preset, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        extract(samples, preset=preset)
