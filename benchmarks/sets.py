"""The test sets, built from a directory of recordings."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from scipy import signal

Audio = NDArray[np.floating]  # mono, float32

SCORED_SETS = ("mixtures", "voicebank", "noizeus", "fullband", "rooms", "clean")
PEAK = 0.99  # a mixture that would peak above this is scaled down
_CLEAN_CASE_COUNT = 20
_WORDS_CASE_COUNT = 240  # gives over 3,000 words
_EARLY_SAMPLE_COUNT = 816  # of a room's response, in the reference: 1 ms before its peak, and 50 ms after


@dataclass(frozen=True, eq=False)
class NoiseSample:
    """A stretch of a noise that no case mixes in, as a user would record one to train on."""

    audio: Audio
    rate: int


@dataclass(frozen=True, eq=False)
class Case:
    """One clip to denoise from a cold start."""

    name: str
    noisy: Audio
    rate: int
    clean: Audio | None = None
    text: str = ""  # the transcript
    noise: str = ""  # which recording was mixed in
    noise_gain: float = 1.0  # and what it was multiplied by
    sample: NoiseSample | None = None  # what the denoiser is told of the noise


def resample(audio: Audio, rate: int, new_rate: int) -> Audio:
    return audio if rate == new_rate else soxr.resample(audio, rate, new_rate)


def read_mono(path: Path) -> tuple[Audio, int]:
    audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return audio.mean(axis=1), rate


def mix_at_snr(speech: Audio, noise: Audio, snr_db: float) -> tuple[Audio, Audio, float]:
    """The clean signal, the noisy one, and the gain that the noise has in it."""
    gain = float(np.sqrt(np.mean(speech**2) / np.mean(noise**2) / 10 ** (snr_db / 10)))
    noisy = speech + gain * noise
    scale = min(1.0, PEAK / float(np.abs(noisy).max()))
    return speech * scale, noisy * scale, gain * scale


@cache
def load_set(data: Path, name: str) -> list[Case]:
    return _BUILDERS[name](data)


def _read_rows(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


@cache
def _load_noise(path: Path, rate: int) -> Audio:
    return resample(*read_mono(path), rate)


def _build_mixture(data: Path, row: dict[str, str], speech_path: Path) -> Case:
    speech, rate = read_mono(speech_path)
    start = int(float(row["offset_s"]) * rate)
    noise = _load_noise(data / row["noise"], rate).take(range(start, start + len(speech)), mode="wrap")
    clean, noisy, gain = mix_at_snr(speech, noise, float(row["snr_db"]))
    return Case(speech_path.name, noisy, rate, clean, noise=Path(row["noise"]).stem, noise_gain=gain)


def _add_transcripts(data: Path, cases: list[Case]) -> list[Case]:
    texts = {row["file"]: row["text"] for row in _read_rows(data / "speech/test/transcripts.tsv", "\t")}
    return [replace(case, text=texts[case.name]) for case in cases]


def _build_mixtures(data: Path) -> list[Case]:
    return _add_transcripts(
        data, [_build_mixture(data, row, data / row["clean"]) for row in _read_rows(data / "mixtures.csv")]
    )


def _build_words(data: Path) -> list[Case]:
    """The rows of `mixtures.csv` and the test utterances, each repeated in order, so that no pair occurs twice."""
    pairs = zip(cycle(_read_rows(data / "mixtures.csv")), cycle(_list_flac_files(data / "speech/test")))
    return _add_transcripts(data, [_build_mixture(data, row, path) for row, path in islice(pairs, _WORDS_CASE_COUNT)])


def _build_rooms(data: Path) -> list[Case]:
    rows = _read_rows(data / "mixtures.csv")
    dry_cases = [case for case, row in zip(load_set(data, "mixtures"), rows, strict=True) if float(row["snr_db"]) >= 10]
    cases = []
    for case, path in zip(dry_cases, cycle(sorted((data / "rooms").iterdir()))):
        response, rate = read_mono(path)
        start = max(int(np.abs(response).argmax()) - 48, 0)
        response = resample(response[start : start + int(1.5 * rate)], rate, case.rate)
        reverberant, early = (
            signal.fftconvolve(case.clean, each)[: len(case.noisy)]
            for each in (response, response[:_EARLY_SAMPLE_COUNT])
        )
        scale = case.clean.std() / reverberant.std()
        noisy = scale * reverberant + np.float32(10**-0.5) * (case.noisy - case.clean)
        cases.append(replace(case, noisy=noisy, clean=scale * early))
    return cases


def _build_clean(data: Path) -> list[Case]:
    """The test utterances with the least noise of their own."""

    def measure_floor_ratio(case: Case) -> float:
        variances = np.sort(case.noisy[: len(case.noisy) // 512 * 512].reshape(-1, 512).var(axis=1))
        return variances[: len(variances) // 10].mean() / variances.mean()

    cases = _read_pairs(data / "speech/test", _list_flac_files(data / "speech/test"))
    return sorted(cases, key=measure_floor_ratio)[:_CLEAN_CASE_COUNT]


def _build_fullband(data: Path) -> list[Case]:
    rows = [row for row in _read_rows(data / "mixtures.csv") if float(row["snr_db"]) in (5, 10)]
    return [
        _build_mixture(data, row, path)
        for row, path in zip(rows, _list_flac_files(data / "speech/fullband"), strict=False)
    ]


def _list_flac_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.suffix == ".flac")


def _read_pairs(clean_directory: Path, noisy_paths: list[Path]) -> list[Case]:
    return [Case(path.name, *read_mono(path), clean=read_mono(clean_directory / path.name)[0]) for path in noisy_paths]


def _build_noizeus(data: Path) -> list[Case]:
    return _read_pairs(data / "noizeus/clean", sorted(data.glob("noizeus/*dB/*.flac")))


def _add_noise_samples(data: Path, *, seconds: float = np.inf, shift: int = 0) -> list[Case]:
    """The mixtures, each with the last `seconds` of the unmixed part of the noise `shift` places on in name order."""
    cases = load_set(data, "mixtures")
    rate = cases[0].rate
    ends = {row["noise"]: float(row["profile_end_s"]) for row in _read_rows(data / "mixtures.csv")}
    paths = sorted(ends)
    samples = {
        Path(path).stem: NoiseSample(
            _load_noise(data / source, rate)[int(max(0, ends[source] - seconds) * rate) : int(ends[source] * rate)],
            rate,
        )
        for path, source in zip(paths, paths[shift:] + paths[:shift], strict=True)
    }
    return [replace(case, sample=samples[case.noise]) for case in cases]


_BUILDERS: dict[str, Callable[[Path], list[Case]]] = {
    "mixtures": _build_mixtures,
    "voicebank": lambda data: _read_pairs(data / "voicebank/clean", _list_flac_files(data / "voicebank/noisy")),
    "noizeus": _build_noizeus,
    "fullband": _build_fullband,
    "clean": _build_clean,
    "rooms": _build_rooms,
    "words": _build_words,
    "own-noise": _add_noise_samples,
    "one-second": lambda data: _add_noise_samples(data, seconds=1),
    "wrong-noise": lambda data: _add_noise_samples(data, shift=1),
    "real": lambda data: [Case(path.name, *read_mono(path)) for path in _list_flac_files(data / "real")],
}
SET_NAMES = tuple(_BUILDERS)
