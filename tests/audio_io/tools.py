"""Making and inspecting files with ffmpeg, ffprobe and sox, for the tests of everything that touches files."""

import json
import os
import re
import resource
import shutil
import struct
import subprocess
import threading
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import soundfile

from gainhmm.audio_io.formats import FORMATS, get_format_name
from gainhmm.audio_io.rewriting import rewrite

ROUTES = ("path", "pipe")
VIDEO = ("-f", "lavfi", "-i", "testsrc=size=32x32:rate=10:duration=1")


def run(*command, stdin=None):
    done = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def ffmpeg(*arguments, stdin=None):
    return run("ffmpeg", "-v", "error", "-y", *arguments, stdin=stdin)


def probe(path):
    sections = ("-show_streams", "-show_format", "-show_chapters")
    return json.loads(run("ffprobe", "-v", "error", *sections, "-of", "json", path).decode(errors="replace"))


def tags(info):
    """The file's and its first stream's tags together, with names in lower case."""
    both = info["streams"][0].get("tags", {}) | info["format"].get("tags", {})
    return {name.lower(): value for name, value in both.items()}


def decode(path, channels=1, track=0):
    """Return what ffmpeg decodes, as float64 (frames, channels)."""
    return np.frombuffer(ffmpeg("-i", path, "-map", f"0:a:{track}", "-f", "f64le", "-")).reshape(-1, channels)


def measure_ebur128(path, track=0):
    """Return ffmpeg's integrated loudness in LUFS, and its true peak in dB."""
    command = ["ffmpeg", "-nostats", "-i", path, "-map", f"0:a:{track}", "-af", "ebur128=peak=true", "-f", "null", "-"]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr.rpartition("Summary")[2]
    return tuple(float(re.search(rf"{name}: +(\S+)", summary)[1]) for name in ("I", "Peak"))


@contextmanager
def limit_file_size(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def noisy_tones(frames, rate=16_000, channels=1, seed=0):
    """Bursts of harmonics in noise, which never repeat, so that a time shift shows."""
    rng = np.random.default_rng(seed)
    time = np.arange(frames)[:, None] / rate
    phase = 2 * np.pi * (rng.uniform(110, 220, channels) * time + 40 * time**2)
    voice = sum(np.sin(k * phase) / k for k in range(1, 8)) * np.maximum(np.sin(2 * np.pi * 2.3 * time), 0)
    return 0.2 * voice + 0.03 * rng.standard_normal((frames, channels))


def write_wav(path, frames=8001, rate=16_000, channels=1, seed=0, subtype="PCM_16"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, noisy_tones(frames, rate, channels, seed), rate, subtype, format="WAV")
    return path


def lag(reference, other):
    """Return the delay of the first channel of `other`, in frames."""
    size = 2 * max(len(reference), len(other))
    product = np.fft.rfft(other[:, 0], size) * np.fft.rfft(reference[:, 0], size).conj()
    return (int(np.argmax(np.fft.irfft(product))) + size // 2) % size - size // 2


def snr_db(reference, other):
    return 10 * np.log10(np.sum(reference**2, axis=0) / (np.sum((reference - other) ** 2, axis=0) + 1e-30))


class Scale:
    """A filter that multiplies by `factor`."""

    def __init__(self, factor):
        self.factor = factor

    def process(self, block):
        self.empty = block[:0]
        return block * self.factor

    def flush(self):
        return self.empty


@contextmanager
def open_fifo(source):
    """Yield the path of a named pipe that delivers the file `source`."""
    path = source.with_name(f"{source.name}.fifo")

    def write():
        with suppress(BrokenPipeError), path.open("wb") as pipe, source.open("rb") as file:
            shutil.copyfileobj(file, pipe)

    os.mkfifo(path)
    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    try:
        yield path
    finally:
        thread.join(60)
        path.unlink()


def copy(source, target, *, factor=1, tracks=None, route="path", **options):
    """Rewrite a file with its audio scaled, and return the warnings. The `route` is "path" or "pipe"."""
    format = FORMATS[get_format_name(target.suffix)]
    with open_fifo(source) if route == "pipe" else nullcontext(source) as path:
        return rewrite(
            path, target, format, lambda *_: Scale(factor), tracks=tracks, progress=lambda _: None, **options
        )


def read_samples(path):
    """Return what libsndfile reads, as float64 (frames, channels)."""
    return soundfile.read(path, always_2d=True)[0]


def make_chunk(chunk_id, body):
    return chunk_id + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)
