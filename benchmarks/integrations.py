"""What the voice-agent adapters add to `Denoiser`'s CPU time, and how `gainhmm live` fares on a private sound server.

Run it from the repository's root, on an idle machine: python -m benchmarks.integrations RECORDING
"""

import asyncio
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import soxr
from livekit import rtc
from numpy.typing import NDArray

import gainhmm
from benchmarks import page
from gainhmm.audio_io import read_audio
from gainhmm.integrations.livekit import GainHmmProcessor
from gainhmm.integrations.pipecat import GainHmmFilter
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.presets import AGENT_ATTENUATION_DB, STREAM_PRESET
from tests.integrations import pulse

Pcm = NDArray[np.int16]
Timer = Callable[[list[Pcm], int, str], float]
ROUND_S = 10  # of audio


def time_denoiser(chunks: list[Pcm], rate: int, preset: str) -> float:
    denoiser = gainhmm.Denoiser(rate, preset=preset, max_attenuation_db=AGENT_ATTENUATION_DB)
    started = time.process_time()
    for chunk in chunks:
        denoiser.process(chunk)
    return time.process_time() - started


def time_pipecat(chunks: list[Pcm], rate: int, preset: str) -> float:
    async def run() -> float:
        audio_filter, frames = GainHmmFilter(preset=preset), [chunk.tobytes() for chunk in chunks]
        await audio_filter.start(rate)
        await audio_filter.filter(b"")  # creates its denoiser, which no timer counts
        started = time.process_time()
        for frame in frames:
            await audio_filter.filter(frame)
        return time.process_time() - started

    return asyncio.run(run())


def time_livekit(chunks: list[Pcm], rate: int, preset: str) -> float:
    processor = GainHmmProcessor(preset=preset)
    frames = [rtc.AudioFrame(bytearray(chunk), rate, 1, len(chunk)) for chunk in chunks]

    async def run() -> float:
        processor._process(rtc.AudioFrame.create(rate, 1, 0))  # creates its denoiser, which no timer counts
        started = time.process_time()
        for frame in frames:
            if processor.enabled:
                processor._process(frame)
        return time.process_time() - started

    return asyncio.run(run())


CASES: list[tuple[str, Timer, int, int]] = [  # with the rate, and a frame's milliseconds
    ("Pipecat, its default", time_pipecat, 16000, 20),
    ("Pipecat, telephone", time_pipecat, 8000, 20),
    ("LiveKit, an agent's default", time_livekit, 24000, 50),
    ("LiveKit, a bare stream's default", time_livekit, 48000, 10),
]


def read_pcm(recording: Path, rate: int, seconds: int) -> Pcm:
    """The recording's first channel, repeated to this length."""
    audio, file_rate = read_audio(recording)
    audio = np.resize(soxr.resample(audio[:, 0], file_rate, rate), seconds * rate)
    return (np.clip(audio, -1, 1) * 32767).astype(np.int16)


def measure_adapters(recording: Path, preset: str, rounds: int) -> str:
    """Rounds alternate between the two, so that a change in the machine's speed falls on both."""
    rows = []
    for name, timer, rate, frame_ms in CASES:
        chunks = list(read_pcm(recording, rate, ROUND_S).reshape(-1, rate * frame_ms // 1000))
        pairs = [(time_denoiser(chunks, rate, preset), timer(chunks, rate, preset)) for _ in range(rounds)]
        direct, adapted = np.median(pairs, axis=0) / len(chunks) * 1e6
        added = statistics.median(through / alone for alone, through in pairs) - 1
        rows.append([name, f"{frame_ms} ms at {rate // 1000} kHz", f"{direct:.1f}", f"{adapted:.1f}", f"{added:.0%}"])
    return format_markdown_table(["Adapter", "Frames", "`Denoiser`, µs a frame", "Through the adapter", "Added"], rows)


def measure_live_command(recording: Path, preset: str, seconds: int) -> str:
    """The delay is the lag between input and output, recorded on one clock, in each 2 s. A dropout would move it."""
    audio = read_pcm(recording, pulse.RATE, seconds)
    command = [*pulse.LIVE, "--preset", preset, "--rate", str(pulse.RATE), "--duration", str(seconds + 2)]
    with (
        pulse.start_private_server() as server,
        pulse.start_process(command, server, stderr=subprocess.PIPE, text=True) as live,
    ):
        first_line = live.stderr.readline()
        capture, playback = pulse.play_and_record(audio, server)
        summary = re.search(r"Ran for (\S+) s; dropouts: (\d+)", live.stderr.read())
    if not summary:
        raise click.ClickException(f"gainhmm live did not finish: {first_line}")
    window = 2 * pulse.RATE
    starts = range(0, len(audio) - window + 1, window)
    delays = [1000 * pulse.measure_lag(capture[i : i + window], playback[i : i + window]) / pulse.RATE for i in starts]
    denoiser_delay_ms = 1000 * gainhmm.Denoiser(pulse.RATE, preset=preset).latency / pulse.RATE
    header = ["`gainhmm live` ran for", "Dropouts", "Delay from end to end, median", "Range", "Of which the denoiser"]
    delay_range = f"{min(delays):.1f} to {max(delays):.1f} ms"
    return format_markdown_table(
        header,
        [[f"{summary[1]} s", summary[2], f"{np.median(delays):.0f} ms", delay_range, f"{denoiser_delay_ms:.0f} ms"]],
    )


@click.command(help=__doc__)
@click.argument("recording", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--preset", type=click.Choice(list(gainhmm.PRESETS)), default=STREAM_PRESET, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=101, show_default=True, help="Timings of each adapter.")
@click.option("--seconds", type=click.IntRange(2), default=60, show_default=True, help="Of live audio.")
def main(recording: Path, preset: str, rounds: int, seconds: int) -> None:
    page.publish("adapters", measure_adapters(recording, preset, rounds), write=preset == STREAM_PRESET)
    if not pulse.is_available():
        raise click.ClickException("the live run needs pulseaudio, libportaudio2 and libasound2-plugins")
    page.publish("microphone", measure_live_command(recording, preset, seconds), write=preset == STREAM_PRESET)


if __name__ == "__main__":
    main()
