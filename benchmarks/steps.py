"""python -m benchmarks.steps: what an editor's steps and the codecs add to `best`, on two cores."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import soundfile

import gainhmm
from benchmarks import page, sets
from benchmarks.options import data_option
from benchmarks.speed.timing import pin_to_cores
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.presets import replace_engine

_DURATION_S = 120
_ROUND_COUNT = 3
_BARE_OPTIONS = {"preset": replace_engine(gainhmm.PRESETS["best"], cancel_tones=False), "preserve_music": False}
_VIDEO_ARGUMENTS = ["-f", "lavfi", "-i", f"testsrc=d={_DURATION_S}:s=160x120:r=10"]


def measure_ratios(job: Callable[[], object], baseline: Callable[[], object]) -> list[str]:
    """Return the wall time and the processor time of `job` over those of `baseline`, each the best of its runs."""

    def time_run(run: Callable[[], object]) -> np.ndarray:
        start = np.array([time.perf_counter(), time.process_time()])
        run()
        return np.array([time.perf_counter(), time.process_time()]) - start

    job_times, baseline_times = np.min([[time_run(job), time_run(baseline)] for _ in range(_ROUND_COUNT)], axis=0)
    return [f"{ratio:.2f}" for ratio in job_times / baseline_times]


@click.command()
@data_option
def main(data: Path) -> None:
    speech, rows = np.concatenate([case.noisy for case in sets.load_set(data, "mixtures")])[: _DURATION_S * 16000], []
    with TemporaryDirectory() as name, pin_to_cores(2):

        def denoise(source: Path, **options: object) -> None:
            gainhmm.denoise_file(source, source.with_stem("output"), overwrite=True, **options)

        wav_path = Path(name, "input.wav")
        for rate, channel_count in ((16000, 1), (48000, 2)):
            soundfile.write(wav_path, np.stack([sets.resample(speech, 16000, rate)] * channel_count, 1), rate)
            for steps, options in {
                "Music and tones": {},
                "Those, leveler, loudness": {"leveler": True, "loudness_lufs": -16},
            }.items():
                ratios = measure_ratios(
                    partial(denoise, wav_path, **options), partial(denoise, wav_path, **_BARE_OPTIONS)
                )
                rows.append([f"{steps}, {rate // 1000} kHz × {channel_count}", "`best` without them", *ratios])
        for kind, extension in {"MP3": ".mp3", "Opus": ".opus", "Video with AAC": ".mp4"}.items():
            path = wav_path.with_suffix(extension)
            subprocess.run(
                ["ffmpeg", "-v", "error", "-i", wav_path, *_VIDEO_ARGUMENTS * (extension == ".mp4"), path], check=True
            )
            ratios = measure_ratios(partial(denoise, path), partial(denoise, wav_path))
            rows.append([f"{kind} in and out, 48 kHz × 2", "WAV", *ratios])
    page.publish("steps", format_markdown_table(["Job", "Against", "Wall time", "Processor time"], rows))


if __name__ == "__main__":
    main()
