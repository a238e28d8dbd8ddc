"""python -m benchmarks.features [FEATURE]...: each feature from Python and as a command, at three sizes."""

import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import numpy as np
import soundfile

import gainhmm
from benchmarks import page, sets
from benchmarks.files import COMMAND
from benchmarks.options import data_option
from benchmarks.speed.timing import pin_to_cores, time_job
from gainhmm.evaluation import score_files
from gainhmm.evaluation.report import write_report
from gainhmm.paper.markdown import format_markdown_table

RATE = 16000
SIZES = {"3 s": (1, 3), "1 hour": (1, 3600), "1,000 clips of 3 s": (1000, 3)}  # the file count, and seconds in each


class Paths(NamedTuple):
    """Files, or directories of them."""

    noisy: Path
    clean: Path
    output: Path  # without an extension


class Feature(NamedTuple):
    call_function: Callable[[Paths], object]
    get_arguments: Callable[[Paths], list[object]]
    takes_directory: bool = True


def _create_denoising_feature(flags: list[str], **options: object) -> Feature:
    def denoise(paths: Paths) -> object:
        if paths.noisy.is_dir():
            return gainhmm.denoise_files(paths.noisy, paths.output, **options)
        return gainhmm.denoise_file(paths.noisy, paths.output.with_suffix(".wav"), **options)

    return Feature(denoise, lambda x: ["denoise", x.noisy, "-o", x.output.with_suffix(x.noisy.suffix), *flags])


FEATURES = {
    "denoise": _create_denoising_feature([]),
    "--leveler": _create_denoising_feature(["--leveler"], leveler=True),
    "--loudness": _create_denoising_feature(["--loudness=-16"], loudness_lufs=-16),
    "analyze": Feature(lambda x: gainhmm.analyze_files(x.noisy), lambda x: ["analyze", x.noisy]),
    "report": Feature(
        lambda x: write_report(x.noisy, x.output.with_suffix(".html")),
        lambda x: ["report", x.noisy, "-o", x.output.with_suffix(".html")],
        takes_directory=False,
    ),
    "score": Feature(lambda x: list(score_files(x.clean, x.noisy)), lambda x: ["score", x.clean, x.noisy]),
    "train noise": Feature(
        lambda x: gainhmm.train_noise(x.noisy), lambda x: ["train", "noise", x.noisy, "-o", x.output]
    ),
    "train speech": Feature(
        lambda x: gainhmm.train_speech(x.clean), lambda x: ["train", "speech", x.clean, "-o", x.output]
    ),
}


def write_inputs(data: Path, directory: Path, file_count: int, duration_s: int) -> Paths:
    """Write the set `words` end to end, looped."""
    cases, suffix = sets.load_set(data, "words"), ".wav" * (file_count == 1)
    paths = Paths(directory / f"noisy{suffix}", directory / f"clean{suffix}", directory / "outputs/output")
    for path, name in ((paths.noisy, "noisy"), (paths.clean, "clean")):
        audio = np.resize(np.concatenate([getattr(case, name) for case in cases]), (file_count, duration_s * RATE))
        if file_count > 1:
            path.mkdir()
        for index, clip in enumerate(audio):
            soundfile.write(path / f"{index}.wav" if file_count > 1 else path, clip, RATE)
    return paths


def time_feature(feature: Feature, paths: Paths, round_count: int) -> str:
    """Return the shortest wall time from Python, and as a command."""
    if paths.noisy.is_dir() and not feature.takes_directory:
        return ""
    command = [*COMMAND, *map(str, feature.get_arguments(paths))]

    def time_once(job: Callable[[], object]) -> float:
        paths.output.parent.mkdir()
        duration_s = time_job(job, time.perf_counter)
        shutil.rmtree(paths.output.parent)
        return duration_s

    jobs = partial(feature.call_function, paths), partial(subprocess.run, command, capture_output=True, check=True)
    return " / ".join(f"{min(time_once(job) for _ in range(round_count)):.3g}" for job in jobs)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FEATURES)))
@data_option
def main(names: tuple[str, ...], data: Path) -> None:
    rows = {name: [f"`{name}`"] for name in names or FEATURES}
    for file_count, duration_s in SIZES.values():
        with TemporaryDirectory() as directory, pin_to_cores(1):
            paths = write_inputs(data, Path(directory), file_count, duration_s)
            for name, row in rows.items():
                row.append(time_feature(FEATURES[name], paths, 3 if file_count * duration_s < 10 else 1))
                print(*row, flush=True)
    page.publish("features", format_markdown_table(["", *SIZES], rows.values()), write=not names)


if __name__ == "__main__":
    main()
