"""Seconds of audio for each second of processor time."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gainhmm
from benchmarks.cache import CPU_TIMES, save_cached_result
from benchmarks.peers import PEERS
from benchmarks.peers.classical import convert_to_int16, create_webrtc_suppressor
from benchmarks.peers.peer import Peer, Process
from benchmarks.sets import Audio
from benchmarks.speed.config import SpeedConfig, format_real_time_factor, split_into_chunks
from benchmarks.speed.timing import Job, collect_medians, time_alternately, time_job
from gainhmm.engine.runtime.cache import PORTABLE_TARGET
from gainhmm.paper.markdown import format_markdown_table

ARRAY, FLOAT_CHUNKS, INT_CHUNKS = "array", "float32 chunks", "int16 chunks"
SLOW_SECONDS = 20  # of audio, where a minute would take too long


def _run_stream(start: Callable[[], Process], pieces: list[np.ndarray]) -> None:
    process = start()
    for piece in pieces:
        process(piece)


def _create_stream_jobs(start: Callable[[], Process], audio: Audio, rate: int) -> dict[str, Job]:
    return {
        FLOAT_CHUNKS: partial(_run_stream, start, split_into_chunks(audio, rate)),
        INT_CHUNKS: partial(_run_stream, start, split_into_chunks(convert_to_int16(audio), rate)),
    }


def _create_preset_jobs(audio: Audio, rate: int, **options: Any) -> dict[str, Job]:
    gainhmm.denoise(audio[:rate], rate, **options)  # loads the kernels and the tables for this rate
    return {
        ARRAY: partial(gainhmm.denoise, audio, rate, **options),
        **_create_stream_jobs(lambda: gainhmm.Denoiser(rate, **options).process, audio, rate),
    }


def _create_webrtc_jobs(audio: Audio, rate: int, rounds: int) -> dict[str, Job]:
    """It takes the array in whichever way is fastest: as floats or integers, whole or in slices."""
    start = partial(create_webrtc_suppressor, rate)
    ways = [
        partial(_run_stream, start, np.split(x, count)) for x in (audio, convert_to_int16(audio)) for count in (1, 60)
    ]
    times = time_alternately({way: way for way in ways}, rounds)
    return {ARRAY: min(ways, key=times.__getitem__), **_create_stream_jobs(start, audio, rate)}


def measure_against_webrtc(config: SpeedConfig) -> str:
    times: dict[tuple[str, int, str], float] = {}
    for rate in (16000, 48000):
        audio = config.audio(rate)
        systems = {"WebRTC": _create_webrtc_jobs(audio, rate, min(3, config.rounds))}
        for preset in config.presets:
            systems[f"`{preset}`"] = _create_preset_jobs(audio, rate, preset=preset)
            systems[f"`{preset}`, noise model"] = _create_preset_jobs(
                audio, rate, preset=preset, noise=config.noise_model
            )
        jobs = {(name, rate, way): systems[name][way] for way in systems["WebRTC"] for name in systems}
        times |= time_alternately(jobs, config.rounds)
    columns = [(rate, way) for name, rate, way in times if name == "WebRTC"]

    def cell(name: str, rate: int, way: str) -> str:
        time_s = times[name, rate, way]
        return f"**{times['WebRTC', rate, way] / time_s:.2f}** ({format_real_time_factor(time_s)})"

    return format_markdown_table(
        ["", *(f"{rate // 1000} kHz, {way}" for rate, way in columns)],
        ([name, *(cell(name, *column) for column in columns)] for name in systems),
    )


def measure_avx2_build(config: SpeedConfig) -> str:
    """The same with the portable build. Numba fixes its target on import, so that takes another process."""
    options = [
        "--data",
        str(config.data),
        "--rounds",
        str(config.rounds),
        *(f"--only={name}" for name in config.presets),
    ]
    command = [sys.executable, "-m", "benchmarks.speed", "webrtc", "--no-write", *options]
    printed = subprocess.check_output(command, env=os.environ | PORTABLE_TARGET, text=True)
    return "\n".join(line for line in printed.splitlines() if line.startswith("|"))


def measure_rates(config: SpeedConfig) -> str:
    rates, rows = (8000, 16000, 44100, 48000), []
    for preset in config.presets:
        jobs = {rate: _create_preset_jobs(config.audio(rate), rate, preset=preset) for rate in rates}
        for way in (ARRAY, FLOAT_CHUNKS):
            times = time_alternately({rate: jobs[rate][way] for rate in rates}, config.rounds)
            rows.append([f"`{preset}`, {way}", *map(format_real_time_factor, times.values())])
    return format_markdown_table(["", *(f"{rate / 1000:g} kHz" for rate in rates)], rows)


def measure_paper(config: SpeedConfig) -> str:
    model, rates = gainhmm.train_noise(config.noise, preset="paper"), (8000, 16000)
    jobs = {
        rate: _create_preset_jobs(config.audio(rate, SLOW_SECONDS), rate, preset="paper", noise=model)[ARRAY]
        for rate in rates
    }
    speeds = [format_real_time_factor(time, SLOW_SECONDS) for time in time_alternately(jobs, config.rounds).values()]
    return format_markdown_table(["", *(f"{rate // 1000} kHz" for rate in rates)], [["`paper`, array", *speeds]])


def _time_peer(peer: Peer, audio: Audio, rate: int) -> float:
    padded = peer.pad(audio, rate)
    with peer.start(rate) as process:  # loading a network is not counted
        return time_job(partial(process, padded))


def measure_peers(config: SpeedConfig) -> str:
    """Also keeps the times, for the plot."""
    rates = (16000, 48000)
    audio = {rate: config.audio(rate, SLOW_SECONDS) for rate in rates}
    timers: dict[tuple[str, int], Callable[[], float]] = {}
    for rate in rates:
        for preset in config.presets:
            timers[preset, rate] = partial(time_job, _create_preset_jobs(audio[rate], rate, preset=preset)[ARRAY])
    for peer in PEERS.values():
        for rate in [peer.rate] if peer.rate else rates:
            timers[peer.name, rate] = partial(_time_peer, peer, audio[rate], rate)
    cost: dict[str, dict[int, float]] = {}
    for (name, rate), time in collect_medians(timers, config.rounds).items():
        cost.setdefault(name, {})[rate] = time / SLOW_SECONDS
    save_cached_result(CPU_TIMES, cost)
    rows = (
        [
            name if name in PEERS else f"`{name}`",
            *(format_real_time_factor(its[rate], 1) if rate in its else "" for rate in rates),
        ]
        for name, its in cost.items()
    )
    return format_markdown_table(["", *(f"{rate // 1000} kHz" for rate in rates)], rows)
