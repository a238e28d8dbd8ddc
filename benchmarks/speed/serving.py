"""What matters to a server: short clips, many streams, threads and training. All at 16 kHz."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import gainhmm
from benchmarks.peers.classical import convert_to_int16
from benchmarks.sets import Audio
from benchmarks.speed.config import CHUNK_S, SECONDS, SpeedConfig, split_into_chunks
from benchmarks.speed.timing import CORES, collect_medians, pin_to_cores, time_alternately, time_job
from gainhmm.paper.markdown import format_markdown_table

RATE = 16000
STREAMS = 100  # served in turn, so that each finds its state gone from the nearest caches
STREAM_S = 10
ARRAYS_PER_THREAD = 4


def _measure_short_clips(audio: Audio, preset: str, rounds: int) -> dict[str, str]:
    denoise, clips = partial(gainhmm.denoise, rate=RATE, preset=preset), np.split(audio, SECONDS)
    times = time_alternately(
        {"long": partial(denoise, audio), "short": lambda: [denoise(clip) for clip in clips]}, rounds
    )
    return {"Speed on one-second clips, against a long array": f"{times['long'] / times['short']:.0%}"}


def _measure_threads(audio: Audio, preset: str, rounds: int) -> dict[str, str]:
    def work(threads: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(gainhmm.denoise, rate=RATE, preset=preset), [audio] * ARRAYS_PER_THREAD * threads))

    with pin_to_cores(2):
        times = collect_medians({n: partial(time_job, partial(work, n), time.perf_counter) for n in (1, 2)}, rounds)
    gain = f"{2 * times[1] / times[2]:.2f}" if len(CORES) > 1 else "needs two cores"
    return {"Throughput of two threads, against one": gain}


def _measure_streams(audio: Audio, preset: str, rounds: int) -> dict[str, str]:
    make = partial(gainhmm.Denoiser, RATE, preset=preset)
    making = time_alternately({"make": make}, STREAMS * rounds)["make"]
    streams, pieces, times = [make() for _ in range(STREAMS)], split_into_chunks(convert_to_int16(audio), RATE), []
    for step in range(round(STREAM_S / CHUNK_S)):
        for index, stream in enumerate(streams):
            piece = pieces[(step + index * len(pieces) // STREAMS) % len(pieces)]  # each is at its own place
            start = time.perf_counter()
            stream.process(piece)
            times.append(time.perf_counter() - start)
    return {
        "Making a `Denoiser`": f"{making * 1e6:,.0f} µs",
        "State of a mono stream": f"{streams[0].state_bytes / 1e3:,.0f} kB",
        "Live streams that fill one core": f"{CHUNK_S / np.mean(times):,.0f}",
        "Time of a 20 ms chunk, median": f"{np.median(times) * 1e6:,.0f} µs",
        "Time of a 20 ms chunk, 99.9th percentile": f"{np.percentile(times, 99.9) * 1e6:,.0f} µs",
    }


def _measure_training(config: SpeedConfig, preset: str) -> dict[str, str]:
    times = time_alternately({"train": partial(gainhmm.train_noise, config.noise, preset=preset)}, config.rounds)
    return {"Training on a minute of noise": f"{times['train']:.2f} s"}


def measure_serving(config: SpeedConfig) -> str:
    audio, columns = config.audio(RATE), []
    for preset in config.presets:
        gainhmm.denoise(audio[:RATE], RATE, preset=preset)  # loads the kernels
        figures: dict[str, str] = {}
        for measure in (_measure_short_clips, _measure_threads, _measure_streams):
            figures |= measure(audio, preset, config.rounds)
        columns.append(figures | _measure_training(config, preset))
    return format_markdown_table(
        ["", *(f"`{preset}`" for preset in config.presets)],
        ([row, *(column[row] for column in columns)] for row in columns[0]),
    )
