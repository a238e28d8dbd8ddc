import csv
import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import gainhmm
from gainhmm.audio_io import read_audio
from gainhmm.cli import main
from tests.signals import add_white_noise, make_voiced_bursts

CLEAN = make_voiced_bursts(1.5)
NOISY = add_white_noise(CLEAN)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_audio(tmp_path):
    def write_audio(name, audio, rate=16000):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, audio, rate, "PCM_24")

    return write_audio


def run_score(*arguments):
    return CliRunner().invoke(main, ["score", *arguments], catch_exceptions=False)


def test_two_files_get_the_librarys_scores(write_audio):
    write_audio("clean.flac", CLEAN)
    write_audio("noisy.wav", NOISY)
    expected = gainhmm.score(CLEAN, NOISY, 16000)
    result = run_score("clean.flac", "noisy.wav")
    name, *cells = result.stdout.splitlines()[1].split()
    assert (result.exit_code, result.stderr, name) == (0, "", "noisy.wav")
    assert list(map(float, cells)) == pytest.approx(list(expected.values()), abs=0.06)


def test_an_unscorable_clip_is_reported_and_enters_no_mean(write_audio):
    for name, length in ("long", None), ("deep/short", 3000):
        write_audio(f"clean/{name}.flac", CLEAN[:length])
        write_audio(f"out/{name}.wav", NOISY[:length])
    result = run_score("clean", "out", "--format", "json")
    report = json.loads(result.stdout)
    short, long = report["files"]
    assert result.exit_code == 0
    assert "deep/short.wav: no PESQ" in result.stderr
    assert (short["pesq"], short["stoi"], list(short["problems"])) == (None, None, ["pesq", "stoi"])
    assert (report["mean"]["pesq"], report["mean"]["stoi"]) == (long["pesq"], long["stoi"])
    assert report["mean"]["snr"] == pytest.approx((short["snr"] + long["snr"]) / 2)
    assert run_score("clean", "out").stdout.splitlines()[-1].split() == ["Files", "scored", "1", "1", "2", "2", "2"]


def test_files_that_cannot_be_compared_are_named_and_the_rest_scored(write_audio, tmp_path):
    for name in "good.wav", "cut.wav", "rate.wav", "text.wav", "lost.wav", "twin.wav", "twin.flac":
        write_audio(f"clean/{name}", CLEAN)
    for name in "good.wav", "extra.wav", "twin.aiff":
        write_audio(f"out/{name}", NOISY)
    write_audio("out/cut.wav", NOISY[:-1])
    write_audio("out/rate.wav", NOISY, 8000)
    (tmp_path / "out/text.wav").write_text("not audio")
    result = run_score("clean", "out", "--format", "json")
    errors = {row["file"]: row["error"] for row in json.loads(result.stdout)["files"]}
    assert result.exit_code == 1
    assert errors.pop("good.wav") is None
    causes = {
        "cut.wav": "23999 frames",
        "extra.wav": "clean has no file",
        "lost.wav": "out has no file",
        "rate.wav": "8000 Hz",
        "text.wav": "text.wav",
        "twin.aiff": "2 files",
    }
    assert {name: cause for name, cause in causes.items() if cause in errors[name]} == causes
    assert len(errors) == len(result.stderr.splitlines()) == len(causes)
    assert set(json.loads(result.stdout)["count"].values()) == {1}


def test_delayed_and_unrelated_files_are_errors_and_the_rest_are_scored(write_audio):
    outputs = {"delayed": np.roll(NOISY, 512), "good": NOISY, "unrelated": add_white_noise(0 * CLEAN)}
    for name, audio in outputs.items():
        write_audio(f"clean/{name}.wav", CLEAN)
        write_audio(f"out/{name}.wav", audio)
    result = run_score("clean", "out", "--format", "json")
    delayed, good, unrelated = json.loads(result.stdout)["files"]
    assert (result.exit_code, good["error"], delayed["si_sdr"], unrelated["si_sdr"]) == (1, None, None, None)
    assert "lags the clean speech by 512 samples (32.0 ms)" in delayed["error"]
    assert "does not match" in unrelated["error"]


def test_a_silent_output_lowers_every_mean(write_audio):
    for name, audio in {"good": NOISY, "poor": add_white_noise(CLEAN, 0.05)}.items():
        write_audio(f"clean/{name}.wav", CLEAN)
        write_audio(f"out/{name}.wav", audio)
    before = json.loads(run_score("clean", "out", "--format", "json").stdout)
    write_audio("out/poor.wav", 0 * CLEAN)
    after = json.loads(run_score("clean", "out", "--format", "json").stdout)
    assert after["count"] == before["count"]
    assert all(after["mean"][key] < before["mean"][key] for key in before["mean"])


def test_an_unexpected_error_in_one_pair_keeps_the_other_rows(write_audio, monkeypatch):
    def read_or_fail(path):
        if path.stem == "huge":
            raise MemoryError
        return read_audio(path)

    monkeypatch.setattr("gainhmm.evaluation.pairs.read_audio", read_or_fail)
    for name in ("clean/huge", "clean/small", "out/huge", "out/small"):
        write_audio(f"{name}.wav", CLEAN)
    rows = json.loads(run_score("clean", "out", "--format", "json").stdout)["files"]
    assert [(row["error"], row["snr"]) for row in rows] == [("MemoryError()", None), (None, 100)]


def test_results_inside_the_clean_directory_are_not_taken_as_clean(write_audio):
    write_audio("clean/a.wav", CLEAN)
    write_audio("clean/out/a.wav", CLEAN)
    result = run_score("clean", "clean/out", "--format", "json")
    assert result.exit_code == 0
    assert [(row["file"], row["snr"]) for row in json.loads(result.stdout)["files"]] == [("a.wav", 100)]


def test_names_stay_text(write_audio):
    name = '=1+1,"é\x1b[2J.wav'
    write_audio(f"clean/{name}", CLEAN)
    write_audio(f"out/{name}", add_white_noise(CLEAN, 1).clip(-1, 1))
    (row,) = csv.DictReader(run_score("clean", "out", "--format", "csv").stdout.splitlines())
    assert row["file"] == f"'{name}"
    assert float(row["snr"]) < 0
    assert '=1+1,"é\\x1b[2J.wav' in run_score("clean", "out").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a/1.wav", "missing.wav"], "missing.wav does not exist"),
        (["a", "a/1.wav"], "two files or two directories"),
        (["a", "empty"], "empty contains no audio"),
        (["a/1.wav", "a/2.wav"], "cannot score a/2.wav against a/1.wav"),
    ],
)
def test_a_wrong_call_gets_one_line(write_audio, tmp_path, arguments, message):
    write_audio("a/1.wav", CLEAN)
    write_audio("a/2.wav", CLEAN[:-1])
    (tmp_path / "empty").mkdir()
    result = run_score(*arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert message in result.stderr
