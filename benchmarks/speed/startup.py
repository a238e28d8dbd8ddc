"""Whole processes, by the wall clock.

They run from a fresh install of this checkout, as a user's would: the benchmarks' own environment has SciPy, which
slows Numba's start.
"""

import os
import shutil
import subprocess
import time
import venv
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import soundfile

from benchmarks.speed.config import SpeedConfig
from benchmarks.speed.timing import time_job
from gainhmm.paper.markdown import format_markdown_table

CHECKOUT = Path(__file__).parents[2]


def _run_python(install: Path, *arguments: object, **environment: object) -> float:
    """Run the install's Python, and return the seconds that it took."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "PYTHON", "XDG_"))}
    variables |= {name: str(value) for name, value in environment.items()}
    command = [str(part) for part in (install / "bin/python", *arguments)]
    return time_job(
        partial(subprocess.run, command, env=variables, check=True, stdout=subprocess.DEVNULL), time.perf_counter
    )


def _time_file_jobs(directory: Path) -> dict[Path, int]:
    return {path: path.lstat().st_mtime_ns for path in directory.rglob("*")}


def _time_read_only_copy(install: Path, image: Path, arguments: list[object], rounds: int) -> float:
    shutil.copytree(install, image / "install", symlinks=True, copy_function=shutil.copy)  # with new file times
    (image / "home").mkdir()
    subprocess.run(["chmod", "-R", "a-w", image], check=True)
    before = _time_file_jobs(image)
    # Root can write whatever the permissions say, so Python is told not to, and the copy is checked afterwards.
    times = [_run_python(image / "install", "-B", *arguments, HOME=image / "home") for _ in range(rounds)]
    if _time_file_jobs(image) != before:
        raise RuntimeError("gainhmm wrote to the read-only copy, so these times are not those of a read-only install")
    return median(times)


def measure_startup(config: SpeedConfig) -> str:
    with TemporaryDirectory() as name:
        directory, install = Path(name), Path(name, "install")
        venv.create(install, symlinks=True, with_pip=True)
        _run_python(install, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", CHECKOUT)
        soundfile.write(directory / "in.wav", config.audio(16000, 5), 16000)
        denoise = ["-m", "gainhmm", "denoise", directory / "in.wav", "-o", directory / "out.wav", "--overwrite"]
        run = partial(_run_python, install, NUMBA_CACHE_DIR=directory / "empty-cache")
        times = {
            "`gainhmm --help`": median(run("-m", "gainhmm", "--help") for _ in range(config.rounds)),
            "A five-second WAV, the first time, with compiling": run(*denoise),
            "A five-second WAV, after that": median(run(*denoise) for _ in range(config.rounds)),
            "`gainhmm warmup`": _run_python(install, "-m", "gainhmm", "warmup"),
            "A five-second WAV, from a read-only copy of the warmed-up install": _time_read_only_copy(
                install, directory / "image", denoise, config.rounds
            ),
        }
    return format_markdown_table(["Whole process", "Seconds"], ([name, f"{time:.2f}"] for name, time in times.items()))
