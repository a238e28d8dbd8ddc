import io
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy import signal

from gainhmm.evaluation.measures import si_sdr
from gainhmm.models.bundled import DIRECTORY
from recipes.corpus.__main__ import read_recordings
from recipes.corpus.cleaning import clean_speech, measure_bandwidth
from recipes.corpus.credits import format_credits
from recipes.corpus.manifest import list_files, load_sources
from recipes.corpus.reader import Corpus
from tests.signals import RATE, make_noise, make_syllables, measure_level_db


def encode_wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, "FLOAT", format="WAV")
    return file.getvalue()


def test_cleaning_removes_the_floor_and_keeps_the_speech():
    speech = np.concatenate([np.zeros(RATE, np.float32), make_syllables(5)])
    cleaned = clean_speech(speech + make_noise(len(speech), level=5e-4), RATE)
    assert measure_level_db(cleaned.audio[: RATE // 2]) < 20 * np.log10(5e-4) - 40
    assert si_sdr(speech, cleaned.audio) > 35


def test_bandwidth_of_low_pass_noise():
    samples = signal.sosfilt(signal.ellip(12, 0.5, 100, 9000, fs=48000, output="sos"), make_noise(48000, color=0))
    assert measure_bandwidth(samples.astype(np.float32), 48000) == pytest.approx(9400, abs=500)


def test_noisy_and_reverberant_speakers_are_rejected():
    speech, tail = make_syllables(9), make_noise(RATE, level=0.1, color=0) * np.exp(-np.arange(RATE) / 2500)
    versions = {"1": speech + make_noise(len(speech), level=1e-4), "2": speech + make_noise(len(speech), level=0.005)}
    versions["3"] = np.pad(signal.fftconvolve(speech, tail), (2 * RATE, 0))
    files = {f"LibriSpeech/train-clean-5/{name}/a.flac": lambda x=x: encode_wav(x) for name, x in versions.items()}
    assert [recording.group for recording, _ in read_recordings(load_sources()["librispeech-5"], files)] == ["1"]


def test_files_come_from_the_pinned_commit_and_only_with_a_free_license(tmp_path):
    clone = tmp_path / "karolpiczak/ESC-50"
    (clone / "audio").mkdir(parents=True)
    licenses = {"1-1-A": "CC0", "1-2-A": "CC-BY-NC", "1-3-A": "CC-BY", "1-4-A": "CC-Sampling+"}
    (clone / "LICENSE").write_text("".join(f"- [{clip}.ogg]: by X [{name}]\n" for clip, name in licenses.items()))
    for clip in licenses:
        (clone / f"audio/{clip}-7.wav").write_text(clip)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"], ["tag", "pinned"], ["rm", "-qr", "audio"]):
        subprocess.run([*git, *command], check=True)
    files = list_files(replace(load_sources()["esc50"], revision="pinned"), tmp_path, tmp_path)
    assert [read() for read in files.values()] == [b"1-1-A", b"1-3-A"]


def test_a_clip_is_read_back_aligned_and_from_one_side_only(corpus_directory):
    clips = [clip for clip in Corpus(corpus_directory, is_held_out=True).speech.clips if clip.rate == RATE]
    assert [clip.recording.group for clip in clips] == ["0-True", "1-True"]
    assert si_sdr(make_syllables(6, seed=1), clips[1].samples.astype(np.float32)) > 15


def test_the_credits_follow_the_manifest():
    assert format_credits() in (DIRECTORY / "CREDITS.md").read_text(encoding="utf-8")
    assert not [each.name for each in load_sources().values() if re.search(r"NC|ND|GPL", each.license)]
