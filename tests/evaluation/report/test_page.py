"""What `gainhmm report` writes, read back without a browser."""

import base64
import json
import os
import re
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from scipy import signal

import gainhmm
from gainhmm.cli import main
from gainhmm.evaluation.report import analysis, preview, recording, scoring, spectrogram, write_report
from tests.signals import add_white_noise, make_voiced_bursts


def run_report(noisy, page, *options):
    result = CliRunner().invoke(main, ["report", str(noisy), "-o", str(page), *map(str, options)])
    assert result.exit_code == 0, result.output or result.exception
    return page.read_text(encoding="utf-8")


def extract_script(html, name):
    return re.search(f'id="{name}">(.*?)</script>', html)[1]


def decode_preview(html, version, rate, group_index=0):
    """Decode each segment with ffmpeg, and join them as the page's player does."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    layout = json.loads(extract_script(html, "data"))["audio"]
    stream_index = analysis.VERSIONS.index(version) * layout["groupCount"] + group_index
    command, segments = ["ffmpeg", "-v", "error", "-i", "-", "-f", "f32le", "-"], []
    for index, files in enumerate(re.findall(r'id="segment-\d+">(.*?)</script>', html)):
        webm = base64.b64decode(files.split(",")[stream_index])
        samples = np.frombuffer(subprocess.run(command, input=webm, capture_output=True, check=True).stdout, np.float32)
        segments.append(samples[layout["preRollFrameCount"] if index else 0 :][: layout["segmentFrameCount"]])
    return soxr.resample(np.concatenate(segments)[: layout["frameCount"]], layout["sampleRate"], rate)


def assert_audio_close(actual, expected):
    """The same length, level and timing, apart from the codec's noise."""
    assert len(actual) == len(expected)
    # Resampling to 48 kHz and back removes the top of the band, where white noise has as much power as anywhere.
    low_pass = signal.firwin(129, 0.85)
    error = np.std(np.convolve(actual - expected, low_pass)) / np.std(np.convolve(expected, low_pass))
    assert error < 0.25


@pytest.mark.parametrize("preset", gainhmm.PRESETS)
def test_the_sounds_are_the_original_its_denoising_and_their_difference(talk, tmp_path, preset):
    noisy, rate = soundfile.read(talk / "noisy.wav", dtype="float32")
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(1).normal(0, 0.01, 5 * rate), rate)
    options = ["--preset", preset, "--noise", tmp_path / "hiss.wav", "--max-attenuation", 9]
    html = run_report(talk / "noisy.wav", tmp_path / "page.html", *options)
    denoised = gainhmm.denoise(noisy, rate, preset=preset, noise=tmp_path / "hiss.wav", max_attenuation_db=9)
    for version, expected in {"original": noisy, "denoised": denoised, "removed": noisy - denoised}.items():
        assert_audio_close(decode_preview(html, version, rate), expected)


def test_the_plots_and_figures_are_the_models_tracks(talk, tmp_path):
    html = run_report(talk / "noisy.wav", tmp_path / "page.html", "--max-attenuation", 6)
    plotted = json.loads(extract_script(html, "data"))["tracks"][0]
    tracks = gainhmm.track(*soundfile.read(talk / "noisy.wav", dtype="float32"))
    for name, values, step in [
        ("time", tracks.time, 0.001),
        ("noise", tracks.noise_level, 0.1),
        ("speech", tracks.speech_level, 0.1),
        ("probability", tracks.speech_probability, 0.01),
    ]:
        assert len(plotted[name]) >= len(values) - 3
        np.testing.assert_allclose(plotted[name][: len(values)], values[: len(plotted[name])], atol=step)
    assert re.search("Noise level</dt><dd>−(38|39|40|41|42) ", html)
    assert re.search("Pauses lowered by</dt><dd>[456] ", html)


def test_the_figures_do_not_depend_on_how_wide_the_columns_are(talk, tmp_path, monkeypatch):
    narrow = run_report(talk / "noisy.wav", tmp_path / "narrow.html")
    monkeypatch.setattr(spectrogram, "MAX_COLUMNS", 4)
    assert re.search("<dl.*</dl>", narrow)[0] in run_report(talk / "noisy.wav", tmp_path / "wide.html")


def test_scores_come_with_the_clean_signal_and_cover_a_bounded_duration(talk, tmp_path, monkeypatch):
    pytest.importorskip("pesq")
    pytest.importorskip("pystoi")
    monkeypatch.setattr(scoring, "MAX_SCORED_S", 4)
    html = run_report(talk / "noisy.wav", tmp_path / "page.html", "--clean", talk / "clean.wav")
    (clean, rate), (noisy, _) = (soundfile.read(talk / name, dtype="float32") for name in ("clean.wav", "noisy.wav"))
    old, new = (gainhmm.score(clean[: 4 * rate], x[: 4 * rate], rate) for x in (noisy, gainhmm.denoise(noisy, rate)))
    assert f"(P.862.2).</small></th><td>{old.pesq:.2f}</td><td>{new.pesq:.2f}</td>" in html
    assert f"ignoring the volume.</small></th><td>{old.si_sdr:.1f}</td><td>{new.si_sdr:.1f}</td>" in html
    assert "Only the first 4.0 s is scored." in html


@pytest.mark.parametrize(
    ("is_clean_stereo", "channel", "scored_channels", "note"),
    [
        (True, None, [0, 1], "mean over the channels"),
        (True, 1, [0], "channel 1 is"),
        (False, None, [1], "channel 2 is"),
    ],
)
def test_scores_of_a_stereo_recording_name_their_channels(tmp_path, is_clean_stereo, channel, scored_channels, note):
    pytest.importorskip("pesq")
    clean = np.outer(make_voiced_bursts(1), [0.3, 1])
    noisy = add_white_noise(clean)
    soundfile.write(tmp_path / "clean.wav", clean if is_clean_stereo else clean[:, 1], 16000, "FLOAT")
    soundfile.write(tmp_path / "noisy.wav", noisy, 16000, "FLOAT")
    page = tmp_path / "page.html"
    write_report(tmp_path / "noisy.wav", page, clean=tmp_path / "clean.wav", channel=channel, preset="fast")
    snrs_db = 10 * np.log10(np.sum(clean**2, axis=0) / np.sum((noisy - clean) ** 2, axis=0))
    html = page.read_text(encoding="utf-8")
    assert f"including the volume.</small></th><td>{snrs_db[scored_channels].mean():.1f}</td>" in html
    assert note in html


@pytest.mark.parametrize(
    ("shift", "message"), [(160, "leads the clean speech by 160 samples"), (None, "does not match")]
)
def test_misaligned_or_unrelated_clean_audio_raises(talk, tmp_path, shift, message):
    pytest.importorskip("pesq")
    clean, rate = soundfile.read(talk / "clean.wav")
    other = np.roll(clean, shift) if shift else np.random.default_rng(5).normal(0, 0.1, len(clean))
    soundfile.write(tmp_path / "clean.wav", other, rate)
    with pytest.raises(gainhmm.GainHmmError, match=message):
        write_report(talk / "noisy.wav", tmp_path / "page.html", clean=tmp_path / "clean.wav", preset="fast")
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("options", "description", "gains"), [([], "stereo", [0.5, -1]), (["--channel", 1], "channel 1 of 2", [0.5])]
)
def test_all_channels_are_included_unless_one_is_chosen(talk, tmp_path, options, description, gains):
    noisy, rate = soundfile.read(talk / "noisy.wav", 32000)
    soundfile.write(tmp_path / "stereo.flac", np.outer(noisy, [0.5, -1]), rate)
    html = run_report(tmp_path / "stereo.flac", tmp_path / "page.html", "--preset", "fast", *options)
    assert f"kHz · {description} ·" in html
    assert json.loads(extract_script(html, "data"))["audio"]["groupCount"] == len(gains)
    for group_index, gain in enumerate(gains):
        assert_audio_close(decode_preview(html, "original", rate, group_index), gain * noisy)


@pytest.mark.parametrize(("limit", "value"), [("MAX_GROUP_COUNT", 2), ("MAX_GROUP_HOURS", 2.5 / 3600)])
def test_channels_beyond_the_size_limits_are_mixed_and_not_dropped(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(recording, limit, value)
    audio = 0.3 * np.sin(2 * np.pi * np.outer(np.arange(8000) / 8000, [300, 700, 1100]))
    soundfile.write(tmp_path / "in.wav", audio, 8000)
    html = run_report(tmp_path / "in.wav", tmp_path / "page.html", "--preset", "fast")
    assert re.findall('title="Key C">(.*?)<', html) == ["All channels", "1", "2–3"]
    assert_audio_close(decode_preview(html, "original", 8000, 1), audio[:, 1:].mean(axis=1))
    downmix_gain = json.loads(extract_script(html, "data"))["audio"]["downmixGain"]
    assert downmix_gain * np.abs(audio).sum(axis=1).max() == pytest.approx(0.3, abs=0.01)


def test_segments_join_into_the_unsegmented_audio(tmp_path, monkeypatch):
    soundfile.write(
        tmp_path / "in.wav", add_white_noise(make_voiced_bursts(1.2)), 16000
    )  # exactly four of the short segments
    monkeypatch.setattr(preview, "BUDGET_BYTES", 1)
    decoded = []
    for packet_count in (160, 5):
        monkeypatch.setattr(preview, "SEGMENT_PACKET_COUNT", packet_count)
        html = run_report(tmp_path / "in.wav", tmp_path / f"{packet_count}.html", "--preset", "fast")
        decoded.append(decode_preview(html, "original", 48000))
    assert html.count('id="segment-') == 4
    np.testing.assert_allclose(*decoded, atol=0.002)


def test_noise_range_and_keep_give_the_audio_of_denoise(talk, tmp_path):
    options = ["--preset", "paper", "--noise-range", "0-1", "--keep", "0:02-0:03"]  # `paper` needs a noise model
    html = run_report(talk / "noisy.wav", tmp_path / "page.html", *options)
    result = CliRunner().invoke(main, ["denoise", str(talk / "noisy.wav"), "-o", str(tmp_path / "out.wav"), *options])
    assert result.exit_code == 0, result.output
    (noisy, rate), (denoised, _) = soundfile.read(talk / "noisy.wav"), soundfile.read(tmp_path / "out.wav")
    assert_audio_close(decode_preview(html, "removed", rate), noisy - denoised)
    assert "noise model from 0 s to 1 s · unchanged from 2 s to 3 s" in html


def test_the_command_prints_the_size_of_the_page(talk, tmp_path):
    page = tmp_path / "page.html"
    result = CliRunner().invoke(main, ["report", str(talk / "noisy.wav"), "-o", str(page), "--preset", "fast"])
    assert float(re.search(r"\(([\d.]+) MB\)", result.stderr)[1]) == pytest.approx(page.stat().st_size / 1e6, abs=0.05)


@pytest.mark.parametrize(("scale", "peak"), [(1e-3, 0.1), (32768, 0.9)])
def test_any_level_plays_audibly_and_unclipped(talk, tmp_path, scale, peak):
    noisy, rate = soundfile.read(talk / "noisy.wav", 32000)
    soundfile.write(tmp_path / "scaled.wav", noisy * scale, rate, "FLOAT")
    html = run_report(tmp_path / "scaled.wav", tmp_path / "page.html")
    assert_audio_close(decode_preview(html, "original", rate), noisy * peak / np.abs(noisy).max())


def test_memory_and_size_are_set_by_the_budgets_not_by_the_length(tmp_path, monkeypatch):
    monkeypatch.setattr(spectrogram, "MAX_COLUMNS", 500)
    monkeypatch.setattr(preview, "BUDGET_BYTES", 120_000)
    peaks, sizes = [], []
    for seconds in (1, 10, 60):  # the first loads the kernels
        soundfile.write(tmp_path / "in.wav", np.random.default_rng(0).normal(0, 0.1, 48000 * seconds), 48000)
        tracemalloc.start()
        sizes.append(len(run_report(tmp_path / "in.wav", tmp_path / f"{seconds}.html")))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4e6  # one copy of the longer recording takes 11.5 MB
    assert sizes[2] < 1.3 * sizes[1]


def test_a_name_that_is_not_unicode_is_accepted(talk, tmp_path):
    noisy = shutil.copy(talk / "noisy.wav", tmp_path / os.fsdecode(b"caf\xe9 $name.wav"))
    assert "<h1>caf? $name.wav</h1>" in run_report(noisy, tmp_path / "page.html")


def test_a_recording_that_was_cut_off_is_shown_with_one_warning(talk, tmp_path):
    (tmp_path / "cut.wav").write_bytes((talk / "noisy.wav").read_bytes()[:-256_000])
    result = CliRunner().invoke(main, ["report", str(tmp_path / "cut.wav"), "-o", str(tmp_path / "page.html")])
    assert result.stderr.count("cut.wav") == 1
    assert "4.0 s · 16 kHz" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_existing_page_is_kept_unless_overwriting(talk, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("mine")
    with pytest.raises(gainhmm.GainHmmError, match="--overwrite"):
        write_report(talk / "noisy.wav", page)
    assert page.read_text() == "mine"
    assert "<h1>" in run_report(talk / "noisy.wav", page, "--overwrite")


@pytest.mark.parametrize(
    ("noisy", "keywords", "message"),
    [
        ("missing.wav", {}, "missing.wav"),
        ("empty.wav", {}, "empty.wav"),
        ("nan.wav", {}, "nan.wav.*frame 700"),
        ("slow.wav", {}, "slow.wav.*8,?000"),
        ("wide.wav", {}, "wide.wav.*64 channels"),
        ("x" * 300, {}, "too long"),
        ("long.wav", {}, "long.wav is longer"),
        ("pipe.wav", {}, "is a pipe"),
        ("good.wav", {"channel": 2}, "no channel 2"),
        ("good.wav", {"noise_range": (5, 6)}, "good.wav: the noise range starts at 5 s"),
        ("good.wav", {"keep": [(5, 6)], "preset": "fast"}, "good.wav: a range to keep starts at 5 s"),
        ("good.wav", {"clean": "fast.wav"}, "same rate and length"),
        ("good.wav", {"page": "good.wav", "overwrite": True}, r"ends in \.html"),
        ("good.wav", {"page": "good.wav/page.html"}, "cannot write"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(tmp_path, monkeypatch, noisy, keywords, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recording, "MAX_DURATION_HOURS", 2 / 3600)
    for name, length, rate in [("empty", 0, 8000), ("slow", 4000, 4000), ("long", 24000, 8000), ("good", 8000, 8000)]:
        soundfile.write(f"{name}.wav", np.zeros(length), rate)
    soundfile.write("nan.wav", np.r_[np.zeros(700), np.nan], 8000, "FLOAT")
    soundfile.write("wide.wav", np.zeros((800, 65)), 8000)
    soundfile.write("fast.wav", np.zeros(16000), 16000)
    os.mkfifo("pipe.wav")
    before = set(tmp_path.iterdir())
    with pytest.raises(gainhmm.GainHmmError, match=message):
        write_report(noisy, **{"page": "page.html"} | keywords)
    assert set(tmp_path.iterdir()) == before
