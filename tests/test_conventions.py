"""What other Python audio libraries, telephony servers and data loaders hand to the API."""

import copy
import pickle
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import gainhmm
from gainhmm import Denoiser, GainHmmError, denoise
from tests.known_models import NOISE
from tests.signals import RATE, make_noise, make_noisy_syllables

STEREO = np.stack([make_noisy_syllables(1, seed=seed) for seed in range(2)], axis=1)


@pytest.mark.parametrize("shape", [(1, 65), (1, RATE), (2, RATE)])
def test_channels_first_array_gives_the_transposed_result(shape):
    audio = STEREO[: shape[1], : shape[0]]
    result = denoise(audio.T, RATE, preset="fast")
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, denoise(audio, RATE, preset="fast").T)
    np.testing.assert_array_equal(gainhmm.track(audio.T, RATE).noise_level, gainhmm.track(audio, RATE).noise_level)


@pytest.mark.parametrize("shape", [(2, 48000), (1, 65)])
def test_a_chunk_cannot_be_channels_first(shape):
    with pytest.raises(GainHmmError, match="transpose"):
        Denoiser(RATE, shape[0]).process(np.zeros(shape, np.float32))


@pytest.mark.parametrize("transpose", [False, True])
def test_noise_may_be_an_array_with_its_rate(transpose):
    sample = make_noise(44100)[:, None]
    expected = denoise(STEREO, RATE, preset="fast", noise=gainhmm.train_noise((sample, 44100)))
    result = denoise(STEREO, RATE, preset="fast", noise=(sample.T if transpose else sample, 44100))
    np.testing.assert_array_equal(result, expected)


def convert_with_ffmpeg(data, input_format, output_format):
    command = f"ffmpeg -v error -f {input_format} -ar 8000 -ch_layout stereo -i - -f {output_format} -"
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("encoding", ["mulaw", "alaw", "s16le", "f32le"])
def test_encoded_stream_equals_decoding_denoising_and_encoding_with_ffmpeg(encoding):
    linear_format, dtype = ("f32le", "<f4") if encoding == "f32le" else ("s16le", "<i2")
    payload = convert_with_ffmpeg(STEREO.tobytes(), "f32le", encoding)
    samples = np.frombuffer(convert_with_ffmpeg(payload, encoding, linear_format), dtype).reshape(-1, 2)
    plain, encoded = Denoiser(8000, 2, preset="fast"), Denoiser(8000, 2, preset="fast", encoding=encoding)
    expected = np.concatenate([plain.process(samples), plain.flush()])
    parts = [encoded.process(memoryview(payload)[start : start + 161]) for start in range(0, len(payload), 161)]
    assert b"".join([*parts, encoded.flush()]) == convert_with_ffmpeg(expected.tobytes(), linear_format, encoding)


def test_invalid_encoded_chunk_raises_and_keeps_the_partial_frame():
    payload, denoiser = STEREO[:, 0].tobytes(), Denoiser(RATE, encoding="f32le")
    first = denoiser.process(payload[:4002])
    with pytest.raises(GainHmmError, match="finite"):
        denoiser.process(payload[4002:4004] + np.float32("nan").tobytes())
    with pytest.raises(GainHmmError, match="must be bytes, not ndarray"):
        denoiser.process(STEREO[:, :1].copy())
    assert first + denoiser.process(payload[4002:]) == Denoiser(RATE, encoding="f32le").process(payload)
    with pytest.raises(GainHmmError, match="encoding must be None or one of"):
        Denoiser(RATE, encoding="ulaw")


@pytest.mark.parametrize("preset", ["fast", "live", "best"])
@pytest.mark.parametrize("duplicate", [copy.copy, lambda denoiser: pickle.loads(pickle.dumps(denoiser))])
def test_a_copy_continues_the_stream_independently(preset, duplicate):
    denoiser, audio = Denoiser(RATE, 2, preset=preset, noise=NOISE, max_attenuation_db=12), np.tile(STEREO, (5, 1))
    denoiser.process(audio[:70001])
    duplicated = duplicate(denoiser)
    results = [np.concatenate([each.process(audio), each.flush()]) for each in (duplicated, denoiser)]
    np.testing.assert_array_equal(*results)


def test_a_denoiser_works_in_a_spawned_process():
    denoiser = Denoiser(8000, preset="fast", encoding="mulaw")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pool.submit(denoiser.process, bytes(range(256)) * 9).result() == denoiser.process(bytes(range(256)) * 9)


def test_a_pickle_from_another_version_raises():
    state = Denoiser(RATE).__getstate__() | {"engine_version": "other"}
    with pytest.raises(GainHmmError, match="another version"):
        Denoiser.__new__(Denoiser).__setstate__(state)
