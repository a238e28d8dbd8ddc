"""python -m benchmarks.activity: voice activity detection beside Silero VAD, and the error of the estimated SNR."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy import ndimage, stats

import gainhmm
from benchmarks import page, sets
from benchmarks.options import data_option
from benchmarks.peers.neural import load_session
from benchmarks.peers.peer import locate_package_file
from benchmarks.sets import Audio
from gainhmm.paper.markdown import format_markdown_table

RATE, HOP = 16000, 256
Detector = Callable[[Audio], np.ndarray]  # gives a probability for each frame; frame n is centered at n hops
LabelledClip = tuple[Audio, np.ndarray]
_ACTIVE_RANGE_DB = 30  # a frame of the reference within this of its loudest is speech
_MAX_GAP_FRAMES = 13  # and so is a shorter pause, 0.2 s


def detect_with_preset(preset: str, audio: Audio) -> np.ndarray:
    return gainhmm.track(audio, RATE, preset=preset).speech_probability


def detect_with_silero(audio: Audio) -> np.ndarray:
    """Its ONNX model takes 512 samples after 64 of context."""
    session = load_session(locate_package_file("silero-vad", "silero_vad/data/silero_vad.onnx"))
    padded, state, probabilities = np.pad(audio, (64, 512)), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(audio), 512):
        output, state = session.run(
            None, {"input": padded[None, start : start + 576], "state": state, "sr": np.array(RATE)}
        )
        probabilities.append(output.item())
    return np.interp(np.arange(len(audio) // HOP), 2 * np.arange(len(probabilities)) + 1, probabilities)


def label_by_level(case: sets.Case) -> LabelledClip:
    power = ndimage.uniform_filter1d(np.square(case.clean), 2 * HOP)[::HOP][: len(case.noisy) // HOP]
    is_active = power > power.max() * 10 ** (-_ACTIVE_RANGE_DB / 10)
    return case.noisy, ndimage.minimum_filter1d(ndimage.maximum_filter1d(is_active, _MAX_GAP_FRAMES), _MAX_GAP_FRAMES)


def read_labelled_clip(path: Path) -> LabelledClip:
    """Beside the audio is a `.scv` file: its name, and then the start, the end and the label of each segment."""
    audio = sets.resample(*sets.read_mono(path), RATE)
    _, ends_s, labels = np.array(path.with_suffix(".scv").read_text().split(",")[1:], float).reshape(-1, 3).T
    return audio, labels[np.searchsorted(ends_s[:-1], np.arange(len(audio) // HOP) * HOP / RATE)] > 0


def compute_auc(detect: Detector, clips: list[LabelledClip]) -> float:
    """Return the area under the ROC curve over all frames, from the Mann-Whitney statistic."""
    scores, labels = np.concatenate([detect(audio) for audio, _ in clips]), np.concatenate([x for _, x in clips])
    return stats.mannwhitneyu(scores[labels], scores[~labels]).statistic / (labels.sum() * (~labels).sum())


def measure_snr_error_db(case: sets.Case) -> float:
    actual_db = 10 * np.log10(np.mean(np.square(case.clean)) / np.mean(np.square(case.noisy - case.clean)))
    return gainhmm.analyze_audio(case.noisy, case.rate).snr_db - actual_db


@click.command()
@click.argument("labelled", type=click.Path(exists=True, path_type=Path))
@data_option
def main(labelled: Path, data: Path) -> None:
    """LABELLED is the directory `testset` of a clone of TEN-framework/ten-vad."""
    test_sets = [list(map(label_by_level, sets.load_set(data, name))) for name in ("mixtures", "rooms")]
    test_sets.append(list(map(read_labelled_clip, sorted(labelled.glob("*.wav")))))
    noises = [sets.resample(*sets.read_mono(path), RATE)[: 60 * RATE] for path in sorted(data.glob("noise/test/*"))]
    detectors = {f"`{name}`": partial(detect_with_preset, name) for name in ("fast", "live")}
    rows = []
    for name, detect in (detectors | {"Silero VAD": detect_with_silero}).items():
        areas = [f"{compute_auc(detect, clips):.3f}" for clips in test_sets]
        start_s = time.process_time()
        false_alarms = np.concatenate([detect(noise) > 0.5 for noise in noises])
        speed = sum(map(len, noises)) / RATE / (time.process_time() - start_s)
        rows.append([name, *areas, f"{false_alarms.mean():.1%}", f"{speed:,.0f}"])
    header = ["", "mixtures", "rooms", "Labelled recordings", "Noise called speech", "Times real time"]
    errors_db = np.array([measure_snr_error_db(case) for case in sets.load_set(data, "mixtures")])
    summary = f"On `mixtures`, `snr_db` has a mean absolute error of {np.abs(errors_db).mean():.2f} dB"
    page.publish(
        "activity", f"{format_markdown_table(header, rows)}\n\n{summary}, and a bias of {errors_db.mean():+.2f} dB."
    )


if __name__ == "__main__":
    main()
