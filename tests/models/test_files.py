"""Model files: round trips, and errors on invalid content."""

import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm import GainHmmError, load_model
from tests.known_models import NOISE, SPEECH
from tests.signals import RATE, make_noisy_syllables


def assert_models_equal(model, expected):
    assert type(model) is type(expected)
    for each in fields(expected):
        np.testing.assert_allclose(getattr(model, each.name), getattr(expected, each.name), rtol=1e-6)


def save_with_changes(path, **changes):
    NOISE.save(path)
    np.savez(path, **dict(np.load(path)) | changes)
    return path


@pytest.mark.parametrize("model", [NOISE, SPEECH])
def test_model_round_trips_at_the_exact_path(tmp_path, model):
    model.save(tmp_path / "my model")
    assert_models_equal(load_model(tmp_path / "my model"), model)


@pytest.mark.parametrize("model", [NOISE, SPEECH])
def test_format_1_files_load(model):
    """These files were saved by the first release. Never write them again."""
    assert_models_equal(load_model(Path(__file__).with_name(f"format-1-{model.kind}.npz")), model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "model format 2.*Upgrade"),
        ({"kind": "music"}, "corrupt"),
        ({"weights": np.ones((2, 2))}, "sum to 1"),
        ({"spectra": -NOISE.spectra}, "positive"),
        ({"transitions": np.full((2, 2), np.nan)}, "finite"),
        ({"gain_variance": np.ones(3)}, "shape"),
        ({"spectra": np.ones((2, 2, 10**5))}, "at most"),
        ({"format": 2, "new_member": np.ones(3)}, "model format 2.*Upgrade"),
        ({"new_member": np.ones(3)}, "unknown members.*new_member"),
        ({"weights": NOISE.weights.astype(str)}, "weights has the dtype"),
        ({"weights": NOISE.weights.astype(complex)}, "unsupported dtype"),
        ({"format": "1"}, "format is missing, or not a scalar"),
    ],
)
def test_invalid_member_raises_with_the_cause(tmp_path, changes, message):
    with pytest.raises(GainHmmError, match=f"m.npz.*{message}"):
        load_model(save_with_changes(tmp_path / "m.npz", **changes))


def test_a_file_of_the_other_kind_is_named(tmp_path):
    SPEECH.save(tmp_path / "voice.npz")
    with pytest.raises(GainHmmError, match=r"voice\.npz: is a speech model, and a noise model is needed"):
        gainhmm.Denoiser(RATE, noise=tmp_path / "voice.npz")


def test_a_pickle_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(GainHmmError, match="corrupt"):
        load_model(save_with_changes(tmp_path / "m.npz", spectra=np.array([Marker()])))
    assert not (tmp_path / "ran").exists()


def test_an_archive_that_unpacks_to_a_huge_size_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("spectra.npy", bytes(65 * 2**20))
    with pytest.raises(GainHmmError, match="more than 64 MB"):
        load_model(tmp_path / "m.npz")


def test_a_corrupt_copy_gives_the_same_audio_or_one_line(tmp_path):
    path, rng, audio, error_count = tmp_path / "m.npz", np.random.default_rng(0), make_noisy_syllables(0.5), 0
    NOISE.save(path)
    original, expected = np.fromfile(path, np.uint8), gainhmm.denoise(audio, RATE, preset="fast", noise=NOISE)
    for trial in range(300):
        corrupt = original[: rng.integers(len(original))] if trial % 3 == 0 else original.copy()
        if trial % 3:
            corrupt[rng.integers(len(original), size=2)] = rng.integers(256, size=2)
        corrupt.tofile(path)
        try:
            np.testing.assert_array_equal(gainhmm.denoise(audio, RATE, preset="fast", noise=load_model(path)), expected)
        except GainHmmError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            error_count += 1
    assert error_count > 250


def test_a_path_that_cannot_be_written_raises(tmp_path):
    (tmp_path / "a file").touch()
    with pytest.raises(GainHmmError, match="a file"):
        NOISE.save(tmp_path / "a file" / "m.npz")


@pytest.mark.parametrize("path", [None, 3, b"m.npz", "", "m\0.npz"])
def test_invalid_path_raises(path):
    for function in (load_model, NOISE.save):
        with pytest.raises(GainHmmError, match="path must be a path"):
            function(path)


def test_save_replaces_a_model_but_not_a_recording(tmp_path):
    soundfile.write(tmp_path / "fan.wav", np.ones(100), 8000)
    recording = (tmp_path / "fan.wav").read_bytes()
    with pytest.raises(GainHmmError, match=r"fan\.wav: exists and is not a model"):
        NOISE.save(tmp_path / "fan.wav")
    assert (tmp_path / "fan.wav").read_bytes() == recording
    for model in (SPEECH, NOISE):
        model.save(tmp_path / "fan.model")
    assert_models_equal(load_model(tmp_path / "fan.model"), NOISE)
