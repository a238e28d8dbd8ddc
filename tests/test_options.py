"""Models that are given as a directory or a pipe."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm import GainHmmError, options
from tests.known_models import NOISE, SPEECH
from tests.signals import RATE, make_noise


def resolve_noise(path):
    return options.resolve_options("fast", path, None, None).noise


def resolve_noise_from_pipe(directory, data):
    os.mkfifo(pipe_path := directory / "63")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pipe_path.write_bytes, data)
        return resolve_noise(pipe_path)


def test_noise_directory_is_trained_on_once_until_its_files_change(tmp_path):
    soundfile.write(tmp_path / "a.wav", make_noise(RATE), RATE)
    first_model = resolve_noise(tmp_path)
    assert resolve_noise(tmp_path) is first_model
    (tmp_path / "nested").mkdir()
    for seed in (1, 2):  # a file is added, and then rewritten
        soundfile.write(tmp_path / "nested" / "b.wav", make_noise(seed * RATE, seed=seed), RATE)
        np.testing.assert_array_equal(resolve_noise(tmp_path).spectra, gainhmm.train_noise(tmp_path).spectra)
    assert not np.array_equal(resolve_noise(tmp_path).spectra, first_model.spectra)


@pytest.mark.parametrize("name", ["fan.wav", "fan.flac", "fan.npz"])
def test_noise_may_be_a_pipe(tmp_path, name):
    for suffix in ("wav", "flac"):
        soundfile.write(tmp_path / f"fan.{suffix}", make_noise(3 * RATE), RATE)
    gainhmm.train_noise(tmp_path / "fan.wav").save(tmp_path / "fan.npz")
    model = resolve_noise_from_pipe(tmp_path, (tmp_path / name).read_bytes())
    np.testing.assert_array_equal(model.spectra, resolve_noise(tmp_path / name).spectra)


def test_error_in_piped_noise_names_the_pipe(tmp_path):
    with pytest.raises(GainHmmError, match=str(tmp_path / "63")):
        resolve_noise_from_pipe(tmp_path, b"PK, but not an archive")


def test_pipe_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "MAX_PIPE_BYTES", 1000)
    with pytest.raises(GainHmmError, match="at most 1,000 bytes"):
        resolve_noise_from_pipe(tmp_path, bytes(1001))


@pytest.mark.parametrize(
    "change", [{"speech_states": 2}, {"speech_states": 16}, {"speech_mixtures": 4}, {"ar_order": 6}]
)
def test_a_changed_size_needs_a_speech_model(change):
    preset = replace(gainhmm.PRESETS["paper"], **change)
    with pytest.raises(gainhmm.GainHmmError, match="Train one"):
        gainhmm.Denoiser(8000, preset=preset, noise=NOISE)
    assert gainhmm.denoise(make_noise(8000), 8000, preset=preset, noise=NOISE, speech=SPEECH).any()
