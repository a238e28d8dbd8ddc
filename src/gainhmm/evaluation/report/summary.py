"""The page's words and figures, as HTML."""

from html import escape
from os import PathLike
from pathlib import Path

import numpy as np

from gainhmm.evaluation.measures import WIDE_BAND_HZ
from gainhmm.evaluation.report.analysis import Analysis, Statistics
from gainhmm.evaluation.report.recording import Recording
from gainhmm.evaluation.report.scoring import LENGTH_TOLERANCE_S, ScoreComparison
from gainhmm.evaluation.report.spectrogram import SILENCE_POWER
from gainhmm.files.job_options import JobOptions
from gainhmm.files.time_ranges import format_time_range
from gainhmm.options import NoiseOption, SpeechOption

# The probability of speech above which a frame counts as speech, and under which it is surely a pause.
MIN_SPEECH_PROBABILITY = 0.5
MAX_PAUSE_PROBABILITY = 0.2
DIGITAL_SILENCE_DB = -190
MAX_LISTED_RANGES = 10
_MEASURES = {  # label, decimal count and explanation
    "stoi": ("STOI", 3, "Predicted intelligibility, from 0 to 1."),
    "si_sdr": ("SI-SDR, dB", 1, "Speech over noise and distortion, ignoring the volume."),
    "snr": ("SNR, dB", 1, "Speech over every difference from it, including the volume."),
    "segmental_snr": ("Segmental SNR, dB", 1, "Mean SNR of short frames, so quiet speech counts as much as loud."),
}
_WIDE_BAND_PESQ = ("PESQ, wide-band", 2, "Predicted listener rating of quality, from 1 to 4.64 (P.862.2).")
_NARROW_BAND_PESQ = ("PESQ, narrow-band", 2, "Predicted listener rating of quality, from 1 to 4.55 (P.862.1).")


def render_facts(recording: Recording, job_options: JobOptions, noise: NoiseOption, speech: SpeechOption) -> str:
    """Describe the recording and the options. `noise` and `speech` are as the caller gave them."""
    limit_db, keep = job_options.options.max_attenuation_db, job_options.keep
    parts = [
        _format_duration(recording.duration),
        f"{recording.rate / 1000:g} kHz",
        _describe_channels(recording.channels, recording.file_channel_count),
        f"preset {job_options.options.preset.name}",
        f"attenuation up to {limit_db:g} dB" if np.isfinite(limit_db) else "no limit on attenuation",
    ]
    parts += ["background speech suppressed"] * job_options.options.suppress_background_speech
    for kind, model in {"noise": noise, "speech": speech}.items():
        if isinstance(model, str | PathLike):
            parts.append(f"{kind} model from {Path(model).absolute().name}")
        elif model is not None:
            parts.append(f"custom {kind} model")
    if job_options.noise_range:
        parts.append(f"noise model from {format_time_range(job_options.noise_range)}")
    if keep:
        suffix = f" and {len(keep) - MAX_LISTED_RANGES} more ranges" if len(keep) > MAX_LISTED_RANGES else ""
        parts.append(f"unchanged from {', '.join(map(format_time_range, keep[:MAX_LISTED_RANGES]))}{suffix}")
    return escape(" · ".join(parts))


def render_channel_selector(recording: Recording) -> str:
    """Return a button for all channels and one for each group; or nothing, for a single channel."""
    groups = recording.channel_groups
    if len(groups) == 1:
        return ""
    labels = ["All channels", *(f"{group[0] + 1}–{group.stop}" if len(group) > 1 else group.stop for group in groups)]
    buttons = (f'<button value="{index}" title="Key C">{label}</button>' for index, label in enumerate(labels))
    return f'<div id="channels" role="group" aria-label="Channel">{"".join(buttons)}</div>'


def render_figures(analysis: Analysis) -> str:
    """Return a list of figures for each entry of the channel selector. Only the first is visible."""
    return "".join(
        f'<dl class="figures"{" hidden" if index else ""}>{_render_figure_items(statistics)}</dl>'
        for index, statistics in enumerate(analysis.statistics)
    )


def render_score_table(recording: Recording, scores: ScoreComparison | None) -> str:
    """Return the scores before and after denoising, or a line on how to get them."""
    if scores is None:
        return "<p class=note>For PESQ, STOI and SI-SDR, give the speech without noise: <code>--clean FILE</code>.</p>"
    rows, notes = [], [f"Scored against the clean speech in {scores.clean_path.name}; higher is better."]
    if len(scores.channels) > 1:
        notes.append("Each score is the mean over the channels that have speech.")
    elif recording.file_channel_count > 1:
        notes.append(f"Only channel {scores.channels.stop} is scored.")
    if recording.duration - scores.duration_s > LENGTH_TOLERANCE_S:
        notes.append(f"Only the first {_format_duration(scores.duration_s)} is scored.")
    measures = {"pesq": _WIDE_BAND_PESQ if recording.rate >= WIDE_BAND_HZ else _NARROW_BAND_PESQ, **_MEASURES}
    for key, (label, decimals, explanation) in measures.items():
        old, new = scores.original[key], scores.denoised[key]
        cells = ["–" if value is None else _format_number(value, f"z.{decimals}f") for value in (old, new)]
        cells.append("–" if old is None or new is None else _format_number(new - old, f"+z.{decimals}f"))
        heading = f"<th scope=row>{label}<small>{explanation}</small></th>"
        rows.append(f"<tr>{heading}{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
        if problem := scores.denoised.problems.get(key) or scores.original.problems.get(key):
            notes.append(f"No {label.partition(',')[0]}: {problem}.")
    return (
        "<table id=scores><thead><tr><th>Score<th>Original<th>Denoised<th>Change</thead>"
        f"<tbody>{''.join(rows)}</tbody></table><p class=note>{escape(' '.join(notes))}</p>"
    )


def _render_figure_items(statistics: Statistics) -> str:
    """These figures need no clean signal. An undefined one is a dash."""
    tracks = statistics.tracks
    is_speech = tracks.speech_probability > MIN_SPEECH_PROBABILITY
    values = {
        "Noise level": _format_median(tracks.noise_level[tracks.noise_level > DIGITAL_SILENCE_DB], "dBFS"),
        "Speech above noise": _format_median(tracks.snr[is_speech], "dB"),
        "Pauses lowered by": _format_median(_measure_pause_attenuation(statistics), "dB"),
        "Time with speech": _format_median(np.array([100 * is_speech.mean()] if len(is_speech) else []), "%"),
    }
    return "".join(f"<div><dt>{label}</dt><dd>{value}</dd></div>" for label, value in values.items())


def _measure_pause_attenuation(statistics: Statistics) -> np.ndarray:
    """Return the attenuation in dB of each frame that is a pause and not digital silence."""
    tracks, (before, after) = statistics.tracks, statistics.powers
    if not len(tracks.time):
        return np.zeros(0)
    probability = np.interp(statistics.power_time, tracks.time, tracks.speech_probability)
    pauses = (probability < MAX_PAUSE_PROBABILITY) & (before > SILENCE_POWER)
    return 10 * np.log10(before[pauses] / np.maximum(after[pauses], SILENCE_POWER))


def _describe_channels(channels: range, file_channel_count: int) -> str:
    if len(channels) < file_channel_count:
        return f"channel {channels.stop} of {file_channel_count}"
    return {1: "mono", 2: "stereo"}.get(file_channel_count, f"{file_channel_count} channels")


def _format_duration(duration_s: float) -> str:
    return f"{duration_s:.1f} s" if duration_s < 120 else f"{duration_s / 60:.1f} min"


def _format_median(values: np.ndarray, unit: str) -> str:
    return f"{_format_number(round(np.median(values)), 'd')} <small>{unit}</small>" if len(values) else "–"


def _format_number(value: float, spec: str) -> str:
    return format(value, spec).replace("-", "−")
