"""What files cost beside arrays, in time and memory. A run at full scale writes docs/benchmarks.md.

Run it from the repository's root, on an idle machine with two cores or more: python -m benchmarks.files RECORDING
The recording is looped to each length. Training needs clean speech: give it with --speech.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

import gainhmm
from benchmarks.page import publish
from gainhmm.audio_io import read_audio
from gainhmm.paper.markdown import format_markdown_table

Pcm = NDArray[np.int16]
Row = tuple[str, str, str]  # what is measured, the preset, and the result

PARTS = ("speed", "memory")
WAV_S = 600
WAV_FORMATS = ((16_000, 1), (48_000, 2))  # rate and channels
CLIP_COUNT, CLIP_S = 1000, 3
SHORT_S, LONG_S = 18 * 60, 3 * 3600
TRAINING_S, TRAINING_FILE_S = 10 * 3600, 60
COMMAND = (sys.executable, "-m", "gainhmm")

# A child's peak memory counts that of the process that started it, so a small process starts it.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def loop_recording(recording: Path, seconds: float, rate: int, channels: int = 1) -> Pcm:
    audio, source_rate = read_audio(recording)
    pcm = (soxr.resample(audio[:, 0], source_rate, rate).clip(-1, 1) * 32767).astype(np.int16)
    return np.stack([np.resize(np.roll(pcm, k * rate), round(seconds * rate)) for k in range(channels)], axis=1)


def measure_median_seconds(rounds: int, *tasks: Callable[[], object], between: Callable[[], None]) -> list[float]:
    """Each task's wall time. They take turns, after one round that is not counted."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(rounds + 1):
        for task, task_times in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            task_times.append(time.perf_counter() - start)
            between()
    return [statistics.median(task_times[1:]) for task_times in times]


def make_directory_cleaner(directory: Path) -> Callable[[], None]:
    def remove_files() -> None:
        for path in list(directory.glob("*")):
            path.unlink()

    return remove_files


def measure_wav_speed(
    recording: Path, directory: Path, options: dict, rate: int, channels: int, scale: float, rounds: int
) -> Row:
    audio = loop_recording(recording, WAV_S * scale, rate, channels)
    soundfile.write(directory / "in.wav", audio, rate)
    array, file = measure_median_seconds(
        rounds,
        lambda: gainhmm.denoise(audio, rate, **options),
        lambda: gainhmm.denoise_file(directory / "in.wav", directory / "out/out.wav", **options),
        between=make_directory_cleaner(directory / "out"),
    )
    description = f"WAV to WAV against the array, {len(audio) / rate:g} s at {rate // 1000} kHz × {channels}"
    return description, options["preset"], f"{file / array:.2f} times as long ({file:.2f} s)"


def measure_clip_speed(
    recording: Path, directory: Path, options: dict, rate: int, scale: float, rounds: int
) -> Iterator[Row]:
    count = max(round(CLIP_COUNT * scale), 2)
    audio = loop_recording(recording, count * CLIP_S, rate)
    soundfile.write(directory / "whole.wav", audio, rate)
    (directory / "clips").mkdir(exist_ok=True)
    for number, clip in enumerate(np.split(audio, count)):
        soundfile.write(directory / f"clips/{number}.wav", clip, rate)

    def run_batch(jobs: int) -> None:
        if not all(
            result.ok for result in gainhmm.denoise_files(directory / "clips", directory / "out", jobs=jobs, **options)
        ):
            raise click.ClickException("a clip failed")

    whole, one, two = measure_median_seconds(
        rounds,
        lambda: gainhmm.denoise_file(directory / "whole.wav", directory / "out/whole.wav", **options),
        lambda: run_batch(1),
        lambda: run_batch(2),
        between=make_directory_cleaner(directory / "out"),
    )
    description, preset = f"{count:,} clips of {CLIP_S} s at {rate // 1000} kHz", options["preset"]
    yield (
        f"{description} against one file, one job",
        preset,
        f"{whole / one:.0%} of its speed ({one:.2f} s)",
    )
    yield f"{description}, two jobs against one", preset, f"{one / two:.2f} times as fast ({two:.2f} s)"


def measure_peak_megabytes(arguments: Iterable[object], stdin: Iterable[bytes] = ()) -> float:
    command = [sys.executable, "-c", PEAK_OF_CHILD, *COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        process.stdin.writelines(stdin)
        peak, _ = process.communicate()
    if process.returncode:
        raise click.ClickException(f"gainhmm {' '.join(command[6:])} failed")
    return int(peak) / 1e6


def generate_unsized_wav(loop: Pcm, rate: int, seconds: int) -> Iterator[bytes]:
    """A WAV of unknown length, as a recorder writes it to a pipe, so that hours never touch the disk."""
    with TemporaryDirectory() as directory:
        soundfile.write(Path(directory, "empty.wav"), loop[:0], rate)
        header = Path(directory, "empty.wav").read_bytes()
    yield header[:4] + b"\xff" * 4 + header[8:-4] + b"\xff" * 4
    yield from (second.tobytes() for second in islice(cycle(np.split(loop, len(loop) // rate)), seconds))


def measure_stream_memory(recording: Path, options: dict, scale: float) -> Row:
    audio = loop_recording(recording, 60, 48_000, 2)
    arguments = ["denoise", "-", "-o", "-", *(f"--{name}={value}" for name, value in options.items())]
    lengths = [max(round(seconds * scale), 1) for seconds in (SHORT_S, LONG_S)]
    # The first, of one second, compiles whatever is not cached yet.
    _, short, long = (
        measure_peak_megabytes(arguments, generate_unsized_wav(audio, 48_000, seconds)) for seconds in (1, *lengths)
    )
    description = (
        f"Peak memory, {lengths[1] / 60:g} min of 48 kHz stereo against {lengths[0] / 60:g} min, through pipes"
    )
    return description, options["preset"], f"{long:.0f} MB ({long / short - 1:+.1%})"


def measure_training_memory(speech: Path, directory: Path, scale: float) -> Row:
    """The corpus is one file under many names, so that it takes no space."""
    count = max(round(TRAINING_S * scale / TRAINING_FILE_S), 1)
    soundfile.write(directory / "speech.wav", loop_recording(speech, TRAINING_FILE_S, 16_000), 16_000)
    (directory / "corpus").mkdir()
    for number in range(count):
        os.link(directory / "speech.wav", directory / f"corpus/{number}.wav")
    start = time.perf_counter()
    peak = measure_peak_megabytes(["train", "speech", directory / "corpus", "-o", directory / "model.npz"])
    description = f"Peak memory, training on {count * TRAINING_FILE_S / 3600:.3g} h of speech"
    return description, "fast", f"{peak:.0f} MB ({time.perf_counter() - start:.0f} s)"


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("recording", type=_FILE)
@click.option("--speech", type=_FILE, help="Clean speech to train on.  [default: the recording]")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="May be repeated.")
@click.option("--preset", "presets", type=click.Choice(list(gainhmm.PRESETS)), multiple=True, help="May be repeated.")
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every length and count."
)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Timings to take the median of.")
def main(
    recording: Path, speech: Path | None, parts: tuple[str, ...], presets: tuple[str, ...], scale: float, rounds: int
) -> None:
    selected_presets = presets or [preset for preset in gainhmm.PRESETS if preset != "paper"]
    option_sets = [
        {"preset": preset} | ({"noise": recording} if preset == "paper" else {}) for preset in selected_presets
    ]
    for part in parts:
        rows: list[Row] = []
        with TemporaryDirectory() as name:
            directory = Path(name)
            if part == "speed":
                for options in option_sets:
                    rows += [
                        measure_wav_speed(recording, directory, options, *wav_format, scale, rounds)
                        for wav_format in WAV_FORMATS
                    ]
                    rows += measure_clip_speed(recording, directory, options, 16_000, scale, rounds)
            else:
                rows += [measure_stream_memory(recording, options, scale) for options in option_sets]
                rows.append(measure_training_memory(speech or recording, directory, scale))
        text = format_markdown_table(("What", "Preset", "Measured"), rows)
        publish(f"files-{part}", text, write=scale == 1 and not presets)


if __name__ == "__main__":
    main()
