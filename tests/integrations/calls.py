"""Input audio for the adapters' tests, and assertions on their output."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import gainhmm
from gainhmm.presets import AGENT_ATTENUATION_DB

SAMPLE_PATH = Path(__file__).parents[2] / "docs" / "sample.flac"


def make_white_noise(rate, duration_s=1.0, channel_count=1, seed=0):
    """Return int16 samples of shape (frames, channels)."""
    shape = (round(rate * duration_s), channel_count)
    return np.random.default_rng(seed).normal(0, 2000, shape).astype(np.int16)


def make_tone(rate, duration_s):
    """Return a 110 Hz tone, which `fast` attenuates, and in which a click or a jump in time stands out."""
    return (8000 * np.sin(2 * np.pi * 110 * np.arange(round(rate * duration_s)) / rate)).astype(np.int16)[:, None]


def read_speech(rate, duration_s):
    """Return recorded speech in noise, as int16 samples of shape (frames, 1)."""
    audio, file_rate = soundfile.read(SAMPLE_PATH, dtype="int16")
    return soxr.resample(audio, file_rate, rate)[: round(rate * duration_s), None]


def split_into_chunks(audio, length):
    return [audio[start : start + length] for start in range(0, len(audio), length)]


def create_reference_denoiser(rate, channel_count=1, **options):
    return gainhmm.Denoiser(rate, channel_count, **{"max_attenuation_db": AGENT_ATTENUATION_DB} | options)


def measure_level_db(audio):
    return 10 * np.log10(np.mean(np.square(audio, dtype=float)))


def assert_smooth_bypass(input_audio, output_audio, rate):
    """`input_audio` is from `make_tone`, and the adapter was disabled for its middle third."""
    input_audio, output_audio = input_audio[:, 0].astype(float), output_audio[:, 0].astype(float)
    delay, third = create_reference_denoiser(rate).latency, len(input_audio) // 3
    disabled = np.arange(third + third // 2, 2 * third)
    np.testing.assert_allclose(output_audio[disabled], input_audio[disabled - delay], atol=1)
    for enabled in (slice(third // 2, third), slice(-third // 2, None)):
        assert measure_level_db(input_audio) - measure_level_db(output_audio[enabled]) > 6
    assert np.abs(np.diff(output_audio[third // 2 :])).max() < 1.5 * np.abs(np.diff(input_audio)).max()


def assert_denoises_speech(data, run_adapter):
    """`run_adapter` takes and returns int16 samples of shape (frames, 1), at 16 kHz."""
    pytest.importorskip("pesq")
    pytest.importorskip("pystoi")
    clean, noisy = (
        soundfile.read(data / "voicebank" / kind / "p232_005.flac", 64000, dtype="int16", always_2d=True)[0]
        for kind in ("clean", "noisy")
    )
    denoiser = create_reference_denoiser(16000)
    delay = denoiser.latency
    input_scores = gainhmm.score(clean, noisy, 16000)
    direct_scores, adapter_scores = (
        gainhmm.score(clean[:-delay], output_audio[delay:], 16000)
        for output_audio in (denoiser.process(noisy), run_adapter(noisy))
    )
    assert adapter_scores.pesq == pytest.approx(direct_scores.pesq, abs=0.02)
    assert adapter_scores.pesq > input_scores.pesq + 0.1
    assert adapter_scores.si_sdr > input_scores.si_sdr + 5


def assert_attenuates_noise_and_preserves_speech(run_adapter):
    """Like `assert_denoises_speech`, with the repository's own recording, under added white noise."""
    target = np.pad(read_speech(16000, 3), ((16000, 0), (0, 0)))
    noise = make_white_noise(16000, 4)
    delay = create_reference_denoiser(16000).latency
    output_audio = run_adapter(target + noise)[delay:].astype(float)
    assert measure_level_db(noise) - measure_level_db(output_audio[8000:15000]) > 8
    speech = slice(28800, len(output_audio))
    assert np.vdot(output_audio[speech], target[speech]) / np.sum(np.square(target[speech], dtype=float)) > 0.7
