"""python -m benchmarks.music [FILE]...: how much music `best` preserves, and what else it takes for music."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

import gainhmm
from benchmarks import page, sets
from benchmarks.options import data_option
from benchmarks.sets import Audio
from gainhmm.files.music_segments import MusicRecorder
from gainhmm.paper.markdown import format_markdown_table

RATE = 16000
INTRO_LENGTH = 10 * RATE
MIN_SI_SDR_DB = 25.0
_LEVEL = 0.05
_MAX_INTRO_COUNT = 6  # for each piece
_NOISE_S = 60
_SPEECH_SETS = ("mixtures", "voicebank", "noizeus", "fullband", "rooms", "words")


def find_music(audio: Audio, rate: int) -> list[tuple[float, float]]:
    segments: list[tuple[float, float]] = []
    recorder = MusicRecorder(gainhmm.Denoiser(rate, preset="best"), segments)
    recorder.process(audio)
    recorder.flush()
    return segments


def read_audio(path: Path) -> Audio:
    audio = sets.resample(*sets.read_mono(path), RATE)
    return audio * np.float32(_LEVEL / audio.std())


def split_into_intros(music: Audio) -> Iterator[Audio]:
    """Yield consecutive excerpts from the start of the piece, or the whole piece if it is shorter than one."""
    for start in range(0, max(len(music) - INTRO_LENGTH, 1), INTRO_LENGTH)[:_MAX_INTRO_COUNT]:
        intro = music[start : start + INTRO_LENGTH]
        yield intro * np.float32(_LEVEL / intro.std())


def measure_intro(data: Path, intro: Audio) -> tuple[float, float]:
    """Return the intro's SI-SDR, and the attenuation of the noise in a pause of the speech after it, both in dB."""
    first, second = map(read_audio, sorted((data / "speech/test").glob("*.flac"))[:2])
    speech = np.concatenate([first, np.zeros(2 * RATE, np.float32), second])
    noisy = np.concatenate([intro, speech + 0.2 * np.resize(read_audio(data / "noise/test/highway.mp3"), len(speech))])
    output = gainhmm.denoise(noisy, RATE)
    passed, pause = (
        output[: len(intro)].astype(float),
        slice(len(intro) + len(first), len(intro) + len(first) + 2 * RATE),
    )
    projection = intro * (passed @ intro) / (intro.astype(float) @ intro)
    si_sdr_db = 20 * np.log10(projection.std() / max((passed - projection).std(), 1e-6 * _LEVEL))
    return si_sdr_db, 20 * np.log10(noisy[pause].std() / output[pause].std())


def _format_false_alarms(data: Path) -> str:
    noises = {path.stem: read_audio(path)[: _NOISE_S * RATE] for path in sorted((data / "noise/test").glob("*.mp3"))}
    noise_names = [name for name, audio in noises.items() if find_music(audio, RATE)]
    cases = [case for name in _SPEECH_SETS for case in sets.load_set(data, name)]
    speech_count = sum(bool(find_music(case.noisy, case.rate)) for case in cases)
    return (
        f"Taken for music: {len(noise_names)} of {len(noises)} test noises{''.join(f' ({x})' for x in noise_names)}, "
        f"and {speech_count} of {len(cases)} cases of noisy speech."
    )


@click.command()
@click.argument("extra_paths", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_option
def main(extra_paths: tuple[Path, ...], data: Path) -> None:
    rows = []
    for path in (*sorted((data / "music").iterdir()), *extra_paths):
        si_sdrs_db, attenuations_db = np.array([measure_intro(data, x) for x in split_into_intros(read_audio(path))]).T
        preserved = f"{np.count_nonzero(si_sdrs_db >= MIN_SI_SDR_DB)} of {len(si_sdrs_db)}"
        rows.append([path.stem, preserved, f"{si_sdrs_db.min():.0f}", f"{attenuations_db.min():.0f}"])
    table = format_markdown_table(["Piece", "Intros preserved", "Lowest SI-SDR", "Later noise falls by"], rows)
    page.publish("music", f"{table}\n\n{_format_false_alarms(data)}")


if __name__ == "__main__":
    main()
