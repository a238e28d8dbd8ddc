"""python -m benchmarks.background_speech: `suppress_background_speech`, beside Hush."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy import signal

import gainhmm
from benchmarks import page, sets
from benchmarks.options import data_option
from benchmarks.peers.neural import HUSH
from benchmarks.sets import Audio
from benchmarks.systems import OURS, PresetSystem, System
from gainhmm.paper.markdown import format_markdown_table

RATE = 16000
DISTANCES_DB = (15, 20)  # of the background speaker, under the caller
_TURN_LENGTH = 6 * RATE
_RETURN_GAIN = 10 ** (-8 / 20)
_LEVEL, _NOISE_LEVEL = 0.05, 0.0005
_FIRST_TURN, _SILENCE, _SECOND_TURN = (slice(i * _TURN_LENGTH, (i + 1) * _TURN_LENGTH) for i in range(3))


class Scene(NamedTuple):
    caller: Audio
    noisy: Audio


class Changes(NamedTuple):
    """In dB."""

    background: float  # of the output's level against the input's, while the caller is silent
    caller: float  # of the output's level against the caller's, in the first turn
    quieter_caller: float


def make_scenes(data: Path, distance_db: float) -> Iterator[Scene]:
    """For each room: the caller speaks, is silent, and returns quieter, while another speaker goes on in the room."""
    paths = sorted((data / "speech/test").glob("*.flac"))
    speakers = [list(group) for _, group in groupby(paths, lambda path: path.name.split("-")[0])]

    def read_speaker(index: int) -> Audio:
        speech = np.concatenate([sets.resample(*sets.read_mono(path), RATE) for path in speakers[index]])
        return np.resize(speech, 3 * _TURN_LENGTH)

    for index, room_path in enumerate(sorted((data / "rooms").iterdir())):
        speech, caller = read_speaker(2 * index), np.zeros(3 * _TURN_LENGTH, np.float32)
        for turn, source, gain in ((_FIRST_TURN, _FIRST_TURN, 1), (_SECOND_TURN, _SILENCE, _RETURN_GAIN)):
            faded = speech[source] * signal.windows.tukey(_TURN_LENGTH, 0.01)
            caller[turn] = gain * _LEVEL * faded / faded.std()
        response = sets.resample(*sets.read_mono(room_path), RATE)[: 2 * RATE]
        background = signal.fftconvolve(read_speaker(2 * index + 1), response)[: len(caller)]
        background *= _LEVEL * 10 ** (-distance_db / 20) / background.std()
        noise = _NOISE_LEVEL * np.random.default_rng(index).standard_normal(len(caller))
        yield Scene(caller, (caller + background + noise).astype(np.float32))


def measure_changes(system: System, scene: Scene) -> Changes:
    output = system.denoise(sets.Case("scene", scene.noisy, RATE))
    pairs = (scene.noisy, _SILENCE), (scene.caller, _FIRST_TURN), (scene.caller, _SECOND_TURN)
    return Changes(*(20 * np.log10(output[part].std() / reference[part].std()) for reference, part in pairs))


def create_system(preset: str) -> PresetSystem:
    return PresetSystem(preset, gainhmm.PRESETS[preset], suppress_background_speech=True)


@click.command()
@data_option
def main(data: Path) -> None:
    systems = {f"`{name}`": create_system(name) for name in ("live", "best")}
    scenes, rows = {distance_db: list(make_scenes(data, distance_db)) for distance_db in DISTANCES_DB}, []
    for name, system in (systems | {"Hush": HUSH, "`live` without the option": OURS["live"]}).items():
        changes = np.array([[measure_changes(system, scene) for scene in each] for each in scenes.values()])
        backgrounds = (f"{-each.mean():.0f} ({-each.max():.0f})" for each in changes[..., 0])
        callers = (f"{-each.mean():.1f} ({-each.min():.1f})" for each in (changes[..., 1], changes[..., 2]))
        rows.append([name, *backgrounds, *callers])
    header = ["", *(f"Speaker {each} dB down" for each in DISTANCES_DB), "Caller", "Caller, 8 dB quieter"]
    page.publish("background-speech", format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
