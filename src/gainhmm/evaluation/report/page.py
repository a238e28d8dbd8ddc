"""Checking a request for a report, and writing its page."""

import base64
import json
import logging
import os
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from string import Template

from gainhmm.audio_io.atomic import atomic_path
from gainhmm.errors import GainHmmError
from gainhmm.evaluation.report import summary
from gainhmm.evaluation.report.analysis import VERSIONS, Analysis, analyze_recording
from gainhmm.evaluation.report.denoising import resolve_noise_range
from gainhmm.evaluation.report.plot_data import build_plot_data
from gainhmm.evaluation.report.preview import build_audio_data, choose_bit_rate, split_preview
from gainhmm.evaluation.report.recording import probe_recording
from gainhmm.evaluation.report.resources import read_assets, read_style
from gainhmm.evaluation.report.scoring import ScoreComparison, compare_scores
from gainhmm.files.job_options import make_job_options
from gainhmm.files.time_ranges import TimeRange
from gainhmm.options import NoiseOption, PresetOption, SpeechOption
from gainhmm.paths import PathName, check_path
from gainhmm.presets import RECORDING_PRESET
from gainhmm.text import escape_unprintable

_logger = logging.getLogger(__name__)
_SCRIPTS = ("view.js", "spectrograms.js", "tracks.js", "mixer.js", "player.js", "gestures.js", "controls.js")


def write_report(
    noisy: PathName,
    page: PathName,
    *,
    clean: PathName | None = None,
    channel: int | None = None,
    overwrite: bool = False,
    preset: PresetOption = RECORDING_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: float | None = None,
    suppress_background_speech: bool = False,
    preserve_music: bool | None = None,
    noise_range: TimeRange | None = None,
    keep: Iterable[TimeRange] = (),
) -> None:
    """Denoise the file `noisy`, and write an HTML page that plays and draws the result.

    The denoising options are those of `gainhmm.denoise_file`.

    Args:
        clean: A file of the same speech without the noise, aligned to the sample. It adds scores to the page.
        channel: The only channel to include, counted from 1. By default the page has all channels.
    """
    page = check_path(page, "page")
    _check_destination(page, overwrite)
    job_options = make_job_options(
        preset=preset,
        noise=noise,
        speech=speech,
        max_attenuation_db=max_attenuation_db,
        suppress_background_speech=suppress_background_speech,
        preserve_music=preserve_music,
        keep=keep,
        noise_range=noise_range,
    )
    recording = probe_recording(check_path(noisy, "noisy"))
    if channel is not None:
        recording = recording.select_channel(channel)
    facts = summary.render_facts(recording, job_options, noise, speech)
    with atomic_path(page) as temporary, temporary.open("wb") as file:
        job_options = resolve_noise_range(recording, job_options)
        scores = None if clean is None else compare_scores(recording, check_path(clean, "clean"), job_options)
        file.writelines(_render_html(analyze_recording(recording, job_options), facts, scores))
        size_mb = file.tell() / 1e6
    _logger.info("Wrote %s (%.1f MB); open it in a browser.", escape_unprintable(str(page)), size_mb)


def _check_destination(page: Path, overwrite: bool) -> None:
    if page.suffix.lower() not in (".html", ".htm"):  # which also protects the audio from a mistyped name
        raise GainHmmError(f"a report is a web page, so give it a name that ends in .html, not {page}")
    if os.path.lexists(page) and not overwrite:
        raise GainHmmError(f"{page} already exists; choose another name, or pass --overwrite")


def _render_html(analysis: Analysis, facts: str, scores: ScoreComparison | None) -> Iterator[bytes]:
    """The audio is most of the file. It comes last, so that a browser draws the page while it still parses it."""
    recording = analysis.recording
    page = Template(read_assets(__package__, "page.html")).substitute(
        name=escape(recording.path.name),
        facts=facts,
        figures=summary.render_figures(analysis),
        channel_selector=summary.render_channel_selector(recording),
        scores=summary.render_score_table(recording, scores),
        kilobits=round(choose_bit_rate(recording) / 1000),
        style=read_style(__package__),
        data=json.dumps(build_plot_data(analysis) | {"audio": build_audio_data(recording)}, separators=(",", ":")),
        error_script=read_assets(__package__, "errors.js"),
        script=read_assets(__package__, *_SCRIPTS),
    )
    yield page.encode(errors="replace")  # a file's name need not be Unicode
    streams = [split_preview(preview, recording) for name in VERSIONS for preview in analysis.previews[name]]
    for index, segments in enumerate(zip(*streams, strict=True)):
        yield f'<script type="application/octet-stream" id="segment-{index}">'.encode()
        yield b",".join(map(base64.b64encode, segments))
        yield b"</script>\n"
    yield b'<template id="end-of-file"></template>\n'
